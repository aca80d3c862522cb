"""This module runs the container in which people work outside jobs, and lets new ones in."""

import re
import time

from .. import host
from . import daemons, users

_PLAIN_NAME = re.compile(r"\w[-\w.@]*", re.ASCII)


def run() -> None:
    users.synchronise()
    with daemons.start_munge() as munge:
        daemons.report_ready("people can log in")
        while True:
            munge.require_running()
            users.synchronise()
            time.sleep(daemons.TICK)


def admit(name: str, groups_on_host: list[str]) -> None:
    """Give a user of the host an account, and wait until Slurm has considered it."""
    if not _PLAIN_NAME.fullmatch(name) or name.isdecimal() or users.is_of_the_system(name):
        raise host.RefusalError(
            f"{name!r} cannot be a person's name in the containers",
            "use an account whose name has only letters, digits and -_.@, and is not a system's",
        )
    users.synchronise()
    with users.editing() as (people, groups):
        users.add(people, groups, name)
        for group in set(host.read(users.GROUPS).splitlines()) & set(groups):
            members = set(groups[group][2].split(",")) - {"", name}
            members |= {name} if group in groups_on_host else set()
            groups[group][2] = ",".join(sorted(members))
    users.synchronise()
    if not host.comes_about(lambda: host.read(users.LOADED) == users.digest(), 30):
        raise host.RefusalError(
            f"Slurm has not loaded the account of {name}",
            "try again in a minute. `docker compose logs slurmctld` says what holds it up",
        )
