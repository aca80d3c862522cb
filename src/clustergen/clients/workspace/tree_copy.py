"""This module copies files through a pair of streams, as tar archives of only what differs.

It runs at both ends, on this computer and in a pod, so it imports only the standard library.

A copy takes one round for each batch of files. The sender lists them, the receiver answers with
those that it lacks, and the sender writes a tar archive of those. The receiver trusts nothing that
it reads: it follows no link, and writes only in folders that it has checked.
"""

import errno
import json
import os
import re
import shutil
import stat
import struct
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import IO, Any, NamedTuple

BATCH = 20_000  # Memory grows with this, and not with the number of files.
CHUNK = 1 << 20  # A file that is larger than this can resume in the middle.
BULK = 32 * CHUNK  # For more bytes than this, it pays to set up a faster stream.
SETTLE_SECONDS = 10
PARTIAL = re.compile(r"\.clustergen-partial-([0-9a-f]{16})-[0-9a-f]{8}")
# NFS gives the second kind of name to a file that has been removed, and is still open.
UNLISTED = re.compile(rf"{PARTIAL.pattern}|\.nfs[0-9a-f]{{16,}}")

# These are GNU tar's types. A member may continue a file from an earlier archive.
_WHOLE, _CONTINUED, _LONG_NAME = b"0", b"M", b"L"
_WITHDRAWN = b"6"  # An empty pipe says that the file of the member before it must not be kept.
_BLOCK = 512
_END = bytes(2 * _BLOCK)
# A header has the name; the mode and the owner; the size; the time; a checksum; the type; a magic.
_HEADER = struct.Struct("100s 24s 12s 12s 8s c 100x 8s 247x")
_MOST_REMARKS = 100
_GONE = (errno.ENOENT, errno.ESTALE)
_SYNC_BYTES = 64 * CHUNK
_FATAL = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)
# File systems keep times in these steps, in nanoseconds.
_TIME_STEPS = (1, 100, 1000, 10**7, 10**9, 2 * 10**9)
_BINARY, _NO_FOLLOW = getattr(os, "O_BINARY", 0), getattr(os, "O_NOFOLLOW", 0)


class Entry(NamedTuple):
    name: str  # This is its path in the target folder. The folder itself is "".
    mode: int
    size: int
    mtime_ns: int
    link: str


class Request(NamedTuple):
    """The receiver asks for the file at this place in the batch."""

    at: int
    have: int  # It has this many bytes of it from an interrupted copy, with this checksum.
    checksum: int
    old_size: int  # The file replaces one of this size.


Source = tuple[str, Entry]  # An entry is read from this path.


class Peer:
    """The other end of a copy. Reading raises EOFError once it has gone."""

    def __init__(self, output: IO[bytes], input_: IO[bytes]) -> None:
        self.output, self.input = output, input_

    def say(self, message: Any) -> None:
        self.output.write(json.dumps(message).encode() + b"\n")
        self.output.flush()

    def hear(self) -> Any:
        if not (line := self.input.readline()).endswith(b"\n"):
            raise EOFError
        return json.loads(line)

    def expect(self, size: int) -> None:
        """Both ends call this before an archive with that many bytes, and may change streams."""

    def read(self, size: int) -> bytes:
        if len(data := self.input.read(size)) < size:
            raise EOFError
        return data


