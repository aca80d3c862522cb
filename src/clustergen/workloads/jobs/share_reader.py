"""This module reads jobs' output from the share, through the helper pod."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from clustergen.clients.kubectl import ForbiddenError, KubectlError, UnreachableError
from clustergen.components.members.spec import find_by_address
from clustergen.package_data import payload
from clustergen.workloads.connection import ClusterSession
from clustergen.workloads.jobs.helper_pod import IDLE_SECONDS, PYTHON, HelperPod, ShareError
from clustergen.workloads.model import Note, ShareMounts

Write = Callable[[bytes], None]  # This takes a piece of a job's output.


@dataclass
class Cursor:
    """A cursor marks how much of one attempt's output has been printed."""

    write: Write
    offset: int = 0
    tail: bytes = b""
    is_found: bool = False
    is_behind: bool = False  # The share is not taking what the job prints.

    def add(self, offset: int, data: bytes) -> None:
        if offset > self.offset:
            self.write(
                f"\n[clustergen: {offset - self.offset:,} bytes are left out here. An attempt "
                "keeps the start and the end of output that is over 1 GB, or that the share "
                "could not take.]\n".encode()
            )
        if fresh := data[max(0, self.offset - offset) :]:
            self.write(fresh)
            self.offset, self.tail = offset + len(data), (self.tail + fresh)[-256:]


class ShareReader:
    def __init__(self, session: ClusterSession, namespace: str, note: Note) -> None:
        own = find_by_address(session.cluster.members, session.user)
        self._session, self._namespace, self._note = session, namespace, note
        # Anyone else's output is in reach only from `default`, whose pods see the whole share.
        self._member = own if own and own.name == namespace else None
        self._last_used = -inf

    def read(self, pattern: str, cursor: Cursor, seconds: float, timeout: float) -> None:
        """Read on until the attempt ends, or has printed nothing for that many seconds."""
        if self._session.cluster.nfs is None:
            raise ShareError("the cluster has no share any more", "look in Cloud Logging")
        share = ShareMounts(self._session.cluster.nfs, self._member)
        helper = HelperPod(self._session, share, self._note)
        words = (share.path(pattern), str(cursor.offset), str(seconds))
        try:
            if time.monotonic() - self._last_used > IDLE_SECONDS / 2:
                with helper.running("", timeout):
                    pass
            command = [*PYTHON, payload("read_output.py"), *words]
            self._session.kubectl.execute(helper.pod, command, _FrameParser(cursor).feed)
        except ForbiddenError as error:
            hint = f"only {self._namespace} and the cluster's administrator can read that output"
            raise ForbiddenError(error.message, hint) from None
        except UnreachableError:
            raise
        except KubectlError as error:
            self._last_used = -inf
            hint = "try again; `clustergen verify` checks the share"
            raise ShareError(f"cannot read the share: {error.message}", hint) from None
        self._last_used = time.monotonic()


class _FrameParser:
    """The parser reads what payloads/read_output.py prints."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor, self._line = cursor, b""
        self._offset = self._left = 0

    def feed(self, data: bytes) -> None:
        while data:
            if self._left:
                piece, data = data[: self._left], data[self._left :]
                self._cursor.add(self._offset, piece)
                self._offset, self._left = self._offset + len(piece), self._left - len(piece)
                continue
            start, is_whole, data = data.partition(b"\n")
            self._line += start
            if is_whole and self._line.startswith(b"{"):
                about, self._line = json.loads(self._line), b""
                self._cursor.is_found, self._cursor.is_behind = about["found"], about["behind"]
            elif is_whole:
                (self._offset, self._left), self._line = map(int, self._line.split()), b""
