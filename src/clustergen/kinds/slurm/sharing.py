"""This module divides the nodes: each GPU's share of CPUs and memory, and what partitions reserve.

slurm.conf, job_submit.lua, the accounts and the rules all read the one `Sharing` that it makes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

from clustergen.kinds.slurm.spec import NodeGroup, Partition, SlurmCluster

# No name in a spec can have these forms.
NO_GPU_FEATURE = "no_gpu"
SPARE_PARTITION = "cpu.spare"  # Its QoS has this name too.
UNRESERVED_QOS = "unreserved.gpus"

_KEPT_FOR_GPUS = 0.75
_BILLING_PER_GPU = 32


class Resources(NamedTuple):
    cpus: int
    memory_mb: int


class Spare(NamedTuple):
    """Where all nodes have GPUs, the jobs that ask for none share this much of each node."""

    groups: tuple[NodeGroup, ...]
    cpus: int
    memory_mb_per_cpu: int

    @property
    def nodes(self) -> int:
        """Return how many nodes take such jobs. Of a group of VMs, only the first does."""
        return sum(1 if group.machine else group.max_nodes for group in self.groups)


class Cap(NamedTuple):
    """These partitions together may hold no more than this, which leaves a reserve free."""

    partitions: tuple[str, ...]
    gpus: int
    cpus: int  # Their nodes without GPUs have this many.


@dataclass
class Sharing:
    cluster: SlurmCluster
    spare: Spare | None
    # By group, the partition that each of its last nodes is kept for, starting from the last.
    kept_for: dict[str, list[str]] = field(default_factory=dict)
    cap: Cap | None = None
    unmet: list[tuple[Partition, int]] = field(default_factory=list)  # With the GPUs that it lacks.

    @property
    def billing_per_gpu(self) -> int:
        """Return how many CPUs a GPU counts as, in fair share and in the cap.

        The cap is on billing, because a QoS's limit on GPUs would override each member's own. So
        all the CPUs of nodes without GPUs must count for less than one GPU there, and a GPU's own
        share of CPUs for no more.
        """
        shares = (ceil(group.cpus / group.gpus) for group in self.cluster.nodes if group.gpus)
        return max(_BILLING_PER_GPU, self.cap.cpus + 1 if self.cap else 0, *shares)

    def per_gpu(self, group: NodeGroup) -> Resources:
        """Return what a job gets for each GPU, unless it asks for something else."""
        cpus, memory_mb = group.cpus, group.memory_mb
        if self.spare and group in self.spare.groups:
            cpus -= self.spare.cpus
            memory_mb -= self.spare.cpus * self.spare.memory_mb_per_cpu
        return Resources(_whole_cores(group, cpus // group.gpus), memory_mb // group.gpus)

    def node_numbers(self, partition: Partition, group: NodeGroup) -> list[int]:
        """Return which nodes of the group the partition has."""
        owners = dict(enumerate(self.kept_for.get(group.name, ())))
        numbers = range(group.max_nodes)
        return [n for n in numbers if owners.get(numbers[-1] - n) in (None, partition.name)]

    def partition_for_cpu_jobs(self) -> Partition | None:
        """Return where a job goes that names no partition and asks for no GPU."""
        suitable = (p for p in self.cluster.partitions if self.has_cpu_nodes(p))
        return min(
            suitable,
            key=lambda p: (not p.default, bool(p.qos), p.priority, -(p.max_hours or float("inf"))),
            default=None,
        )

    def has_cpu_nodes(self, partition: Partition) -> bool:
        return any(not group.gpus for group in self.cluster.groups_in(partition))


def divide(cluster: SlurmCluster) -> Sharing:
    sharing = Sharing(cluster, _spare(cluster))
    reserving = [partition for partition in cluster.partitions if partition.reserved_gpus]
    rest = [(partition, _keep_whole_nodes(sharing, partition)) for partition in reserving]
    for partition, lacking in rest:
        if lacking > 0 and not _cap_the_others(sharing, partition, lacking):
            lacking = _keep_whole_nodes(sharing, partition, may_round_up=True)
            if lacking > 0:
                sharing.unmet.append((partition, lacking))
    return sharing


def _whole_cores(group: NodeGroup, cpus: int) -> int:
    return cpus - cpus % group.threads_per_core or cpus


def _spare(cluster: SlurmCluster) -> Spare | None:
    used = [g for g in cluster.nodes if any(g.name in p.nodes for p in cluster.partitions)]
    if not all(group.gpus for group in used):
        return None
    left = {}
    for group in used:
        for_each = _whole_cores(group, int(group.cpus * _KEPT_FOR_GPUS) // group.gpus) or 1
        left[group.name] = group.cpus - for_each * group.gpus
    groups = [group for group in used if left[group.name] > 0]
    if cluster.rented:  # Each further VM would be billed with its GPUs idle.
        groups = sorted(groups, key=lambda group: group.weight)[:1]
    if not groups:
        return None
    memory_mb = min(group.memory_mb // group.cpus or 1 for group in groups)
    return Spare(tuple(groups), min(left[group.name] for group in groups), memory_mb)


def _gpu_groups(cluster: SlurmCluster, partition: Partition) -> list[NodeGroup]:
    return sorted((g for g in cluster.groups_in(partition) if g.gpus), key=lambda g: g.weight)


def _rivals(
    cluster: SlurmCluster, partition: Partition, groups: Sequence[NodeGroup]
) -> list[Partition]:
    """Return the other partitions that have any of these groups."""
    others = (other for other in cluster.partitions if other is not partition)
    return [other for other in others if any(group.name in other.nodes for group in groups)]


def _keep_whole_nodes(sharing: Sharing, partition: Partition, may_round_up: bool = False) -> int:
    """Take nodes out of the other partitions, and return how many GPUs are still lacking."""
    cluster, lacking = sharing.cluster, partition.reserved_gpus
    groups = _gpu_groups(cluster, partition)
    shared = [group for group in groups if _rivals(cluster, partition, [group])]
    for group in groups:
        own = sharing.kept_for.get(group.name, []).count(partition.name)
        lacking -= group.gpus * (own if group in shared else group.max_nodes)
    for group in shared:
        kept = sharing.kept_for.setdefault(group.name, [])
        # The first node is always shared, so that no partition is left without the group.
        while lacking >= (1 if may_round_up else group.gpus) and len(kept) + 1 < group.max_nodes:
            kept.append(partition.name)
            lacking -= group.gpus
    return lacking


def _cap_the_others(sharing: Sharing, partition: Partition, lacking: int) -> bool:
    """Reserve a part of a node, and return whether that is possible.

    Slurm's limit counts GPUs wherever they are, so each GPU that it leaves free must be one that
    the partition has. A partition can have only one such limit.
    """
    cluster = sharing.cluster
    groups = _gpu_groups(cluster, partition)
    rivals = _rivals(cluster, partition, groups)
    theirs = [
        group for group in cluster.nodes if any(group in _gpu_groups(cluster, r) for r in rivals)
    ]
    if sharing.cap or any(r.reserved_gpus for r in rivals) or any(g not in groups for g in theirs):
        return False
    shared = (g.gpus * (g.max_nodes - len(sharing.kept_for.get(g.name, ()))) for g in theirs)
    if (gpus := sum(shared) - lacking) < 1:
        return False
    plain = (g for g in cluster.nodes if not g.gpus and any(g.name in r.nodes for r in rivals))
    cpus = sum(group.cpus * group.max_nodes for group in plain)
    sharing.cap = Cap(tuple(rival.name for rival in rivals), gpus, cpus)
    return True
