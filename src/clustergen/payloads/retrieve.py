"""usage: retrieve.py BACKUP_FOLDER SHARE_FOLDER REQUEST

Copies paths from a backup to the share, and prints a line of JSON for each. The request is JSON:
`paths` start at the top of the share, and `suffix` is added to a name that is taken.

This runs as root over every member's files, so it follows no link. Each copy is made at the top of
the share, which members cannot reach, and is moved into place only when it is whole.
"""

import difflib
import errno
import itertools
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_STAGING = ".clustergen-get-"
_ABANDONED_SECONDS = 600
_LONGEST_NAME = 255
_MOST_OF_THE_ROOM = 0.9  # The jobs that are running need the rest.


class CopyError(Exception):
    def __init__(self, cause: str, detail: str = "") -> None:
        self.cause, self.detail = cause, detail


def check_source(backup: Path, parts: list[str]) -> None:
    for depth, name in enumerate(parts):
        parent = backup.joinpath(*parts[:depth])
        if parent.is_symlink():
            raise CopyError("link", "/".join(parts[:depth]))
        if not os.path.lexists(parent / name):
            near = difflib.get_close_matches(name, [each.name for each in parent.glob("*")], 1)
            raise CopyError("missing", "/".join([*parts[:depth], *near]) if near else "")


def run(*command: str | Path) -> bytes:
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        raise CopyError("failed", done.stderr.decode(errors="replace").partition("\n")[0])
    return done.stdout


def check_room(source: Path, share: Path) -> int:
    """Return the bytes that the copy takes."""
    size = int(run("du", "--summarize", "--block-size=1", source).split()[0])
    disk = os.statvfs(share)
    if size > _MOST_OF_THE_ROOM * disk.f_bavail * disk.f_frsize:
        raise CopyError("no-room", str(size))
    return size


@contextmanager
def deepest_folder(share: Path, parts: list[str]) -> Iterator[tuple[int, int]]:
    """Open the last of these folders that the share has, and yield it with its depth."""
    folder, depth = os.open(share, os.O_RDONLY), 0
    try:
        for name in parts:
            try:
                inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    raise
                break
            os.close(folder)
            folder, depth = inner, depth + 1
        yield folder, depth
    finally:
        os.close(folder)


def names_beside(name: str, suffix: str) -> Iterator[str]:
    for number in itertools.count(1):
        tail = suffix if number == 1 else f"{suffix}-{number}"
        stem = name
        while len(os.fsencode(stem + tail)) > _LONGEST_NAME:
            stem = stem[:-1]
        yield stem + tail


def move(staged: Path, folder: int, name: str) -> bool:
    """Give it the name unless that is taken. NFS has no rename that refuses to overwrite."""
    with suppress(FileNotFoundError):
        os.lstat(name, dir_fd=folder)
        return False
    try:
        if stat.S_ISDIR(staged.lstat().st_mode):
            os.rename(staged, name, dst_dir_fd=folder)  # This can replace only an empty folder.
        else:
            os.link(staged, name, dst_dir_fd=folder, follow_symlinks=False)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
            raise
        return False
    return True


def retrieve(backup: Path, share: Path, work: Path, path: str, suffix: str) -> dict[str, object]:
    parts = path.split("/")
    check_source(backup, parts)
    size = check_room(backup / path, share)
    (work / path).parent.mkdir(parents=True, exist_ok=True)
    run("cp", "--archive", "--no-target-directory", backup / path, work / path)
    for parent in Path(path).parents[:-1]:
        was = (backup / parent).stat()
        os.chown(work / parent, was.st_uid, was.st_gid)
        (work / parent).chmod(stat.S_IMODE(was.st_mode))
        os.utime(work / parent, ns=(was.st_atime_ns, was.st_mtime_ns))
    # A member would not see a copy beside their own folder, so a top folder's copy goes inside it.
    with deepest_folder(share, parts[:-1] or parts) as (folder, depth):
        top = min(depth, len(parts) - 1)
        own = [parts[top]] if top == depth else []
        names = itertools.chain(own, names_beside(parts[top], suffix))
        name = next(each for each in names if move(work.joinpath(*parts[: top + 1]), folder, each))
    return {"target": "/".join([*parts[:depth], name, *parts[top + 1 :]]), "bytes": size}


def keep_touching(work: Path) -> None:
    while True:
        time.sleep(_ABANDONED_SECONDS / 20)
        with suppress(OSError):
            os.utime(work)


def delete_abandoned(share: Path, now: float) -> None:
    """Delete the unfinished copies of programs that were killed."""
    for other in share.glob(f"{_STAGING}*"):
        with suppress(OSError):
            if now - other.lstat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(other)


def attempt(backup: Path, share: Path, work: Path, path: str, suffix: str) -> dict[str, object]:
    try:
        work.mkdir(mode=0o700)
        delete_abandoned(share, now=work.stat().st_mtime)
        return retrieve(backup, share, work, path, suffix)
    except CopyError as error:
        return {"cause": error.cause, "detail": error.detail}
    except OSError as error:
        return {"cause": "failed", "detail": error.strerror}


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    backup, share, request = Path(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3])
    work = share / f"{_STAGING}{uuid.uuid4().hex}"
    threading.Thread(target=keep_touching, args=(work,), daemon=True).start()
    try:
        for path in request["paths"]:
            outcome = attempt(backup, share, work, path, request["suffix"])
            print(json.dumps({"path": path, **outcome}), flush=True)
            shutil.rmtree(work, ignore_errors=True)
    finally:
        shutil.rmtree(work, ignore_errors=True)


if __name__ == "__main__":
    main()
