"""Brings Slurm's QoS, accounts and users in line with accounts.json.

Each member has an account of their own, which carries their cap. What this did not make is left
alone, and what a job in the queue still needs is kept until a later run.
"""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import host, live, people
from .cluster import rendered

_OURS = "clustergen"
_GPUS, _CPUS = "gres/gpu=", "cpu="
_UNSET = "-1"
_CLEARED = Path("/var/lib/clustergen/preemption-cleared")
_NO_RESERVE = {"billing": 2**30}
_PLAIN_LOGIN = re.compile(r"\w[-\w.@]*", re.ASCII)  # sacctmgr would misread any other.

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


def _cap(resource: str, cap: int | None) -> str:
    return f"{resource}{_UNSET if cap is None else cap}"


def _cap_in(resource: str, limits: str) -> str:
    return next(
        (one for one in limits.split(",") if one.startswith(resource)), _cap(resource, None)
    )


def _sorted(names: str | set[str] | list[str]) -> str:
    return ",".join(sorted(filter(None, names.split(",") if isinstance(names, str) else names)))


def answer() -> bool:
    return host.works("sacctmgr", "-nP", "list", "qos")


def declare_qos() -> None:
    """Before slurmctld reads a partition that names one."""
    there, wanted = {row[0] for row in _list("qos", "Name")}, _wanted()
    for name in (name for name in (*wanted["qos"], *wanted["partition_qos"]) if name not in there):
        _do("add", "qos", f"Name={name}", f"Description={_OURS}")


def _restart(service: str, answers: Callable[[], bool]) -> None:
    host.run("systemctl", "restart", service, hint=host.log_of(service))
    host.await_service(service, answers)


def load(restart: Restart = _restart) -> None:
    """slurmctld must have started once: it tells the database of the cluster, and of GPUs."""
    wanted, jobs = _wanted(), live.jobs()
    cluster = wanted["cluster"]
    declare_qos()
    _set_qos(wanted["qos"], restart)
    _set_group_limits(wanted["qos"], wanted["partition_qos"])
    ours = {row[0] for row in _list("accounts", "Account,Description") if row[1] == _OURS}
    known = {user: account for account, user in _associations(cluster) if user and account in ours}
    members = _members(wanted, people.everyone(known, wanted["groups"]))
    _set_members(members, wanted, jobs)
    _note_the_missing(wanted, members)
    # A directory that does not answer must not cost anyone their place.
    is_unsure = any(people.listed_in(group) is None for group in wanted["groups"])
    if wanted["groups"] or not wanted["members"]:
        ours -= {known[user] for user in known if is_unsure or not people.named(user)} - set(
            members
        )
    _remove_others(members, ours, cluster, jobs)
    if (wanted["members"] or wanted["groups"]) and not wanted["os_login"]:
        _note_other_accounts({*ours, *members, *known.values()}, cluster)
    in_use = {*wanted["qos"], *wanted["partition_qos"], *(job.qos for job in jobs), "normal"}
    in_use.update(*(row[0].split(",") for row in _list("associations", "QOS")))
    for name, description in _list("qos", "Name,Description"):
        if description == _OURS and name not in in_use:
            _do("delete", *_the("qos", name))


def add(user: people.User) -> None:
    """Admit one user, if the spec does and they have no account yet."""
    wanted = _wanted()
    own = {
        name: one for name, one in _members(wanted, [user]).items() if one["login"] == user.pw_name
    }
    if own and not _list("associations", "User", f"User={user.pw_name}"):
        _set_members(own, wanted, [])


def _set_qos(wanted: Mapping[str, Any], restart: Restart) -> None:
    rows = {row[0]: row for row in _list("qos", "Name,Priority,MaxTRESPU,Flags,Preempt,GraceTime")}
    victims = {name: _sorted(wanted[name]["preempts"]) for name in wanted}
    outdated = [name for name in wanted if _sorted(rows[name][4]) != victims[name]]
    # All are cleared first: Slurm refuses a cycle, even one that is there only on the way.
    for name in (name for name in rows if rows[name][4]):
        if name in outdated or (name not in wanted and _is_ours(name)):
            host.store(_CLEARED, b"")
            _do("modify", *_the("qos", name), "set", "Preempt=")
    _forget_cleared_lists(restart)
    for name, qos in wanted.items():
        _, priority, limits, flags, _, grace = rows[name]
        caps = {_GPUS: qos["max_gpus_per_member"], _CPUS: qos["max_cpus_per_member"]}
        hours, minutes, seconds = map(int, grace.rpartition("-")[2].split(":"))
        now = {
            "Priority": priority,
            "GraceTime": str(hours * 3600 + minutes * 60 + seconds),
            "MaxTRESPerUser": ",".join(_cap_in(resource, limits) for resource in caps),
            "Flags+": "DenyOnLimit" if "DenyOnLimit" in flags else "",
            "Preempt": "" if name in outdated else victims[name],
        }
        settings = {
            "Priority": str(qos["priority"]),
            "GraceTime": str(qos["grace_seconds"]),
            "MaxTRESPerUser": ",".join(map(_cap, caps, caps.values())),
            "Flags+": "DenyOnLimit",  # or a job that is over a cap by itself would wait for ever
            "Preempt": victims[name],
        }
        _modify(_the("qos", name), now, settings)


