"""This module reads jobs and nodes from Slurm's commands, in Slurm 22.05 and later.

A job's name can hold any character, so each field ends in a mark that nobody can guess.
"""

import re
import secrets
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import inf
from typing import NamedTuple

from clustergen.errors import UserError
from clustergen.kinds.slurm.spec import NodeGroup, SlurmCluster
from clustergen.workloads.slurm.login_host import LoginHost

_MARK = f"~{secrets.token_hex(6)}~"
_MEGABYTES = {"K": 1 / 1024, "G": 1024, "T": 1024**2, "P": 1024**3}
_EMPTY = ("(null)", "None assigned", "N/A", "n/a", "none")
_ENDED = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY"),
    *("NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "DEADLINE"),
)


class Resources(NamedTuple):
    gpus: float
    cpus: float
    memory_mb: float


class QueuedJob(NamedTuple):
    """slurmctld has this job. An array's unstarted tasks are one, with an id such as `7_[2-9]`."""

    id: str
    number: str  # Each task of an array gets a number of its own when it starts.
    user: str
    account: str
    qos: str
    partitions: str
    state: str
    reason: str
    start: str  # While the job waits, this is Slurm's estimate.
    eligible: str
    dependency: str
    nodes: str
    named_nodes: str
    features: str
    restarts: str
    time_limit: str
    tres: str
    gres: str
    name: str

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED


_QUEUED = (
    *("JobArrayID", "JobID", "UserName", "Account", "QOS", "Partition", "State", "Reason"),
    *("StartTime", "EligibleTime", "Dependency", "NodeList", "ReqNodes", "Feature", "RestartCnt"),
    *("TimeLimit", "tres-alloc", "tres-per-node", "Name"),
)


class Attempt(NamedTuple):
    """The accounting has one of these for each start of a job, and for a job that has had none."""

    id: str
    number: str
    user: str
    state: str
    exit_code: str
    start: str
    end: str
    nodes: str
    time_limit: str
    tres: str
    name: str

    @property
    def has_ended(self) -> bool:
        return self.state.partition(" ")[0] in _ENDED


_ATTEMPT = "JobID,JobIDRaw,User,State,ExitCode,Start,End,NodeList,Timelimit,AllocTRES,JobName"


class Node(NamedTuple):
    """A node is listed once for each of its partitions."""

    name: str
    partition: str
    max_time: str
    state: str
    gres: str
    features: str
    reason: str


_NODE = ("NodeList", "PartitionName", "Time", "StateComplete", "Gres", "Features", "Reason")


def queue(host: LoginHost, job: str = "") -> list[QueuedJob]:
    """Return the jobs with these ids, or all. Slurm keeps ended ones for a few minutes."""
    only = [f"--jobs={job}"] if job else []
    # Without --array, squeue would fold requeued tasks into the rest, and join their reasons.
    flags = "--noheader", "--all", "--array", "--states=all"
    try:
        listed = host.run("squeue", *flags, *only, _format(_QUEUED))
    except UserError as error:
        if "Invalid job id" in error.message:
            return []
        raise
    by_number: dict[str, list[QueuedJob]] = {}
    for each in map(QueuedJob._make, _rows(listed, len(_QUEUED))):
        by_number.setdefault(each.number, []).append(each)
    return list(map(_folded, by_number.values()))


def _folded(tasks: Sequence[QueuedJob]) -> QueuedJob:
    if len(tasks) == 1 or "_" not in tasks[0].id:
        return tasks[0]
    numbers = sorted({int(task.id.rpartition("_")[2]) for task in tasks})
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    spans = ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return tasks[0]._replace(id=f"{tasks[0].id.partition('_')[0]}_[{spans}]")


def attempts(host: LoginHost, *filters: str) -> list[Attempt]:
    """Return every attempt of the jobs that pass sacct's filters, each job's oldest first."""
    flags = "--noheader", "--allusers", "--allocations", "--duplicates", "--parsable"
    listed = host.run("sacct", *flags, f"--delimiter={_MARK}", f"--format={_ATTEMPT}", *filters)
    found = (Attempt(*row) for row in _rows(listed, len(Attempt._fields)))
    return sorted(found, key=lambda each: moment(each.start) or moment(each.end) or inf)


def nodes(host: LoginHost) -> list[Node]:
    listed = host.run("sinfo", "-h", "--all", "--Node", _format(_NODE))
    return [Node(*row) for row in _rows(listed, len(_NODE))]


def settings(host: LoginHost, entity: str, columns: str, *where: str) -> list[list[str]]:
    """List something from sacctmgr. Only the last column may hold free text."""
    listed = host.run("sacctmgr", "-nP", "list", entity, *where, f"format={columns}")
    rows = (line.split("|", columns.count(",")) for line in listed.splitlines())
    return [row for row in rows if len(row) == columns.count(",") + 1]


def now(host: LoginHost) -> int:
    """Return the time by the cluster's clock, which may differ from this computer's."""
    return int(host.run("date", "+%s"))


def _format(fields: Sequence[str]) -> str:
    return "--Format=" + ",".join(f"{field}:0{_MARK}" for field in fields)


def _rows(listed: str, width: int) -> Iterator[list[str]]:
    cells = listed.split(_MARK)[:-1]
    for start in range(0, len(cells) - width + 1, width):
        *plain, text = cells[start : start + width]
        yield [*("" if cell in _EMPTY else cell for cell in map(str.strip, plain)), text]


def moment(text: str) -> int | None:
    """Return a time in seconds since 1970, or None where Slurm prints a word such as `Unknown`."""
    return int(text) if text.isdecimal() else None


def seconds(limit: str) -> float:
    """Read a time limit such as `1-12:00:00`, `30:00` or `UNLIMITED`."""
    if not re.fullmatch("[0-9]+([-:][0-9]+)*", limit):
        return inf if limit.lower() in ("unlimited", "infinite") else 0
    parts = reversed(re.split("[-:]", limit))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def resources(tres: str) -> Resources:
    """Read a list such as `cpu=4,gres/gpu=1,mem=15G`."""
    amounts = {
        name: float(number) * _MEGABYTES.get(unit, 1)
        for name, number, unit in re.findall(r"([^,=]+)=([0-9]+\.?[0-9]*)([A-Z]?)", tres)
    }
    return Resources(*(amounts.get(name, 0) for name in ("gres/gpu", "cpu", "mem")))


def expand(hostlist: str) -> list[str]:
    """Return the names in a list such as `a[01-03,7],b`."""
    names = []
    for item in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", hostlist):
        if not (found := re.fullmatch(r"([^\[]*)\[([0-9,-]+)\](.*)", item)):
            names.append(item)
            continue
        for first, last in re.findall(r"([0-9]+)-?([0-9]*)", found[2]):
            for number in range(int(first), int(last or first) + 1):
                names += expand(f"{found[1]}{number:0{len(first)}}{found[3]}")
    return names


def groups_by_node(cluster: SlurmCluster) -> dict[str, NodeGroup]:
    return {name: group for group in cluster.nodes for name in expand(cluster.hostlist(group))}
