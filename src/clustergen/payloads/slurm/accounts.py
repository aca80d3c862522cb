"""Brings Slurm's QoS, accounts and users in line with accounts.json.

Each member has an account of their own, which carries their cap. What this did not make is left
alone, and what a job in the queue still needs is kept until a later run.
"""

import json
import pwd
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import host, live
from .cluster import rendered

_OURS = "clustergen"
_GPUS = "gres/gpu="
_UNSET = "-1"
_CLEARED = Path("/var/lib/clustergen/preemption-cleared")
_FIRST_PERSON, _NOBODY = 1000, 65534

Settings = Mapping[str, str]
Restart = Callable[[str, Callable[[], bool]], None]  # It restarts a daemon, and waits for it.


def _wanted() -> dict[str, Any]:
    return dict(json.loads(rendered("accounts.json")))


def _list(entity: str, columns: str, *where: str) -> list[list[str]]:
    listed = host.run("sacctmgr", "-nP", "list", entity, *where, f"format={columns}")
    return [line.split("|") for line in listed.splitlines()]


def _the(entity: str, name: str, *where: str) -> list[str]:
    """A bare name could be taken for one of sacctmgr's own words, such as `set`."""
    return [entity, "where", f"Name={name}", *where]


def _do(*words: str) -> None:
    host.run("sacctmgr", "-i", *words)
    host.changed(f"sacctmgr {' '.join(words)}")


def _modify(what: list[str], now: Settings, wanted: Settings) -> None:
    """sacctmgr fails when it has nothing to change."""
    if differing := [f"{key}={value}" for key, value in wanted.items() if now[key] != value]:
        _do("modify", *what, "set", *differing)


def _gpus(cap: int | None) -> str:
    return f"{_GPUS}{_UNSET if cap is None else cap}"


def _gpus_in(limits: str) -> str:
    return next((one for one in limits.split(",") if one.startswith(_GPUS)), _gpus(None))


def _sorted(names: str | set[str] | list[str]) -> str:
    return ",".join(sorted(filter(None, names.split(",") if isinstance(names, str) else names)))


def answer() -> bool:
    return host.works("sacctmgr", "-nP", "list", "qos")


def declare_qos() -> None:
    """Before slurmctld reads a partition that names one."""
    there = {row[0] for row in _list("qos", "Name")}
    for name in (name for name in _wanted()["qos"] if name not in there):
        _do("add", "qos", f"Name={name}", f"Description={_OURS}")


def _restart(service: str, answers: Callable[[], bool]) -> None:
    host.run("systemctl", "restart", service, hint=host.log_of(service))
    host.await_service(service, answers)


def load(restart: Restart = _restart) -> None:
    """slurmctld must have started once: it tells the database of the cluster, and of GPUs."""
    wanted, jobs = _wanted(), live.jobs()
    declare_qos()
    _set_qos(wanted["qos"], restart)
    members = dict(_members(wanted))
    _set_members(members, wanted["cluster"], jobs)
    ours = {row[0] for row in _list("accounts", "Account,Description") if row[1] == _OURS}
    _remove_others(members, ours, wanted["cluster"], jobs)
    if wanted["members"] and not wanted["os_login"]:
        _note_other_accounts(ours, wanted["cluster"])
    in_use = {job.qos for job in jobs} | {"normal"}
    in_use.update(*(row[0].split(",") for row in _list("associations", "QOS")))
    for name, description in _list("qos", "Name,Description"):
        if description == _OURS and name not in wanted["qos"] and name not in in_use:
            _do("delete", *_the("qos", name))


def _set_qos(wanted: Mapping[str, Any], restart: Restart) -> None:
    rows = {row[0]: row for row in _list("qos", "Name,Priority,MaxTRESPU,Flags,Preempt")}
    victims = {name: _sorted(wanted[name]["preempts"]) for name in wanted}
    outdated = [name for name in wanted if _sorted(rows[name][4]) != victims[name]]
    # All are cleared first: Slurm refuses a cycle, even one that is there only on the way.
    for name in (name for name in rows if rows[name][4]):
        if name in outdated or (name not in wanted and _is_ours(name)):
            host.store(_CLEARED, b"")
            _do("modify", *_the("qos", name), "set", "Preempt=")
    _forget_cleared_lists(restart)
    for name, qos in wanted.items():
        _, priority, limits, flags, _ = rows[name]
        now = {
            "Priority": priority,
            "MaxTRESPerUser": _gpus_in(limits),
            "Flags+": "DenyOnLimit" if "DenyOnLimit" in flags else "",
            "Preempt": "" if name in outdated else victims[name],
        }
        settings = {
            "Priority": str(qos["priority"]),
            "MaxTRESPerUser": _gpus(qos["max_gpus_per_member"]),
            "Flags+": "DenyOnLimit",  # or a job that is over a cap by itself would wait for ever
            "Preempt": victims[name],
        }
        _modify(_the("qos", name), now, settings)