def _set_group_limits(of_jobs: Mapping[str, Any], of_partitions: Mapping[str, Any]) -> None:
    """Limit what partitions hold together, which keeps the rest for other partitions.

    Slurm does not preempt for a job that is over such a limit, so a QoS that preempts is exempt.
    """
    has_reserve = any("billing" in limits for limits in of_partitions.values())
    for name, flags, listed in _list("qos", "Name,Flags,GrpTRES"):
        is_exempt = has_reserve and name in of_jobs and bool(of_jobs[name]["preempts"])
        if name in of_partitions:
            limits, flag = of_partitions[name], "DenyOnLimit"
        elif is_exempt or (name in of_jobs and "OverPartQOS" in flags):
            limits, flag = _NO_RESERVE if is_exempt else {}, "OverPartQOS"
        else:
            continue
        now = {key: _amount(amount) for key, amount in re.findall("([^,=]+)=([^,]+)", listed)}
        if now != limits:
            amounts = ",".join(f"{key}={limits.get(key, _UNSET)}" for key in {**now, **limits})
            _do("modify", *_the("qos", name), "set", f"GrpTRES={amounts}")
        if (flag in flags) != bool(limits):
            _do("modify", *_the("qos", name), "set", f"Flags{'+' if limits else '-'}={flag}")


def _amount(shown: str) -> int:
    """Read a count, or an amount of memory in megabytes."""
    unit = "MGTP".find(shown[-1])
    return int(shown) if unit < 0 else round(float(shown[:-1]) * 1024**unit)


def _forget_cleared_lists(restart: Restart) -> None:
    """The daemons go on by a list that has been emptied, until they read the database again."""
    if _CLEARED.exists():
        restart("slurmdbd", answer)
        restart("slurmctld", live.answers)
        _CLEARED.unlink()


def _is_ours(qos: str) -> bool:
    return qos == "normal" or _list("qos", "Description", f"Name={qos}") == [[_OURS]]


def _members(wanted: Mapping[str, Any], others: list[people.User]) -> dict[str, dict[str, Any]]:
    """Return the members by their accounts' names, with those of the others whom the spec admits.

    Slurm cannot serve a user who had no uid when they were added, so their `login` is None.
    """
    usual = {"gpus": None, "qos": list(wanted["qos"]), "default_qos": wanted["default_qos"]}
    members = {
        name: usual | member | {"login": next(filter(people.named, member["logins"]), None)}
        for name, member in wanted["members"].items()
    }
    logins, groups = {member["login"] for member in members.values()}, wanted["groups"]
    is_open = not members and not groups
    for user in others:
        if user.pw_name not in logins and _PLAIN_LOGIN.fullmatch(user.pw_name):
            theirs = people.groups_of(user) if groups else ()
            limits = next((groups[group] for group in groups if group in theirs), None)
            if is_open or limits:
                name = user.pw_name.lower()
                name = f"{name}.{user.pw_uid}" if name in members else name
                members[name] = usual | (limits or {}) | {"login": user.pw_name}
    return members


def _note_the_missing(wanted: Mapping[str, Any], members: Mapping[str, Any]) -> None:
    for name in (name for name in members if not members[name]["login"] and not wanted["os_login"]):
        host.say(f"note: {name} has no Linux account here yet, and is admitted once they have")
    for group in (group for group in wanted["groups"] if people.listed_in(group) is None):
        host.say(f"note: there is no Linux group {group} here, so nobody is removed until there is")


def _associations(cluster: str) -> dict[tuple[str, str], list[str]]:
    """By the account and the user, who is empty for the account's own."""
    columns = "Account,User,GrpTRES,QOS,DefaultQOS,MaxSubmit"
    return {(r[0], r[1]): r[2:] for r in _list("associations", columns, f"Cluster={cluster}")}


def _set_members(
    members: Mapping[str, Any], wanted: Mapping[str, Any], jobs: list[live.Job]
) -> None:
    cluster, max_jobs = wanted["cluster"], str(wanted["max_jobs"])
    here, there = f"Cluster={cluster}", _associations(cluster)
    defaults = {row[0]: row[1] for row in _list("users", "User,DefaultAccount", here)}
    for name, member in members.items():
        login, default = member["login"], member["default_qos"]
        qos = _sorted({*member["qos"], *(job.qos for job in jobs if job.account == name)})
        if (name, "") not in there:
            _do("add", "account", f"Name={name}", here, f"Description={_OURS}")
        limits = there.get((name, ""), [""])[0]
        account = _the("account", name, here)
        _modify(
            account, {"GrpTRES": _cap_in(_GPUS, limits)}, {"GrpTRES": _cap(_GPUS, member["gpus"])}
        )
        if login is None:
            continue
        if (name, login) in there:
            _, had, had_default, most = there[name, login]
            now = {"QOS": _sorted(had), "DefaultQOS": had_default, "MaxSubmit": most or _UNSET}
            settings = {"QOS": qos, "DefaultQOS": default, "MaxSubmit": max_jobs}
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
                f"MaxSubmit={max_jobs}",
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
