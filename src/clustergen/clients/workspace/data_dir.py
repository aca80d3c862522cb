"""The .clustergen folder beside a spec holds a lock, logs, a saved plan and a kubeconfig."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from clustergen.clients.workspace import (
    OWN_FOLDER,
    Workspace,
    cache_folder,
    failure,
    update_gitignore,
)
from clustergen.errors import UserError


def path(workspace: Workspace, name: str) -> Path:
    """Return the path of a file in .clustergen, which git ignores.

    Create its folder for the owner alone, because a saved plan can hold secrets.
    """
    ignore = f"{OWN_FOLDER}/.gitignore"
    if workspace.read(ignore) is None:
        workspace.commit({ignore: "*\n"})
    found = workspace.folder / OWN_FOLDER / name
    try:
        found.parent.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise failure("write in", found.parent, error) from None
    return found


def writable(workspace: Workspace) -> Workspace:
    """Return the workspace, or a private substitute if its folder is not writable."""
    return next(filter(_is_writable, _candidates(workspace)), workspace)


def _is_writable(workspace: Workspace) -> bool:
    own = workspace.folder / OWN_FOLDER
    nearest = next((there for there in (own, *own.parents) if os.access(there, os.F_OK)), own)
    return os.access(nearest, os.W_OK | os.X_OK)


def _candidates(workspace: Workspace) -> Iterator[Workspace]:
    yield workspace
    key = hashlib.sha256(os.fsencode(workspace.folder.resolve())).hexdigest()[:16]
    below = Path("folders", key, workspace.spec_path.name)
    if cache := cache_folder():
        yield Workspace(cache / below)
    with suppress(OSError, AttributeError):  # Windows has no `getuid`.
        private = Path(tempfile.gettempdir(), f"clustergen-of-{os.getuid()}")
        private.mkdir(mode=0o700, exist_ok=True)
        if private.lstat().st_uid == os.getuid():
            yield Workspace(private / below)


def write_private(workspace: Workspace, name: str, text: str) -> Path:
    written = path(workspace, name)
    workspace.commit({f"{OWN_FOLDER}/{name}": text}, mode=0o600)
    return written


def remove(workspace: Workspace, name: str) -> None:
    with suppress(OSError):
        (workspace.folder / OWN_FOLDER / name).unlink()


def timestamp() -> str:
    """Return the current time in a form that suits a file's name."""
    return f"{datetime.now():%Y%m%d-%H%M%S}"


@contextmanager
def locked(workspace: Workspace, command: str) -> Iterator[None]:
    """Lock the folder. The system drops the lock when this process ends, so none goes stale."""
    from filelock import FileLock, Timeout

    lock = FileLock(path(workspace, "lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        holder = (workspace.read(f"{OWN_FOLDER}/lock-holder") or b"").decode(errors="replace")
        raise UserError(
            f"{holder or 'another clustergen'} is already running in this folder",
            "wait for it to end, or stop it with Ctrl-C in its terminal; then run this again",
        ) from None
    except OSError as error:
        raise failure("lock", Path(lock.lock_file), error) from None
    try:
        since = f"{datetime.now():%Y-%m-%d %H:%M}"
        holder = f"`clustergen {command}` (process {os.getpid()}, since {since})"
        workspace.commit({f"{OWN_FOLDER}/lock-holder": holder})
        update_gitignore(workspace)  # Whoever takes the lock is about to run Terraform.
        yield
    finally:
        lock.release()


class Log:
    """A log file is created at its first write. A full disk loses the log, not the work."""

    def __init__(self, workspace: Workspace, command: str) -> None:
        self.path = path(workspace, f"logs/{timestamp()}-{command}.log")

    def __call__(self, text: str) -> None:
        if text.strip():
            with (
                suppress(OSError),
                self.path.open("a", encoding="utf-8", errors="backslashreplace") as file,
            ):
                file.write(f"{datetime.now().astimezone().isoformat(timespec='seconds')} {text}\n")
