"""This module calls the functions of payloads/share_files.py, in the helper pod."""

import errno
import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from clustergen.clients import port_forward
from clustergen.clients.kubectl import ForbiddenError, KubectlError
from clustergen.clients.workspace import tree_copy
from clustergen.clients.workspace.tree_copy import Peer, Source, Tally
from clustergen.errors import UserError
from clustergen.package_data import payload
from clustergen.text import nearest, quoted
from clustergen.workloads.connection import ClusterSession
from clustergen.workloads.jobs.helper_pod import HelperPod, ShareError
from clustergen.workloads.model import Note, ShareMounts

Streams = tuple[IO[bytes], IO[bytes]]

_HINTS = {
    errno.ENOSPC: "`clustergen status` shows how full it is; free some room with `clustergen rm`, "
    "or have the administrator raise `nfs.size_gb`",
    errno.EROFS: "a link may lead there from your folder; write to a folder of your own",
    0: "try again; `clustergen verify` checks the share",
}


class ConnectionLostError(UserError):
    """The pod was reached, and then the connection to it ended."""


class Found(NamedTuple):
    path: str
    is_folder: bool


class _Pod(Peer):
    """A large archive goes through `kubectl port-forward`, which is twice as fast as `exec`."""

    def __init__(self, streams: Streams, connect: Callable[[int], Streams]) -> None:
        super().__init__(*streams)
        self._connect, self._has_offer = connect, False

    def expect(self, size: int) -> None:
        if size < tree_copy.BULK or self._has_offer:
            return
        self._has_offer, (port, token) = True, self.hear()
        try:
            output, input_ = self._connect(port)
        except (UserError, OSError):  # The slower way still works.
            self.say(False)
            return
        output.write(token.encode())
        output.flush()
        self.say(True)
        self.output, self.input = output, input_


class Remote:
    def __init__(self, share: ShareMounts, peer: Peer) -> None:
        self.share, self._peer = share, peer

    def call(self, function: str, *arguments: object) -> Any:
        self._peer.say([function, *arguments])
        return self._peer.hear()

    def find(self, patterns: Sequence[str], plain: Sequence[str] = ()) -> list[list[Found]]:
        """Return the matches of each pattern, and then each plain path if it exists.

        A pattern is taken for a plain path if there is such a path. One with no match is an error.
        """
        asked = [*((path, True) for path in patterns), *((path, False) for path in plain)]
        found = [[Found(*each) for each in matches] for matches in self.call("find", asked)]
        for path, matches in zip(patterns, found, strict=False):
            if not matches:
                raise self._missing(path)
        return found

    def upload(self, sources: Iterable[Source], folder: str, tally: Tally) -> None:
        self._peer.say(["receive", folder])
        tree_copy.send(sources, self._peer, tally)
        there = self._peer.hear()
        tally.add_remarks(there)
        tally.copied = there["copied"]

    def download(
        self, roots: Sequence[tuple[str, str]], folder: str, tally: Tally, keeps_newer: bool
    ) -> None:
        self._peer.say(["send", roots])
        tree_copy.Receiver(folder, self._peer, tally, keeps_newer=keeps_newer).receive()
        tally.add_remarks(self._peer.hear())

    def _missing(self, path: str) -> UserError:
        ancestors = map(str, PurePosixPath(path).parents)
        there = self.call("find", [(each, False) for each in ancestors])
        folder = next(each[0][0] for each in there if each and each[0][1])
        name, _, rest = posixpath.relpath(path, folder).partition("/")
        others = (posixpath.basename(each[0]) for each in self.call("entries", folder, True))
        hint = f"`clustergen ls {self.share.shown(folder)}` shows what is there"
        if (near := nearest(name, others)) and near != name:
            hint = (
                f"did you mean {self.share.shown(posixpath.join(folder, near, rest).rstrip('/'))}?"
            )
        return UserError(f"there is no {quoted(self.share.shown(path))} on the share", hint)


@contextmanager
def connected(session: ClusterSession, note: Note) -> Iterator[Remote]:
    share, is_reached = session.share, False
    program = Path(tree_copy.__file__).read_text("utf-8") + payload("share_files.py")
    helper = HelperPod(session, share, note)
    try:
        with helper.running(program) as streams, ExitStack() as stack:

            def connect(port: int) -> Streams:
                link = port_forward.connection(session.kubectl, helper.pod, port, streams[1])
                return stack.enter_context(link)

            is_reached = True
            yield Remote(share, _Pod(streams, connect))
    except ForbiddenError:
        raise
    except KubectlError as error:
        if said := re.search(r"clustergen-error (\[.*\])", error.message):
            raise _failure(share, *json.loads(said[1])) from None
        if not is_reached:
            raise
        message = f"the connection to the cluster was lost: {error.message}"
        raise ConnectionLostError(message, "check your network, and try again") from None


def _failure(share: ShareMounts, number: int, text: str, path: str | None) -> ShareError:
    if path and tree_copy.PARTIAL.fullmatch(posixpath.basename(path)):
        path = posixpath.dirname(path)
    place = quoted(share.shown(path)) if path else "the share"
    return ShareError(
        f"cannot use {place}: {text}", _HINTS.get(number, "check the path with `clustergen ls`")
    )