def _forget_cleared_lists(restart: Restart) -> None:
    """The daemons go on by a list that has been emptied, until they read the database again."""
    if _CLEARED.exists():
        restart("slurmdbd", answer)
        restart("slurmctld", live.answers)
        _CLEARED.unlink()


def _is_ours(qos: str) -> bool:
    return qos == "normal" or _list("qos", "Description", f"Name={qos}") == [[_OURS]]


def _members(wanted: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """By their accounts' names. Slurm cannot serve a user who had no uid when they were added."""
    usual = {"gpus": None, "qos": list(wanted["qos"]), "default_qos": wanted["default_qos"]}
    listed = wanted["members"] or {name.lower(): {"logins": [name]} for name in _people()}
    for name, member in listed.items():
        login = next(filter(_exists, member["logins"]), None)
        if login is None and not wanted["os_login"]:
            host.say(f"note: {name} has no Linux account here yet; then run load-accounts.sh")
        yield name, usual | member | {"login": login}


def _exists(login: str) -> bool:
    with suppress(KeyError):
        return pwd.getpwnam(login).pw_uid != 0
    return False


def _people() -> set[str]:
    """OS Login and directories do not list everyone, but whoever has logged in has a home."""
    users = pwd.getpwall()
    for home in Path("/home").glob("*"):
        with suppress(KeyError, OSError):
            users.append(pwd.getpwuid(home.stat().st_uid))
    return {
        user.pw_name
        for user in users
        if _FIRST_PERSON <= user.pw_uid != _NOBODY
        and not user.pw_shell.endswith(("nologin", "false"))
    }


def _associations(cluster: str) -> dict[tuple[str, str], list[str]]:
    """By the account and the user, who is empty for the account's own."""
    columns = "Account,User,GrpTRES,QOS,DefaultQOS,MaxSubmit"
    return {(r[0], r[1]): r[2:] for r in _list("associations", columns, f"Cluster={cluster}")}


def _set_members(members: Mapping[str, Any], cluster: str, jobs: list[live.Job]) -> None:
    here, there = f"Cluster={cluster}", _associations(cluster)
    defaults = {row[0]: row[1] for row in _list("users", "User,DefaultAccount", here)}
    for name, member in members.items():
        login, default = member["login"], member["default_qos"]
        qos = _sorted({*member["qos"], *(job.qos for job in jobs if job.account == name)})
        if (name, "") not in there:
            _do("add", "account", f"Name={name}", here, f"Description={_OURS}")
        limits = there.get((name, ""), [""])[0]
        account = _the("account", name, here)
        _modify(account, {"GrpTRES": _gpus_in(limits)}, {"GrpTRES": _gpus(member["gpus"])})
        if login is None:
            continue
        if (name, login) in there:
            _, had, had_default, most = there[name, login]
            now = {"QOS": _sorted(had), "DefaultQOS": had_default, "MaxSubmit": most or _UNSET}
            settings = {"QOS": qos, "DefaultQOS": default, "MaxSubmit": _UNSET}
            _modify(_the("user", login, f"Account={name}", here), now, settings)
        else:
            _do(
                "add",
                "user",
                f"Name={login}",
                f"Account={name}",
                here,
                f"QOS={qos}",
                f"DefaultQOS={default}",
            )
        if defaults.get(login, name) not in (name, ""):
            _do("modify", *_the("user", login, here), "set", f"DefaultAccount={name}")


def _remove_others(
    members: Mapping[str, Any], ours: set[str], cluster: str, jobs: list[live.Job]
) -> None:
    """Their records stay, and so do their files."""
    here, there = f"Cluster={cluster}", _associations(cluster)
    busy = {job.account for job in jobs}
    for (account, user), (*_, most) in there.items():
        # A directory that does not answer must not cost a member their place.
        stays = account in members and members[account]["login"] in (user, None)
        if user and account in ours and not stays:
            whom = _the("user", user, f"Account={account}", here)
            if account in busy:
                _modify(whom, {"MaxSubmit": most}, {"MaxSubmit": "0"})
            else:
                _do("delete", *whom)
    for account in sorted(ours - busy - set(members)):
        if (account, "") in there:
            _do("delete", *_the("account", account, here))


def _note_other_accounts(ours: set[str], cluster: str) -> None:
    known = {"root", *ours}
    others = [pair for pair in _associations(cluster) if pair[1] and pair[0] not in known]
    for account in sorted({account for account, _ in others}):
        users = ", ".join(user for own, user in others if own == account)
        host.say(
            f"note: through the account {account}, which is not the spec's, {users} can run jobs "
            f"whatever `members` says; `sacctmgr delete account {account}` ends that"
        )
