"""This module renders job_submit.lua, which gives each job its share and the right nodes."""

import json
from typing import Any

from clustergen import stamp
from clustergen.kinds.slurm.sharing import NO_GPU_FEATURE, SPARE_PARTITION, Sharing, Spare
from clustergen.kinds.slurm.spec import NodeGroup, Partition
from clustergen.package_data import payload
from clustergen.text import counted


def script(sharing: Sharing) -> str:
    cluster, for_cpu_jobs = sharing.cluster, sharing.partition_for_cpu_jobs()
    facts = {
        "default_partition": next((p.name for p in cluster.partitions if p.default), ""),
        "cpu_partition": for_cpu_jobs and for_cpu_jobs.name,
        "spare_partition": SPARE_PARTITION,
        "no_gpu_feature": NO_GPU_FEATURE,
        "spare": sharing.spare and _spare(sharing, sharing.spare),
        "groups": {group.name: _group(sharing, group) for group in cluster.nodes if group.gpus},
        "partitions": {p.name: _partition(sharing, p) for p in cluster.partitions},
    }
    text = payload("slurm-job-submit.lua").replace("CLUSTER", f"local cluster = {_lua(facts)}", 1)
    return stamp.seal(f"-- {stamp.NOTICE}\n{text}")


def _group(sharing: Sharing, group: NodeGroup) -> dict[str, Any]:
    share = sharing.per_gpu(group)
    whole = {
        "type": group.gpu,
        "gpus": group.gpus,
        "cpus": group.cpus,
        "memory_mb": group.memory_mb,
    }
    return whole | {"cpus_per_gpu": share.cpus, "memory_per_gpu": share.memory_mb}


def _partition(sharing: Sharing, partition: Partition) -> dict[str, Any]:
    groups, cap = sharing.cluster.groups_in(partition), sharing.cap
    spare = sharing.spare.groups if sharing.spare else ()
    own = [group.name for group in spare if group in groups]
    return {
        "groups": dict.fromkeys((group.name for group in groups), True),
        "has_cpu_nodes": sharing.has_cpu_nodes(partition),
        "has_gpus": any(group.gpus for group in groups),
        "most_gpus": cap.gpus if cap and partition.name in cap.partitions else None,
        "minutes": partition.max_minutes,
        "qos": dict.fromkeys(partition.qos, True) or None,
        "spare_features": f"({'|'.join(own)})" if 0 < len(own) < len(spare) else None,
    }


def _spare(sharing: Sharing, spare: Spare) -> dict[str, Any]:
    cluster = sharing.cluster
    size = f"{counted(spare.cpus, 'CPU')} and {spare.cpus * spare.memory_mb_per_cpu}M of memory"
    where = (
        f"one {spare.groups[0].name} VM, which is billed with its GPUs"
        if cluster.rented
        else "each node"
    )
    barred = (member.name for member in cluster.members if member.gpus == 0 and cluster.rented)
    return {
        "cpus": spare.cpus * spare.nodes,
        "memory_mb": spare.cpus * spare.memory_mb_per_cpu,
        "notice": f"This job asks for no GPU. All such jobs share {size} on {where}.",
        "barred": dict.fromkeys(barred, True),
    }


def _lua(value: Any, depth: int = 0) -> str:
    """Write a value as Lua. Every name is in ASCII, which JSON and Lua quote alike."""
    if not isinstance(value, dict):
        return json.dumps(value)
    items = [
        f"[{_lua(key)}] = {_lua(item, depth + 1)}"
        for key, item in value.items()
        if item is not None
    ]
    if depth > 1 or not items:
        return f"{{{', '.join(items)}}}"
    indent = "\n" + "  " * depth
    return "{" + "".join(f"{indent}  {item}," for item in items) + indent + "}"
