"""This module renders the cluster as a Compose project for one host."""

import hashlib
import json
import shlex
from collections.abc import Mapping
from typing import Any

import yaml

from clustergen import stamp
from clustergen.kinds.slurm.spec import NodeGroup, SlurmCluster
from clustergen.package_data import payload, payloads_in
from clustergen.spec import writer

FILE = "compose.yaml"
DOCKERFILE = "slurm/Dockerfile"

_BASE_IMAGE = "debian:13-slim"
_CPU_PERIOD = 100_000
_MOUNTS = {
    "munge": "/etc/munge",
    "config": "/etc/slurm",
    "accounting": "/var/lib/mysql",
    "database-socket": "/run/mysqld",
    "queue": "/var/lib/slurm/slurmctld",
    "home": "/home",
    "scratch": "/scratch",
    "datasets": "/datasets",
}
_OF_SLURM = ("munge", "config")
_DATA = ("home", "scratch", "datasets")
# Without NVIDIA's runtime these do nothing, whereas a reservation of devices would stop `up`.
_WITH_GPUS = {
    "runtime": "${CLUSTERGEN_RUNTIME:-}",
    "environment": {
        "NVIDIA_VISIBLE_DEVICES": "${CLUSTERGEN_GPUS:-all}",
        "NVIDIA_DRIVER_CAPABILITIES": "all",
    },
}
_IDLE = {
    "pull_policy": "never",
    "entrypoint": ["sleep", "infinity"],
    "init": True,
    "network_mode": "none",
    "restart": "unless-stopped",
}

Service = dict[str, Any]


def project_name(cluster: SlurmCluster) -> str:
    return f"slurm-{cluster.common.name}"


def server(cluster: SlurmCluster) -> NodeGroup | None:
    """Return the group of the spec's only host. The nodes of any other spec are stand-ins."""
    return cluster.nodes[0] if cluster.max_nodes == 1 and cluster.nodes[0].hosts else None


def settings(cluster: SlurmCluster) -> dict[str, str]:
    """Return the settings of slurm.conf that differ in containers."""
    return {
        "AccountingStorageHost": "slurmdbd",
        # All nodes share one container, and may claim hardware that it lacks.
        "SlurmdSpoolDir": "/var/lib/slurm/slurmd/%n",
        "SlurmdPidFile": "/run/slurmd-%n.pid",
        "SlurmdLogFile": "/var/log/slurm/slurmd-%n.log",
        "SlurmdParameters": "config_overrides",
        # Where the host gives that container no cgroup, its copy of slurm.conf does without.
        "TaskPlugin": "task/cgroup",
        "JobAcctGatherType": "jobacct_gather/linux",
        "DebugFlags": "NO_CONF_HASH",
        "MailProg": "/bin/true",
    }


def files(cluster: SlurmCluster, in_folder: Mapping[str, str]) -> dict[str, str]:
    """Return all rendered files, given those of slurm/ that every cluster has."""
    own = {DOCKERFILE: _dockerfile(cluster), "slurm/enter.sh": payload("slurm-enter.sh")}
    for name, text in payloads_in("slurm/containers").items():
        own[f"slurm/program/containers/{name}"] = text
    context = {**in_folder, **{name: stamp.seal_with_comment(text) for name, text in own.items()}}
    return {FILE: stamp.seal_with_comment(writer.document(_project(cluster, context))), **context}


def describe_edit(old: Mapping[str, str], new: Mapping[str, str]) -> str | None:
    """Say what happens when one set of rendered files follows another, if either has containers."""
    if FILE not in new:
        return "they run on until `docker compose down`" if FILE in old else None
    if FILE not in old:
        return "`docker compose up -d` starts them, with an empty queue"
    was, now = (yaml.safe_load(files[FILE])["services"]["nodes"] for files in (old, new))
    if was != now:
        return "at `docker compose up -d`, running jobs end, and batch jobs are requeued"
    return "it takes effect at `docker compose up -d`; the queue is kept, and running jobs go on"


def _dockerfile(cluster: SlurmCluster) -> str:
    install = (
        "RUN export DEBIAN_FRONTEND=noninteractive && apt-get update \\\n"
        f"    && apt-get install -y --no-install-recommends {shlex.join(cluster.packages)} \\\n"
        "    && rm -rf /var/lib/apt/lists/*\n"
    )
    text = payload("slurm.Dockerfile").replace("DEFAULT_IMAGE", _BASE_IMAGE)
    return text.replace("EXTRA_PACKAGES\n", install if cluster.packages else "")


