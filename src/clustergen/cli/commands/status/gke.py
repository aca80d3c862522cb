"""`status` of a GKE cluster shows its pools, who holds the GPUs, and what it costs now."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypedDict

from clustergen.catalog.cost import FREE, Price
from clustergen.cli.report import Report, Result
from clustergen.terminal import tables
from clustergen.text import counted, either
from clustergen.workloads.share_usage import REPORTER, ShareUsage
from clustergen.workloads.status import (
    ClusterStatus,
    IdleNode,
    IdleReason,
    NamespaceUsage,
    PoolStatus,
)

_POOL_TITLES = ("Pool", "GPU", ">Nodes", ">GPUs used", ">Free", ">Waiting", ">Per hour")
_HOLDER_TITLES = ("Who", ">GPUs", ">Cap", ">Pods waiting", "On pools")
_NO_POOL = "(no pool)"
_MOST_IDLE_POINTS = 8


class HourlyJson(TypedDict):
    hourly: float | None
    estimated: bool


class PoolJson(HourlyJson):
    name: str
    in_spec: bool
    nodes: int
    min_nodes: int | None
    max_nodes: int | None
    gpu: str | None
    gpus_used: int | None
    gpus_free: int | None
    gpus_unusable: int | None
    units_per_gpu: int
    waiting: int


class NamespaceUsageJson(TypedDict):
    namespace: str
    member: bool
    gpus: int | None
    cap: int | None
    pools: dict[str, int]
    owners: dict[str, int]
    stopping: int
    waiting: int


class PendingCountsJson(TypedDict):
    pods: int
    fit_no_pool: int
    not_created: int
    not_started: int


class IdleNodeJson(HourlyJson):
    name: str
    pool: str
    reason: IdleReason
    message: str
    has_gpus: bool


class FixedCostJson(HourlyJson):
    name: str


class ShareJson(TypedDict):
    state: Literal["current", "old", "unknown"]
    percent: int | None
    used_bytes: int | None
    free_bytes: int | None
    used_inodes: int | None
    free_inodes: int | None
    age_seconds: int | None
    warning: str | None


class GkeStatusJson(HourlyJson):
    pools: list[PoolJson]
    holders: list[NamespaceUsageJson]
    waiting: PendingCountsJson
    idle_nodes: list[IdleNodeJson]
    fixed: list[FixedCostJson]
    unpriced: list[str]
    complete: bool
    share: ShareJson | None
    notes: list[str]


@dataclass(frozen=True)
class GkeStatus(Result):
    status: ClusterStatus
    why_command: str

    def as_json(self) -> GkeStatusJson:
        now, waiting = self.status, self.status.waiting
        return {
            "pools": list(map(_pool_json, now.pools)),
            "holders": list(map(_usage_json, now.holders)),
            "waiting": {
                "pods": waiting.pods,
                "fit_no_pool": waiting.fit_no_pool,
                "not_created": waiting.not_created,
                "not_started": waiting.not_started,
            },
            "idle_nodes": list(map(_idle_node_json, now.idle)),
            "fixed": [{"name": name, **_hourly_json(price)} for name, price in now.fixed.items()],
            **_hourly_json(now.hourly),
            "unpriced": now.unpriced,
            "complete": now.is_complete,
            "share": _share_json(now.share) if now.has_share else None,
            "notes": [*now.notes, *now.hourly.caveats],
        }

    def show(self, report: Report) -> None:
        if not report.as_json:
            report.say("\n\n".join(filter(None, text(self.status, self.why_command))))


def _hourly_json(price: Price) -> HourlyJson:
    return {"hourly": price.rounded(6), "estimated": price.estimated}


def _share_json(usage: ShareUsage | None) -> ShareJson:
    return {
        "state": "unknown" if usage is None else "old" if usage.is_old else "current",
        "percent": usage.percent if usage else None,
        "used_bytes": usage.used_bytes if usage else None,
        "free_bytes": usage.free_bytes if usage else None,
        "used_inodes": usage.used_inodes if usage else None,
        "free_inodes": usage.free_inodes if usage else None,
        "age_seconds": usage.age_seconds if usage else None,
        "warning": usage.warning if usage and usage.is_nearly_full else None,
    }


def _pool_json(pool: PoolStatus) -> PoolJson:
    planned = pool.template.pool if pool.template else None
    return {
        "name": pool.name,
        "in_spec": planned is not None,
        "nodes": pool.nodes,
        "min_nodes": planned.min_nodes if planned else None,
        "max_nodes": planned.max_nodes if planned else None,
        "gpu": pool.gpu or None,
        "gpus_used": pool.gpus_used,
        "gpus_free": pool.gpus_free,
        "gpus_unusable": pool.gpus_unusable,
        "units_per_gpu": pool.units_per_gpu,
        "waiting": pool.waiting,
        **_hourly_json(pool.hourly),
    }


def _usage_json(holder: NamespaceUsage) -> NamespaceUsageJson:
    return {
        "namespace": holder.namespace,
        "member": holder.is_member,
        "gpus": holder.gpus,
        "cap": holder.cap,
        "pools": holder.pools,
        "owners": holder.owners,
        "stopping": holder.stopping,
        "waiting": holder.waiting,
    }


def _idle_node_json(node: IdleNode) -> IdleNodeJson:
    return {
        "name": node.name,
        "pool": node.pool,
        "hourly": node.hourly.rounded(6),
        "reason": node.reason,
        "message": node.message,
        "has_gpus": node.has_gpus,
        "estimated": node.hourly.estimated,
    }


def text(now: ClusterStatus, why: str) -> Iterator[str]:
    yield "\n".join(tables.lines(_POOL_TITLES, _pool_rows(now)))
    yield "\n".join(map(tables.paragraph, _footnotes(now)))
    if now.holders:
        yield "\n".join(tables.lines(_HOLDER_TITLES, map(_holder_row, now.holders)))
    yield tables.paragraph(_stopping(now.holders))
    yield tables.paragraph(_waiting(now, why))
    yield "\n".join(_idle(now.idle))
    if now.has_share:
        yield tables.paragraph(" ".join(_share(now.share, why)))
    yield "\n".join(tables.paragraph(note, "Note: ") for note in now.notes)


def _share(usage: ShareUsage | None, why: str) -> Iterator[str]:
    if usage is None:
        yield "How full the share is has not been reported."
    else:
        yield f"Warning: {usage.warning}" if usage.is_nearly_full else usage.summary
    if usage is None or usage.is_old:
        yield f"The share may be down; `{why} {REPORTER}` shows the pod that measures it."


def _pool_rows(now: ClusterStatus) -> Iterator[list[str]]:
    for pool in now.pools:
        most = pool.template.pool.max_nodes if pool.template else "?"
        has_gpus = pool.gpu or pool.gpus_used or pool.gpus_free
        gpus = [_figure(count) if has_gpus else "" for count in (pool.gpus_used, pool.gpus_free)]
        fraction = f"1/{pool.units_per_gpu} " if pool.units_per_gpu > 1 else ""
        waiting = str(pool.waiting or "")
        yield [
            pool.name or _NO_POOL,
            fraction + pool.gpu.upper(),
            f"{pool.nodes}/{most}",
            *gpus,
            waiting,
            pool.hourly.in_cents(),
        ]
    fixed = sum((price for price in now.fixed.values() if price.usd is not None), FREE)
    yield ["Fixed costs", *[""] * 5, fixed.in_cents()]
    yield []
    yield ["Total, at least" if now.unpriced else "Total", *[""] * 5, now.hourly.in_cents()]


def _footnotes(now: ClusterStatus) -> Iterator[str]:
    billed = (name for name, price in now.fixed.items() if price.usd)
    yield f"Fixed costs: {either(billed, word='and')}."
    for pool in now.pools:
        name = f"Pool {pool.name}" if pool.name else _NO_POOL
        if pool.template is None:
            yield (
                f"{name} is not in the spec, so the total leaves out its "
                f"{counted(pool.nodes, 'node')}."
            )
        elif pool.hourly.usd is None:
            yield f"{name} is not in the total: {'; '.join(pool.hourly.caveats)}."
        if pool.units_per_gpu > 1:
            yield f"{name} counts parts of GPUs, as caps do: {pool.units_per_gpu} parts per GPU."
        if pool.gpus_unusable:
            yield (
                f"{name} also has {counted(pool.gpus_unusable, 'GPU')} that no pod can use: no "
                "driver, a fault, or a node that is cordoned or not ready."
            )
    for name, price in now.fixed.items():
        if price.usd is None:
            yield f"Not in the total: {name} ({'; '.join(price.caveats)})."
    if now.hourly.estimated:
        yield f"~ marks an estimate: {'; '.join(now.hourly.caveats)}."


def _holder_row(holder: NamespaceUsage) -> list[str]:
    who = holder.namespace
    if set(holder.owners) - {holder.namespace}:
        who += f" ({_counts(holder.owners)})"
    cap = "" if holder.cap is None else str(holder.cap)
    return [who, _figure(holder.gpus), cap, str(holder.waiting or ""), _counts(holder.pools)]


def _figure(count: int | None) -> str:
    return "?" if count is None else str(count)


def _stopping(holders: list[NamespaceUsage]) -> str:
    held = [f"{holder.namespace} ({holder.stopping})" for holder in holders if holder.stopping]
    if not held:
        return ""
    return (
        "Pods that were told to stop keep their GPUs while they save their work, for an hour at "
        f"most: {either(held, word='and')}."
    )


def _counts(held: Mapping[str, int]) -> str:
    return ", ".join(f"{name or _NO_POOL}: {count}" for name, count in held.items())


def _waiting(now: ClusterStatus, why: str) -> str:
    waiting = now.waiting
    misfits = f" (no pool can run {waiting.fit_no_pool:,})" if waiting.fit_no_pool else ""
    counts = {
        f"with no node{misfits}": waiting.pods,
        "not yet created": waiting.not_created,
        "placed but not yet running": waiting.not_started,
    }
    parts = [f"{counted(count, 'pod')} {state}" for state, count in counts.items() if count]
    return f"Waiting: {either(parts, word='and')}. `{why}` explains." if parts else ""


def _idle(nodes: list[IdleNode]) -> Iterator[str]:
    if not nodes:
        return
    priced = [node.hourly for node in nodes if node.hourly.usd is not None]
    at = "at least" if len(priced) < len(nodes) else "at"
    cost = f", {at} {sum(priced, FREE).in_cents()} an hour"
    noun = "idle GPU node" if all(node.has_gpus for node in nodes) else "idle node"
    yield f"{counted(len(nodes), noun)}{cost if priced else ''}:"
    groups: dict[tuple[str, str], list[IdleNode]] = {}
    for node in sorted(nodes, key=lambda node: -(node.hourly.usd or 0)):
        groups.setdefault((node.pool, node.message), []).append(node)
    for (pool, message), alike in list(groups.items())[:_MOST_IDLE_POINTS]:
        names = either((node.name for node in alike), 2, "and")
        price = sum((node.hourly for node in alike), FREE).in_cents()
        yield tables.paragraph(f"{names} ({pool or _NO_POOL}, {price}): {message}", "  - ")
    if rest := sum(map(len, list(groups.values())[_MOST_IDLE_POINTS:])):
        yield f"  - {rest:,} more, which `--format json` lists"