class Tally:
    """A tally counts as a copy goes on. Another thread may read it, to show the progress."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.listed = self.wanted = self.copied = 0  # These count files and links.
        self.wanted_bytes = self.copied_bytes = self.steps = self.failed = 0
        self.problems: list[tuple[str, str]] = []  # These are the first few of those that failed.
        self.notes: list[tuple[str, str]] = []

    def fail(self, name: str, why: str | OSError) -> None:
        self.failed += 1
        if len(self.problems) < _MOST_REMARKS:
            self.problems.append((name, why if isinstance(why, str) else why.strerror or str(why)))

    def note(self, name: str, text: str) -> None:
        if len(self.notes) < _MOST_REMARKS:
            self.notes.append((name, text))

    def add_remarks(self, other: dict[str, Any]) -> None:
        """Add what the other end found, from its `vars`."""
        self.failed += other["failed"]
        self.problems += map(tuple, other["problems"])
        self.notes += map(tuple, other["notes"])


def describe(path: str, name: str, status: os.stat_result) -> Source:
    link = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
    size = status.st_size if stat.S_ISREG(status.st_mode) else 0
    return path, Entry(name, status.st_mode, size, status.st_mtime_ns, link)


def walk(roots: Iterable[tuple[str, str]], tally: Tally) -> Iterator[Source]:
    """Yield each path under its new name, and then its contents. Only a root link is followed."""
    for root, new_name in roots:
        waiting = [(os.path.realpath(root), new_name)]
        while waiting:
            folder, name = waiting.pop()
            try:
                yield (top := describe(folder, name, os.lstat(folder)))
                if stat.S_ISDIR(top[1].mode):
                    yield from _files_in(folder, f"{name}/" if name else "", waiting, tally)
            except OSError as error:
                tally.fail(name, error)


def _files_in(
    folder: str, prefix: str, folders: list[tuple[str, str]], tally: Tally
) -> Iterator[Source]:
    with os.scandir(folder) as listing:
        for each in listing:
            tally.steps += 1
            if each.is_dir(follow_symlinks=False):
                folders.append((each.path, prefix + each.name))
            elif not UNLISTED.fullmatch(each.name):
                try:
                    yield describe(each.path, prefix + each.name, each.stat(follow_symlinks=False))
                except OSError as error:
                    if error.errno not in _GONE:  # A running job may just have removed it.
                        tally.fail(prefix + each.name, error)


def refreshed(sources: Iterable[Source]) -> Iterator[Source]:
    """Ask an NFS server again about each file that has changed in the last day."""
    since = time.time_ns() - 86_400 * 10**9
    for path, entry in sources:
        current = path, entry
        if stat.S_ISREG(entry.mode) and entry.mtime_ns > since:
            with suppress(OSError):
                current = describe(path, entry.name, _fresh_status(path))
        yield current


def send(sources: Iterable[Source], peer: Peer, tally: Tally) -> None:
    """Send the sources, in which a folder must be followed by its files, and then its folders."""
    ordinary = (source for source in sources if _is_ordinary(source[1], tally))
    while batch := list(islice(ordinary, BATCH)):
        peer.say([entry for _, entry in batch])
        tally.listed += sum(not stat.S_ISDIR(entry.mode) for _, entry in batch)
        answer, links = peer.hear()
        wanted = [Request(*fields) for fields in answer]
        tally.wanted += len(wanted) + links
        tally.copied += links
        tally.wanted_bytes += (size := sum(batch[each.at][1].size - each.have for each in wanted))
        peer.expect(size)
        for request in wanted:
            _send_file(batch[request.at], request, peer.output, tally)
        peer.output.write(_END)
    peer.say([])


def _is_ordinary(entry: Entry, tally: Tally) -> bool:
    if stat.S_IFMT(entry.mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
        return True
    tally.note(entry.name, "is a socket, a pipe or a device, and was left out")
    return False


def _send_file(source: Source, request: Request, out: IO[bytes], tally: Tally) -> None:
    path, name = source[0], source[1].name
    for _ in range(2):
        tally.steps += 1
        try:
            if request.old_size >= CHUNK and not _has_settled(path, request.old_size, tally):
                break
            file = os.open(path, os.O_RDONLY | _BINARY | _NO_FOLLOW)
        except OSError as error:
            if error.errno in _GONE:
                return tally.note(name, "was removed before it could be copied")
            return tally.fail(name, error)
        try:
            if _try_to_send(name, file, request, out, tally):
                tally.copied += 1
                return None
        except OSError as error:
            if error.errno not in _GONE:
                raise
        finally:
            os.close(file)
        out.write(_header(name, _WITHDRAWN, 0))
        request = request._replace(have=0)
    return tally.fail(name, "It is being rewritten; try again in a moment")


def _has_settled(path: str, old_size: int, tally: Tally) -> bool:
    """Wait while a file is smaller than its old copy and is new, as a half-saved checkpoint is."""
    for _ in range(4 * SETTLE_SECONDS):
        status = _fresh_status(path)
        if status.st_size >= old_size or abs(time.time() - status.st_mtime) > SETTLE_SECONDS:
            return True
        tally.steps += 1
        time.sleep(1)
    return False


def _try_to_send(name: str, file: int, request: Request, out: IO[bytes], tally: Tally) -> bool:
    """Write the file's member. Return whether it has stayed the same or, like a log, only grown."""
    before, have = os.fstat(file), request.have
    size, start = before.st_size, _read(file, before.st_size)
    if have and have <= size and _checksum(file, have, tally) == request.checksum:
        is_whole = _write_member(name, _CONTINUED, file, size - have, b"", out, tally)
    else:
        tally.wanted_bytes += have
        if have:
            os.lseek(file, len(start), os.SEEK_SET)
        is_whole = _write_member(name, _WHOLE, file, size, start, out, tally)
    after = os.fstat(file)
    if not is_whole or (after.st_size, after.st_mtime_ns) == (size, before.st_mtime_ns):
        return is_whole
    os.lseek(file, 0, os.SEEK_SET)
    if request.old_size <= size < after.st_size and _read(file, len(start)) == start:
        tally.note(name, "is still being written, so the copy lacks its end")
        return True
    return False


