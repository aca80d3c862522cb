"""This module adds up a month of Slurm's accounting: GPU-hours, CPU-hours and dollars."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from clustergen.catalog import prices
from clustergen.catalog.cost import Price
from clustergen.components.machine import cost
from clustergen.errors import UserError
from clustergen.kinds.slurm.spec import NodeGroup, SlurmCluster
from clustergen.text import counted, either, quoted
from clustergen.workloads.slurm import records
from clustergen.workloads.slurm.login_host import LoginHost, SlurmTarget, connect, owner
from clustergen.workloads.slurm.records import Attempt, Resources
from clustergen.workloads.usage import By, Period, Row, Usage, month_period

_LAG_SECONDS = 60  # The accounting hears of a job within this time.


class _Part(NamedTuple):
    """In each hour, a job uses this much of one group of nodes."""

    pool: str
    gpus: float
    cpus: float
    usd: float | None


def node_price(cluster: SlurmCluster, group: NodeGroup) -> Price:
    """Return the hourly price of a node with its disks. Only a node on Google Cloud has one."""
    if not (cluster.on_google and group.machine):
        return Price(None)
    where = group.machine, cluster.common.region, prices.bundled()
    return cost.machine_price(*where) + cost.disks_price(*where)


def read(target: SlurmTarget, month: str, by: By) -> Usage:
    cluster = target.cluster
    with connect(target) as host:
        now = records.now(host)
        whole = month_period(month, now)
        found = _attempts(host, whole) if whole.start < whole.end else []
        lost = _lost(host, found, now)
    spans = list(_spans([each for each in found if each not in lost], whole))
    rows = _rows(cluster, spans, by, _chosen(target, found, month))
    notes = list(_notes(target, lost)) if rows or lost else []
    return Usage(
        month, by, rows, [], [], "", is_slurm=True, is_priced=cluster.on_google, notes=notes
    )


def _attempts(host: LoginHost, whole: Period) -> list[Attempt]:
    start, end = (time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(each)) for each in whole)
    found = records.attempts(host, f"--starttime={start}", f"--endtime={end}")
    return [each for each in found if each.nodes and records.moment(each.start)]


def _lost(host: LoginHost, found: Sequence[Attempt], now: int) -> set[Attempt]:
    """Return the attempts whose end the accounting has missed. They would be counted for ever."""
    running = [
        each
        for each in found
        if not records.moment(each.end) and int(each.start) < now - _LAG_SECONDS
    ]
    try:
        queued = {job.number for job in records.queue(host)} if running else set()
    except UserError:  # Jobs run on while slurmctld is down.
        return set()
    return {each for each in running if each.number not in queued}


def _spans(found: Sequence[Attempt], whole: Period) -> Iterator[tuple[Attempt, float]]:
    """Yield each attempt with its hours in the period. No two attempts of a job overlap."""
    next_start: dict[str, float] = {}
    for each in reversed(found):
        start = int(each.start)
        end = min(records.moment(each.end) or whole.end, next_start.get(each.number, whole.end))
        next_start[each.number] = min(start, whole.end)
        if (seconds := min(end, whole.end) - max(start, whole.start)) > 0:
            yield each, seconds / 3600


def _chosen(target: SlurmTarget, found: Sequence[Attempt], month: str) -> str | None:
    """Return the owner that --member names. A former member goes by their Linux name."""
    if target.member is None:
        return None
    cluster = target.cluster
    name = owner(cluster, target.member)
    known = {each.name for each in cluster.members} | {owner(cluster, each.user) for each in found}
    if name not in known and cluster.members and not cluster.member_groups:
        message = f"there is no member {quoted(name)}, now or in {month}"
        raise UserError(message, f"use {either(sorted(known))}")
    return name


def _rows(
    cluster: SlurmCluster, spans: Sequence[tuple[Attempt, float]], by: By, member: str | None
) -> list[Row]:
    groups = records.groups_by_node(cluster)
    hourly = {group.name: node_price(cluster, group).usd for group in cluster.nodes}

    @cache
    def parts(nodes: str, tres: str) -> list[_Part]:
        counts = Counter(_pool(cluster, groups, name) for name in records.expand(nodes))
        return list(_parts(cluster, counts, records.resources(tres), hourly))

    @cache
    def owner_of(user: str) -> str:
        return owner(cluster, user)

    rows: dict[tuple[str, str, str], Row] = {}
    for each, hours in spans:
        if member not in (None, who := owner_of(each.user)):
            continue
        for part in parts(each.nodes, each.tres):
            if by == "job":  # An array's tasks share a row, as do a heterogeneous job's parts.
                key = each.name, who, each.id.replace("+", "_").partition("_")[0]
            else:
                key = part.pool if by == "pool" else who, "", ""
            row = rows.get(key) or rows.setdefault(key, Row(by, *key[:2], job_id=key[2]))
            row.gpu_hours += part.gpus * hours
            row.cpu_hours += part.cpus * hours
            row.usd += (part.usd or 0) * hours
            row.unpriced_hours += hours if part.usd is None else 0
    for name in (each.name for each in cluster.members) if rows and by == "member" else ():
        if member in (None, name):
            rows.setdefault((name, "", ""), Row(by, name))
    for row in rows.values():
        row.gpu_hours, row.cpu_hours = round(row.gpu_hours, 6), round(row.cpu_hours, 6)
    return sorted(rows.values(), key=lambda r: (-r.usd, -r.gpu_hours, -r.cpu_hours, r.name))


def _pool(cluster: SlurmCluster, groups: dict[str, NodeGroup], node: str) -> str:
    """Return a node's group. A VM's name gives it even when the spec no longer has the node."""
    if node in groups:
        return groups[node].name
    is_vm = node.startswith(cluster.node_prefix)
    return node.removeprefix(cluster.node_prefix).rpartition("-")[0] if is_vm else node


def _parts(
    cluster: SlurmCluster, counts: Counter[str], used: Resources, hourly: dict[str, float | None]
) -> Iterator[_Part]:
    """Split a job among its groups of nodes. Slurm records only its totals, so the split is even.

    The job pays for the part of its nodes that its GPUs, CPUs or memory take, whichever is most.
    """
    sizes = {
        group.name: Resources(*(n * each for each in (group.gpus, group.cpus, group.memory_mb)))
        for group in cluster.nodes
        if (n := counts[group.name])
    }
    whole = Resources(*(sum(size[index] for size in sizes.values()) for index in range(3)))
    if len(sizes) < len(counts) or (used.gpus and not whole.gpus):  # The spec has changed since.
        for pool, count in counts.items():
            part = count / counts.total()
            yield _Part(pool, used.gpus * part, used.cpus * part, None)
        return
    shares = Resources(*(some / (most or 1) for some, most in zip(used, whole, strict=True)))
    for pool, size in sizes.items():
        price = hourly[pool]
        usd = None if price is None else price * counts[pool] * min(1, max(shares))
        yield _Part(pool, size.gpus * shares.gpus, size.cpus * shares.cpus, usd)


def _notes(target: SlurmTarget, lost: set[Attempt]) -> Iterator[str]:
    if target.cluster.on_google:
        fixed = target.validated.bill().idle_monthly
        yield (
            "Each job pays for its share of its nodes, at today's prices of the spec's machines. "
            "This leaves out the minutes in which a node boots or idles, the part of a node that "
            "no job has asked for, and what is always on: the controller, the login VM, the file "
            f"server and the network, at about ${fixed:,.0f} a month."
        )
    if ids := sorted({each.id for each in lost}):
        yield (
            f"This leaves out {counted(len(ids), 'job')} whose end Slurm never recorded: "
            f"{either(ids, 4, 'and')}. `sudo sacctmgr show runawayjobs` closes such records."
        )
