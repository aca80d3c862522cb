"""This module renders the program that sets up the hosts, its settings and its scripts."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from clustergen import stamp
from clustergen.catalog import defaults_v1
from clustergen.components.storage import filestore
from clustergen.kinds.slurm.render import machines
from clustergen.kinds.slurm.sharing import SPARE_PARTITION, UNRESERVED_QOS, Sharing, divide
from clustergen.kinds.slurm.spec import NodeGroup, SlurmCluster, SlurmMember
from clustergen.package_data import payload, payloads_in

_SCRIPTS = {
    "setup-controller.sh": "controller",
    "setup-node.sh": "node",
    "load-accounts.sh": "accounts",
}


def files(cluster: SlurmCluster) -> dict[str, str]:
    found = {"cluster.json": _json(_cluster(cluster)), "accounts.json": _json(_accounts(cluster))}
    found["epilog.sh"] = stamp.seal_with_comment(payload("slurm-epilog.sh"))
    wait = f"SECONDS = {cluster.kill_wait}"
    found["task_epilog.py"] = stamp.seal_with_comment(
        re.sub("SECONDS = .*", wait, payload("slurm_task_epilog.py"))
    )
    if not cluster.on_google and not cluster.in_containers:
        start = payload("slurm-start.sh")
        found |= {
            name: stamp.seal_with_comment(start.replace("ROLE", role))
            for name, role in _SCRIPTS.items()
        }
    elif cluster.on_google and cluster.nfs.needs_backup_job:
        found["backup.py"] = stamp.seal_with_comment(payload("filestore_backup.py"))
    unused = "" if cluster.in_containers else "program/container.py"
    return found | {name: text for name, text in _program().items() if name != unused}


@cache
def _program() -> dict[str, str]:
    return {
        f"program/{name}": stamp.seal_with_comment(text)
        for name, text in payloads_in("slurm").items()
    }


def _json(document: dict[str, Any]) -> str:
    """Write JSON with one line for each member or group, so that it fits in a VM's metadata."""

    def value(item: Any) -> str:
        if not isinstance(item, dict) or not item:
            return json.dumps(item)
        rows = (f"    {json.dumps(key)}: {json.dumps(item[key])}" for key in item)
        return "{\n" + ",\n".join(rows) + "\n  }"

    keys = (f'  "{key}": {value(item)}' for key, item in {"//": stamp.NOTICE, **document}.items())
    return stamp.seal("{\n" + ",\n".join(keys) + "\n}\n")


def _cluster(cluster: SlurmCluster) -> dict[str, Any]:
    common, nfs = cluster.common, cluster.nfs
    google = {
        "project": common.project,
        "label": machines.NODE_LABEL,
        "mount_path": nfs.mount_path,
        "filestore": nfs.is_filestore,
        "backups": filestore.backup_environment(nfs, common) if nfs.needs_backup_job else {},
    }
    return {
        "name": common.name,
        "controller": cluster.controller_name,
        "address": cluster.controller_address,
        "groups": {group.name: _group(cluster, group) for group in cluster.nodes},
        "google": google if cluster.on_google else {},
        "is_one_host": cluster.is_one_host,
        "packages": cluster.packages,
        "login": vars(cluster.login_limits),
    }


def _group(cluster: SlurmCluster, group: NodeGroup) -> dict[str, Any]:
    found = {"nodes": cluster.hostlist(group), "cpus": group.cpus, "memory_mb": group.memory_mb}
    found |= {"gpu": group.gpu, "gpus": group.gpus, "threads": group.threads_per_core}
    if machine := group.machine:
        needs_driver = bool(machine.gpu and machine.gpu.type in defaults_v1.NEEDS_CLOSED_DRIVER)
        template = cluster.template_name(group)
        found |= {"template": template, "zones": group.zones, "needs_driver": needs_driver}
    return found


def _accounts(cluster: SlurmCluster) -> dict[str, Any]:
    def limits(member: SlurmMember) -> dict[str, Any]:
        own = {"qos": sorted(set(member.qos)), "default_qos": cluster.default_qos(member.qos)}
        return {"gpus": member.gpus} | (own if member.qos else {})

    return {
        "cluster": cluster.common.name,
        "os_login": cluster.on_google,
        "default_qos": cluster.default_qos(),
        "max_jobs": cluster.max_jobs_per_member,
        "qos": {
            qos.name: {
                "priority": qos.priority,
                "preempts": sorted(set(qos.preempts)),
                "grace_seconds": qos.grace_seconds,
                "max_cpus_per_member": qos.max_cpus_per_member,
                "max_gpus_per_member": qos.max_gpus_per_member,
            }
            for qos in cluster.qos
        },
        "partition_qos": dict(_partition_qos(divide(cluster))),
        "members": {m.name: {"logins": cluster.logins(m), **limits(m)} for m in cluster.members},
        "groups": {member.group: limits(member) for member in cluster.member_groups},
    }


def _partition_qos(sharing: Sharing) -> Iterator[tuple[str, dict[str, int]]]:
    if cap := sharing.cap:
        yield UNRESERVED_QOS, {"billing": cap.gpus * sharing.billing_per_gpu + cap.cpus}
    if spare := sharing.spare:
        cpus = spare.cpus * spare.nodes
        yield SPARE_PARTITION, {"cpu": cpus, "mem": cpus * spare.memory_mb_per_cpu}