def _read(file: int, most: int) -> bytes:
    """Read up to a chunk. With NFS 3, a file that another machine replaces ends there."""
    try:
        return os.read(file, min(most, CHUNK))
    except OSError as error:
        if error.errno not in _GONE:
            raise
        return b""


def _fresh_status(path: str) -> os.stat_result:
    """NFS remembers a file's size and time for up to a minute, unless the file is opened."""
    file = os.open(path, os.O_RDONLY | _NO_FOLLOW)
    try:
        return os.fstat(file)
    finally:
        os.close(file)


def _write_member(
    name: str, kind: bytes, file: int, size: int, start: bytes, out: IO[bytes], tally: Tally
) -> bool:
    """Write `start` and then more of the file. Return False if zeros had to make up the size."""
    out.write(_header(name, kind, size) + start)
    left, is_whole = size - len(start), True
    tally.copied_bytes += len(start)
    while left:
        if not (data := _read(file, left)):
            data, is_whole = bytes(min(left, CHUNK)), False
        out.write(data)
        left -= len(data)
        tally.copied_bytes += len(data)
    out.write(bytes(-size % _BLOCK))
    return is_whole


def _header(name: str, kind: bytes, size: int) -> bytes:
    """Return a member's header. With `tarfile`, this took a third of a copy of small files."""
    raw, before = name.encode("utf-8", "surrogateescape"), b""
    if len(raw) > 100:
        before = _header("@", _LONG_NAME, len(raw) + 1) + raw + bytes(_BLOCK - len(raw) % _BLOCK)
    digits = b"%011o" % size if size < 8**11 else b"\x80" + size.to_bytes(11, "big")
    start = (raw[:100], b"0000644\0" + b"0000000\0" * 2, digits, b"0")
    checksum = sum(b"".join(start) + b" " * 8 + kind + b"ustar  ")
    return before + _HEADER.pack(*start, b"%06o\0 " % checksum, kind, b"ustar  ")


def _checksum(file: int, size: int, tally: Tally) -> int:
    """Return the checksum of the start of a file, and leave its position after that."""
    os.lseek(file, 0, os.SEEK_SET)
    value = 0
    while size and (data := _read(file, size)):
        value, size = zlib.crc32(data, value), size - len(data)
        tally.steps += 1
    return value


class _Folder(NamedTuple):
    name: str
    is_usable: bool
    is_new: bool  # This copy has made it, so there is nothing in it to compare.
    partials: dict[str, str]  # An earlier copy has left these files, which are listed by `_key`.


class _Wanted(NamedTuple):
    entry: Entry
    partial: str  # The file is written under this path, and renamed when it is whole.
    have: int


