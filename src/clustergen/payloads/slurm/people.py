"""This module finds the host's people and their Linux groups."""

import grp
import os
import pwd
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_FIRST_PERSON, _NOBODY = 1000, 65534

User = pwd.struct_passwd


def named(login: str) -> User | None:
    with suppress(KeyError):
        if (user := pwd.getpwnam(login)).pw_uid != 0:
            return user
    return None


def is_person(user: User) -> bool:
    has_shell = not user.pw_shell.endswith(("nologin", "false"))
    return _FIRST_PERSON <= user.pw_uid != _NOBODY and has_shell


def with_uids(uids: Iterable[int]) -> list[User]:
    users = []
    for uid in set(uids):
        with suppress(KeyError):
            users.append(pwd.getpwuid(uid))
    return list(filter(is_person, users))


def everyone(logins: Iterable[str], groups: Iterable[str]) -> list[User]:
    """Return the people who can be found, with these logins and the members of these groups.

    OS Login and directories do not list their users, but whoever has logged in has a home.
    """
    uids = []
    for home in Path("/home").glob("*"):
        with suppress(OSError):
            uids.append(home.stat().st_uid)
    logins = {*logins, *(login for group in groups for login in listed_in(group) or ())}
    users = [*pwd.getpwall(), *with_uids(uids), *filter(None, map(named, logins))]
    return sorted(set(filter(is_person, users)))


def listed_in(group: str) -> list[str] | None:
    """Return the logins that the group lists, or None if there is no such group."""
    try:
        return grp.getgrnam(group).gr_mem
    except KeyError:
        return None


def groups_of(user: User) -> set[str]:
    names = set()
    for gid in os.getgrouplist(user.pw_name, user.pw_gid):
        with suppress(KeyError):
            names.add(grp.getgrgid(gid).gr_name)
    return names