def _project(cluster: SlurmCluster, context: Mapping[str, str]) -> dict[str, Any]:
    program = {n: t for n, t in context.items() if n == DOCKERFILE or "/program/" in n}
    common, own = _image(cluster, "common", program), _image(cluster, "slurmctld", context)
    services = {
        "database": _service("database", common, "accounting", "database-socket")
        | {"build": _build("common"), "network_mode": "none"},
        "slurmdbd": _service("slurmdbd", common, *_OF_SLURM, "database-socket")
        | _after(database="started"),
        "nodes": _service("nodes", common, *_OF_SLURM, *_DATA) | _nodes(cluster),
        # slurmctld must find the nodes' address when it starts.
        "slurmctld": _service("slurmctld", own, *_OF_SLURM, "queue", *_DATA)
        | {"build": _build("slurmctld")}
        | _after(slurmdbd="started", nodes="healthy"),
        "login": _service("login", common, *_OF_SLURM, *_DATA)
        | _login(cluster)
        | _after(slurmctld="started"),
        # `up` returns once the last service has started, so this idle one makes it wait.
        "ready": _IDLE | {"image": common} | _after(slurmctld="healthy", login="healthy"),
    }
    volumes: dict[str, Service] = {name: {} for name in _MOUNTS}
    return {"name": project_name(cluster), "services": services, "volumes": volumes}


def _image(cluster: SlurmCluster, stage: str, content: Mapping[str, str]) -> str:
    """Tag an image by its content, since a plain `up` builds only an image that is missing."""
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    return f"{project_name(cluster)}-{stage}:{digest[:12]}"


def _build(stage: str) -> Service:
    base = f"${{CLUSTERGEN_BASE_IMAGE:-{_BASE_IMAGE}}}"
    return {"context": "slurm", "target": stage, "args": {"BASE_IMAGE": base}}


def _service(role: str, image: str, *volumes: str) -> Service:
    return {
        "image": image,
        "pull_policy": "never",
        "command": [role],
        "hostname": role,
        "init": True,
        "restart": "unless-stopped",
        "stop_grace_period": "40s",
        "security_opt": ["no-new-privileges:true"],
        "tmpfs": ["/run:mode=755"],
        "volumes": [f"{name}:{_MOUNTS[name]}" for name in volumes],
        "healthcheck": {
            "test": ["CMD", "test", "-e", "/run/ready"],
            "interval": "3s",
            "start_period": "10m",
        },
        "logging": {"driver": "local"},  # Docker's default log is never rotated.
    }


def _after(**states: str) -> Service:
    return {"depends_on": {name: {"condition": f"service_{states[name]}"} for name in states}}


def _nodes(cluster: SlurmCluster) -> Service:
    keys: Service = {"shm_size": "8g"}  # PyTorch's loaders need more than Docker's 64 MB.
    if any(group.gpus for group in cluster.nodes):
        keys |= _WITH_GPUS
    if own := server(cluster):
        hardware = (own.cpus, own.threads_per_core, own.memory_mb, own.gpus, own.gpu)
        keys |= {
            "command": ["server", *(str(one).replace("$", "$$") for one in hardware)],
            "shm_size": f"{own.memory_mb // 2}m",
            # The runtime's own grant of the GPUs is lost whenever the host's systemd reloads. One
            # of the driver's numbers varies, and the container has no other device files.
            "device_cgroup_rules": ["c *:* rw"],
            # With these, slurmd may make cgroups within the container's own.
            "cap_add": ["SYS_ADMIN"],
            "security_opt": ["no-new-privileges:true", "apparmor:unconfined"],
        }
    return keys


def _login(cluster: SlurmCluster) -> Service:
    limits = cluster.login_limits
    keys = {
        "working_dir": "/scratch",
        # Docker would refuse a `cpus` above the host's.
        "cpu_period": _CPU_PERIOD,
        "cpu_quota": round(limits.cpus * _CPU_PERIOD),
        "mem_limit": f"{round(limits.memory_gb * 1024)}m",
    }
    return keys if limits.hide_gpus else keys | _WITH_GPUS