class Receiver:
    """A receiver writes into one folder.

    With `for_all`, any user may change what it writes. With `keeps_newer`, it replaces no file
    by an older one.
    """

    def __init__(
        self,
        folder: str,
        peer: Peer,
        tally: Tally,
        for_all: bool = False,
        keeps_newer: bool = False,
    ) -> None:
        self._top, self._peer, self._tally = os.path.join(folder, ""), peer, tally
        self._open_to, self._keeps_newer = 0o666 if for_all else 0, keeps_newer
        # Two copies to one place must never write to the same partial file.
        self._suffix = os.urandom(4).hex()
        os.makedirs(folder, exist_ok=True)
        self._folders = [_Folder("", True, False, _partials_in(folder))]  # Each is in the last.

    def receive(self) -> None:
        while batch := [Entry(*fields) for fields in self._peer.hear()]:
            wanted = self._choose(batch)
            self._read_archive(wanted)

    def _choose(self, batch: list[Entry]) -> dict[str, _Wanted]:
        """Make the folders and links, and ask for the files that differ."""
        tally, wanted, answer, links = self._tally, {}, [], self._tally.copied
        size = needed = replaced = 0
        seen: set[str] = set()
        for at, entry in enumerate(batch):
            tally.steps += 1
            tally.listed += not stat.S_ISDIR(entry.mode)
            try:
                folded, is_folder = entry.name.lower(), stat.S_ISDIR(entry.mode)
                if folded in seen and not is_folder and self._ignores_case:
                    raise OSError("Another name differs only in case, which this disk ignores")
                seen.add(folded)
                old_size, found = self._examine(entry)
            except OSError as error:
                self._fail(entry.name, error)
                continue
            if found:
                wanted[entry.name] = found
                answer.append(Request(at, found.have, self._checksum_of(found), old_size))
                size += entry.size - found.have
                needed += entry.size - found.have - old_size
                replaced = max(replaced, old_size)
        free = shutil.disk_usage(self._top).free
        if needed + replaced > free:
            raise NoRoomError(needed + replaced, free)
        links = tally.copied - links
        tally.wanted += len(wanted) + links
        tally.wanted_bytes += size
        self._peer.say([answer, links])
        self._peer.expect(size)
        return wanted

    @cached_property
    def _ignores_case(self) -> bool:
        probe = f".clustergen-partial-{_key('')}-{self._suffix}"
        os.close(os.open(self._top + probe, os.O_CREAT | os.O_EXCL))
        try:
            return os.path.lexists(self._top + probe.upper())
        finally:
            os.unlink(self._top + probe)

    def _examine(self, entry: Entry) -> tuple[int, _Wanted | None]:
        """Return the size of the file that is there, and what to fetch in its place."""
        if not entry.name:
            return 0, None
        parent, _, base = entry.name.rpartition("/")
        while len(self._folders) > 1 and self._folders[-1].name != parent:
            self._folders.pop()
        folder, path = self._folders[-1], self._top + entry.name
        if folder.name != parent or base in ("", ".", "..") or os.path.basename(base) != base:
            raise OSError("That name would lead out of the target")
        if stat.S_ISDIR(entry.mode):
            self._enter(entry.name, folder.is_usable)
            return 0, None
        if not folder.is_usable:
            return 0, None
        old = None if folder.is_new else _lstat(path)
        if old and stat.S_ISDIR(old.st_mode):
            raise OSError("The target has a folder of that name")
        if old and self._keeps_newer and _is_newer_file(old, entry):
            raise OSError("The file here is newer, and was kept; --yes replaces it")
        key = _key(base)
        partial = f"{path[: -len(base)]}.clustergen-partial-{key}-{self._suffix}"
        earlier = folder.partials.pop(key, "")
        have = _take_over(earlier, partial, entry.size) if earlier else 0
        if stat.S_ISREG(entry.mode) and not (old and _is_same(entry, old)):
            return old.st_size if old else 0, _Wanted(entry, partial, have)
        if have:
            os.unlink(partial)
        self._update(entry, path, old, partial)
        return 0, None

    def _update(self, entry: Entry, path: str, old: os.stat_result | None, partial: str) -> None:
        """Make a link, or let a file that is otherwise the same be run."""
        if stat.S_ISREG(entry.mode):
            if old and entry.mode & ~old.st_mode & stat.S_IXUSR:
                with suppress(OSError):
                    os.chmod(path, old.st_mode | (old.st_mode & 0o444) >> 2)
        elif not (old and stat.S_ISLNK(old.st_mode) and os.readlink(path) == entry.link):
            os.symlink(entry.link, partial)
            os.replace(partial, path)
            self._tally.copied += 1

    def _enter(self, name: str, is_parent_usable: bool) -> None:
        self._folders.append(_Folder(name, False, False, {}))
        if not is_parent_usable:
            return
        path = self._top + name
        try:
            os.mkdir(path)
            self._folders[-1] = _Folder(name, True, True, {})
        except FileExistsError:
            if not stat.S_ISDIR(os.lstat(path).st_mode):
                raise OSError("The target has a file or a link in place of this folder") from None
            self._folders[-1] = _Folder(name, True, False, _partials_in(path))

    def _checksum_of(self, wanted: _Wanted) -> int:
        if not wanted.have:
            return 0
        with open(wanted.partial, "rb") as file:
            return _checksum(file.fileno(), wanted.have, self._tally)

    def _read_archive(self, wanted: dict[str, _Wanted]) -> None:
        last = None  # This file is whole, but the next member may withdraw it.
        while True:
            name, kind, size = self._read_header()
            if last and (name, kind) == (last.entry.name, _WITHDRAWN):
                os.unlink(last.partial)
            elif last:
                self._commit(last)
            if not name:
                return
            last = None if kind == _WITHDRAWN else self._write(wanted[name], kind, size)
            if last and last.have:  # If it is sent once more, there is nothing to continue.
                wanted[name] = last._replace(have=0)

    def _read_header(self) -> tuple[str, bytes, int]:
        """Return the next member's name, type and size. The name is empty at the end."""
        name, _, digits, _, _, kind, _ = _HEADER.unpack(self._peer.read(_BLOCK))
        if kind == b"\0":
            self._peer.read(_BLOCK)
            return "", kind, 0
        size = int.from_bytes(digits[1:], "big") if digits[0] == 0x80 else int(digits[:11], 8)
        if kind == _LONG_NAME:
            name = self._peer.read(size + -size % _BLOCK)
            _, kind, size = self._read_header()
        return name.rstrip(b"\0").decode("utf-8", "surrogateescape"), kind, size

    def _write(self, wanted: _Wanted, kind: bytes, size: int) -> _Wanted | None:
        file = None
        try:
            file = self._open(wanted, kind)
        except OSError as error:
            self._fail(wanted.entry.name, error)
        try:
            left = size
            while left:
                data = self._peer.read(min(left, CHUNK))
                left -= len(data)
                self._tally.copied_bytes += len(data)
                while data and file is not None:
                    data = data[os.write(file, data) :]
                # Unwritten pages of NFS count against a pod's memory.
                if self._open_to and file is not None and not (size - left) % _SYNC_BYTES:
                    os.fsync(file)
            self._peer.read(-size % _BLOCK)
        except ConnectionError:
            raise  # The next copy continues the partial file.
        except OSError:
            os.unlink(wanted.partial)  # It must not keep the last room on a full disk.
            raise
        finally:
            if file is not None:
                os.close(file)  # NFS reports a failed write only now.
        return None if file is None else wanted

    def _open(self, wanted: _Wanted, kind: bytes) -> int:
        flags = os.O_WRONLY | _BINARY | _NO_FOLLOW
        if kind == _CONTINUED:
            file = os.open(wanted.partial, flags)
            os.lseek(file, wanted.have, os.SEEK_SET)
            return file
        if wanted.have:
            os.unlink(wanted.partial)
            self._tally.wanted_bytes += wanted.have
        mode = wanted.entry.mode & 0o777 | 0o600 | self._open_to
        mode |= self._open_to >> 2 & 0o111 if mode & stat.S_IXUSR else 0
        return os.open(wanted.partial, flags | os.O_CREAT | os.O_EXCL, mode)

    def _commit(self, wanted: _Wanted) -> None:
        self._tally.steps += 1
        try:
            os.utime(wanted.partial, ns=(wanted.entry.mtime_ns,) * 2)
            os.replace(wanted.partial, self._top + wanted.entry.name)
            self._tally.copied += 1
        except OSError as error:
            with suppress(OSError):
                os.unlink(wanted.partial)
            self._fail(wanted.entry.name, error)

    def _fail(self, name: str, error: OSError) -> None:
        if error.errno in _FATAL:
            raise error
        self._tally.fail(name, error)


