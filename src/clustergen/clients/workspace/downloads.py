"""This module downloads results into a folder. A file gets its name only once it is whole."""

import base64
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from clustergen.clients.workspace import Workspace, failure
from clustergen.errors import UserError

MARKER = ".clustergen-results"  # This folder holds partial downloads and their records.
_NOTES, _TIMES = f"{MARKER}/notes.json", f"{MARKER}/times"


class RemoteFile(NamedTuple):
    size: int | None  # It is None if the size is known only after the download.
    md5: str  # It is in base64, and is empty if there is no checksum.
    version: str
    changed_at: int  # It is in nanoseconds since 1970.


class DownloadFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files = Workspace(folder / MARKER)
        self._mtimes: set[str] = set()  # A file whose modification time is not here was edited.
        self.edited: list[str] = []

    @property
    def has_marker(self) -> bool:
        return os.path.lexists(self.folder / MARKER)

    @property
    def entries(self) -> list[str]:
        try:
            return [path.name for path in self.folder.iterdir()]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise failure("write in", self.folder, error) from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        self._files.commit({f"{MARKER}/.gitignore": "*\n"})
        try:
            with FileLock(self.folder / MARKER / "lock", blocking=False):
                self._mtimes = set(
                    (self._files.read(_TIMES) or b"").decode(errors="replace").split()
                )
                yield
        except Timeout:
            message = f"another clustergen is fetching into {self.folder}"
            raise UserError(message, "wait for it to end") from None

    def notes(self) -> dict[str, Any]:
        with suppress(ValueError, TypeError):
            return dict(json.loads(self._files.read(_NOTES) or b""))
        return {}

    def note(self, notes: dict[str, Any]) -> None:
        self._files.commit({_NOTES: json.dumps(notes)})

    def write(self, name: str, content: bytes) -> None:
        self._preserve_if_edited(name)
        self._files.commit({name: content})
        self._record_mtime(self.folder / name)

    def _record_mtime(self, path: Path) -> None:
        with suppress(OSError), (self.folder / _TIMES).open("a") as file:
            file.write(f"{path.lstat().st_mtime_ns}\n")

    def _preserve_if_edited(self, name: str) -> None:
        path = self.folder / name
        if path.is_file() and str(path.lstat().st_mtime_ns) not in self._mtimes:
            copies = (f"{name}.edited-{number}" for number in count(1))
            self.edited.append(copy := next(each for each in copies if not self.has(each)))
            self.move(name, copy)

    def has(self, name: str) -> bool:
        return os.path.lexists(self.folder / name)

    def move(self, old: str, new: str) -> None:
        try:
            (self.folder / old).rename(self._prepare_path(new))
        except OSError as error:
            raise failure("move", self.folder / old, error) from None

    def is_current(self, name: str, remote: RemoteFile) -> bool:
        path = self.folder / name
        with suppress(OSError, ValueError):
            status = path.lstat()
            if remote.size not in (None, status.st_size):
                return False
            if status.st_mtime_ns == remote.changed_at:
                return True
            if remote.md5 == _md5(path):
                os.utime(path, ns=(remote.changed_at, remote.changed_at))
                self._record_mtime(path)
                return True
        return False

    def receive(
        self, name: str, remote: RemoteFile, read: Callable[[int], Iterable[bytes]]
    ) -> None:
        """Download a file, resuming an earlier attempt.

        `read` yields the bytes from an offset on. It raises OSError or ValueError if it fails.
        """
        path, key = self._prepare_path(name), hashlib.sha256(os.fsencode(name)).hexdigest()[:32]
        partial = self.folder / MARKER / f"{key}.{remote.version}.part"
        with partial.open("wb" if remote.size is None else "ab") as file:
            for piece in read(file.tell()):
                file.write(piece)
        is_short = remote.size not in (None, partial.stat().st_size)
        if is_short or remote.md5 not in ("", _md5(partial)):
            partial.unlink()
            raise ValueError("it was damaged in transit")
        os.utime(partial, ns=(remote.changed_at, remote.changed_at))
        self._record_mtime(partial)
        self._preserve_if_edited(name)
        partial.replace(path)

    def link(self, name: str, target: str) -> None:
        """Create a symlink, unless it leads out of its run's folder and so means nothing here."""
        path, own = self._prepare_path(name), self.folder.resolve() / name.partition("/")[0]
        if Path(os.path.realpath(path.parent / target)).is_relative_to(own):
            path.unlink(missing_ok=True)
            path.symlink_to(target)

    def tidy(self) -> None:
        """Remove the partial downloads of files that have since been replaced."""
        for partial in (self.folder / MARKER).glob("*.part"):
            with suppress(OSError):
                partial.unlink()

    def _prepare_path(self, name: str) -> Path:
        path, parts = self.folder / name, name.split("/")
        is_inside = path.parent.resolve().is_relative_to(self.folder.resolve())
        if not is_inside or parts[0] == MARKER or {"", ".", ".."} & set(parts):
            raise ValueError("its name leads out of the folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _md5(path: Path) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return base64.b64encode(digest.digest()).decode()
