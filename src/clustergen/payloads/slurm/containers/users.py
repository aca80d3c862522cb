"""This module gives all containers the same Linux users and groups, from one volume."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import host
from ..cluster import FOLDER
from .daemons import ETC

SHARED = ETC / "users"
FILES = ("passwd", "group")
GROUPS = SHARED / "groups-of-members"  # It has the spec's groups, one on each line.
LOADED = SHARED / "loaded"  # It has the `digest` of the users whom Slurm knows.

_OF_IMAGE = FOLDER / "image"  # It has the two files as the packages left them.
_LAST_SEEN = Path("/run/users")
_HOMES = Path("/home")
_PEOPLE = range(1000, 60000)
_USERS_GID = 100

Table = dict[str, list[str]]  # It has the fields of each line after the name.


def _read(path: Path) -> Table:
    rows = (line.split(":") for line in host.read(path).splitlines())
    return {row[0]: row[1:] for row in rows if len(row) >= 4}


def _text(table: Table) -> str:
    return "".join(":".join([name, *table[name]]) + "\n" for name in table)


def is_of_the_system(name: str) -> bool:
    return name in _read(_OF_IMAGE / "passwd")


def digest() -> str:
    return hashlib.sha256(b"\0".join((SHARED / name).read_bytes() for name in FILES)).hexdigest()


@contextmanager
def locked() -> Iterator[None]:
    SHARED.mkdir(exist_ok=True)
    with os.fdopen(os.open(SHARED / "lock", os.O_WRONLY | os.O_CREAT, 0o600), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def editing() -> Iterator[tuple[Table, Table]]:
    """Yield the users and the groups. The system's own come from the image, which may be new."""
    with locked():
        users, groups = (_read(SHARED / name) for name in FILES)
        users |= _read(_OF_IMAGE / "passwd")
        for name, fields in _read(_OF_IMAGE / "group").items():
            groups[name] = [*fields[:2], groups.get(name, fields)[2]]
        yield users, groups
        for name, table in zip(FILES, (users, groups), strict=True):
            if host.read(SHARED / name) != _text(table):
                host.store(SHARED / name, _text(table).encode())


def synchronise() -> None:
    """Pass on what `useradd` and its like have changed here, or take what has changed elsewhere.

    The files are copies, since Docker cannot follow a link into a volume to look `--user` up.
    """
    if not _LAST_SEEN.exists():
        with editing():
            pass
    with locked():
        for name, update_shadow in zip(FILES, ("pwconv", "grpconv"), strict=True):
            own, shared, seen = Path("/etc", name), SHARED / name, _LAST_SEEN / name
            text = own.read_bytes()
            if seen.exists() and text != seen.read_bytes():
                host.store(shared, text)
            elif text != shared.read_bytes():
                host.store(own, text := shared.read_bytes())
                host.attempt(update_shadow)
            elif seen.exists():
                continue
            host.store(seen, text)
        if not are_known_in(host.name()):
            host.store(SHARED / f"known-in-{host.name()}", digest().encode())


def are_known_in(container: str) -> bool:
    return host.read(SHARED / f"known-in-{container}") == digest()


def _ids(table: Table) -> set[int]:
    return {int(fields[1]) for fields in table.values() if fields[1].isdecimal()}


def _new_id(users: Table, groups: Table) -> int:
    """A removed user's uid is not used again while their home is there."""
    taken = _ids(users) | _ids(groups) | {home.lstat().st_uid for home in _HOMES.iterdir()}
    return max((number + 1 for number in taken if number in _PEOPLE), default=_PEOPLE.start)


def add(users: Table, groups: Table, name: str) -> None:
    """Add a user who is missing. If their home is there already, they get its owner's uid."""
    home = _HOMES / name
    if name not in users:
        uid = home.stat().st_uid if home.exists() else 0
        if uid < _PEOPLE.start or uid in _ids(users):
            uid = _new_id(users, groups)
        gid = _USERS_GID if name in groups or uid in _ids(groups) else uid
        if gid == uid:
            groups[name] = ["x", str(gid), ""]
        users[name] = ["x", str(uid), str(gid), "", str(home), "/bin/bash"]
    if not home.exists() and not is_of_the_system(name):
        new = home.with_name(f".{name}.new")
        shutil.copytree("/etc/skel", new, dirs_exist_ok=True)
        new.chmod(0o700)
        host.run("chown", "-R", ":".join(users[name][1:3]), str(new))
        new.rename(home)


def add_groups(users: Table, groups: Table, names: Iterable[str]) -> None:
    for name in (name for name in names if name not in groups):
        groups[name] = ["x", str(_new_id(users, groups)), ""]
