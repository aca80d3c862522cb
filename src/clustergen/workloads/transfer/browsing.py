"""This module lists and removes files on the share."""

import posixpath
import stat
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from clustergen.errors import UsageError, UserError
from clustergen.text import counted, either, printable, quoted, size_of
from clustergen.workloads.connection import ClusterSession
from clustergen.workloads.jobs import history
from clustergen.workloads.model import Note
from clustergen.workloads.transfer import remote

FileType = Literal["file", "folder", "link", "other"]
_TYPES: dict[int, FileType] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class ListedFile(NamedTuple):
    name: str
    path: str
    type: FileType
    size: int
    modified: float
    link: str


class Removal(NamedTuple):
    paths: list[str]  # These are as one would type them.
    files: int
    size: int


def list_files(session: ClusterSession, typed: str, note: Note) -> list[ListedFile]:
    """List a folder's entries, a file, or the matches of a pattern."""
    path = session.share.resolve(typed)
    with remote.connected(session, note) as share:
        (matches,) = share.find([path])
        is_folder = matches == [(path, True)]
        rows = [row for each in matches for row in share.call("entries", each.path, is_folder)]
    return [
        ListedFile(
            posixpath.basename(each) if is_folder else session.share.shown(each),
            each,
            _TYPES.get(stat.S_IFMT(mode), "other"),
            *rest,
        )
        for each, mode, *rest in sorted(rows)
    ]


def check_removal(typed: Sequence[str]) -> None:
    """A shell turns `rm *` into this computer's names, which must not be taken for the share's."""
    for path in typed:
        if not path.startswith(":"):
            hint = f"a path on the share begins with `:`, as in {quoted(f':{path}')}"
            raise UsageError(f"{quoted(path)} is not on the share", hint)


def remove(
    session: ClusterSession, typed: Sequence[str], confirm: Callable[[str], bool], note: Note
) -> Removal:
    """Remove all the paths or none. A folder, a pattern or a live job's file needs `confirm`."""
    patterns = [session.share.resolve(path, for_writing=True) for path in typed]
    with remote.connected(session, note) as share:
        matches = list(dict.fromkeys(each for found in share.find(patterns) for each in found))
        paths = [each.path for each in matches]
        users = _jobs_that_use(session, paths)
        removal = Removal(list(map(session.share.shown, paths)), *share.call("measure", paths))
        if users or any(is_folder or path not in patterns for path, is_folder in matches):
            amount = f"{counted(removal.files, 'file')} of {size_of(removal.size)}"
            what = f"{either(removal.paths, 5, 'and')}, with {amount}"
            what += f", from under the unfinished job {either(users, 3, 'and')}" if users else ""
            if not confirm(printable(f"Remove {what}?")):
                message = f"this removes {what}. That was not confirmed, so nothing was removed"
                raise UserError(message, "answer yes in a terminal, or add --yes")
        if in_use := share.call("remove", paths):
            raise UserError(
                f"{quoted(session.share.shown(in_use))} is in use, and stays; the rest was removed",
                "end the job or the TensorBoard that has files open there, and run this again",
            )
    return removal


def _jobs_that_use(session: ClusterSession, paths: Sequence[str]) -> list[str]:
    """Return the unfinished jobs in whose folders the paths lie.

    Refuse a path that holds such a folder, or that jobs mount.
    """
    share, cluster = session.share, session.cluster
    names = [each.name for each in cluster.members] + [each.name for each in cluster.folders]
    mounted = {*share.roots, *map(share.path, names)}
    every = history.list_jobs(session, session.member_namespace).records
    jobs = [job for job in every if job.folder and not job.has_ended]
    for path in paths:
        shown = share.shown(path)
        if path in mounted:
            hint = "name the files or folders in it that you want to remove"
            raise UserError(f"{path} itself cannot be removed, since jobs mount it", hint)
        for job in jobs:
            if PurePosixPath(job.folder).is_relative_to(path):
                raise UserError(
                    f"the job {job.name} is {job.state}, and needs {quoted(shown)}",
                    f"wait for it to end, or end it with `clustergen job cancel {job.name}`",
                )
    return [job.name for job in jobs if any(path.startswith(f"{job.folder}/") for path in paths)]