class NoRoomError(OSError):
    def __init__(self, needed: int, free: int) -> None:
        sizes = f"{needed / 1e6:,.1f} MB more are needed, and {free / 1e6:,.1f} MB are free"
        super().__init__(errno.ENOSPC, f"No space left on device ({sizes})")


def _key(name: str) -> str:
    """Return a short stand-in for a file's name, which may itself be as long as names can be."""
    data = os.fsencode(name)
    return f"{zlib.crc32(data):08x}{zlib.adler32(data):08x}"


def _partials_in(folder: str) -> dict[str, str]:
    with os.scandir(folder) as listing:
        found = ((PARTIAL.fullmatch(each.name), each.path) for each in listing)
        return {match[1]: path for match, path in found if match}


def _take_over(earlier: str, partial: str, size: int) -> int:
    """Adopt the partial file of an interrupted copy, and return its size."""
    status = _lstat(earlier)
    if status and stat.S_ISREG(status.st_mode) and CHUNK <= status.st_size <= size:
        os.replace(earlier, partial)
        return status.st_size
    if status:
        os.unlink(earlier)
    return 0


def _lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except FileNotFoundError:
        return None


def _is_newer_file(old: os.stat_result, entry: Entry) -> bool:
    return stat.S_ISREG(old.st_mode) and old.st_mtime_ns > entry.mtime_ns


def _is_same(entry: Entry, old: os.stat_result) -> bool:
    """Compare sizes and times, as exactly as the target's file system keeps a time."""
    if not stat.S_ISREG(old.st_mode) or old.st_size != entry.size:
        return False
    return any(old.st_mtime_ns == entry.mtime_ns // step * step for step in _TIME_STEPS)
