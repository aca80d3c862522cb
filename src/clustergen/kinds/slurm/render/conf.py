"""This module renders Slurm's own configuration files, for Slurm 21.08 and later."""

import re
from collections.abc import Iterable, Iterator, Sequence

from clustergen import stamp
from clustergen.kinds.slurm.render import compose, job_submit
from clustergen.kinds.slurm.sharing import (
    NO_GPU_FEATURE,
    SPARE_PARTITION,
    UNRESERVED_QOS,
    Sharing,
    Spare,
    divide,
)
from clustergen.kinds.slurm.spec import NodeGroup, Partition, SlurmCluster, short_hostname

_ALWAYS = """\
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmdLogFile=/var/log/slurm/slurmd.log
SrunPortRange=60001-63000
ReturnToService=2
MpiDefault=none
LaunchParameters=use_interactive_step

# A job can use only the CPUs, memory and GPUs that it was given.
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup,task/affinity
JobAcctGatherType=jobacct_gather/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
GresTypes=gpu
EnforcePartLimits=ALL
JobSubmitPlugins=lua

# A preempted job starts again, and adds to its output.
EpilogSlurmctld=/etc/slurm/epilog.sh
TaskEpilog=/etc/slurm/task_epilog.py
PreemptType=preempt/qos
PreemptMode=REQUEUE
JobRequeue=1
JobFileAppend=1
PriorityType=priority/multifactor
PriorityFlags=MAX_TRES
PriorityWeightQOS=1000000
PriorityWeightFairshare=10000
PriorityWeightAge=1000

AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageTRES=gres/gpu
AccountingStorageEnforce=associations,limits,qos"""

_POWER_SAVING = """\
ResumeProgram=/usr/local/sbin/clustergen-resume
SuspendProgram=/usr/local/sbin/clustergen-suspend
ResumeFailProgram=/usr/local/sbin/clustergen-fail
# A boot installs packages, and perhaps a driver. A VM must be gone before its name is used again.
ResumeTimeout=1200
SuspendTimeout=300
# Nodes must not relay messages, since a node's address changes with each new VM.
TreeWidth=65533"""

_TWO_QUEUES = """\

# Jobs without a GPU are tried first, but their priority is too low to make others wait for them.
PriorityWeightPartition=100000000
SchedulerParameters=bf_min_prio_reserve=50000000"""

_CGROUP = "ConstrainCores=yes\nConstrainRAMSpace=yes\nConstrainDevices=yes"

_DATABASE = """\
# The controller adds the password, which it makes itself.
DbdHost=localhost
SlurmUser=slurm
Parameters=PreserveCaseUser
LogFile=/var/log/slurm/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageLoc=slurm_acct_db
StorageUser=slurm"""


# A user's value is added to clustergen's for these settings, and replaces it for the others.
_LISTS = (
    "launchparameters",
    "slurmctldparameters",
    "slurmdparameters",
    "debugflags",
    "priorityflags",
    "grestypes",
    "schedulerparameters",
    "accountingstoragetres",
    "accountingstorageenforce",
    "jobsubmitplugins",
)
_HIGHEST_TIER = 65533


def files(cluster: SlurmCluster) -> dict[str, str]:
    sharing = divide(cluster)
    return {
        "slurm.conf": _sealed(_slurm(sharing)),
        "gres.conf": _sealed(_gres(cluster, group) for group in cluster.nodes if group.gpus),
        "cgroup.conf": _sealed([_CGROUP]),
        "slurmdbd.conf": _sealed([_DATABASE]),
        "job_submit.lua": job_submit.script(sharing),
    }


def _sealed(lines: Iterable[str]) -> str:
    return stamp.seal("\n".join([f"# {stamp.NOTICE}", *lines, ""]))


def _slurm(sharing: Sharing) -> Iterator[str]:
    cluster = sharing.cluster
    text = "\n".join([*_settings(cluster), *([_TWO_QUEUES] if sharing.spare else [])])
    for key, value in (compose.settings(cluster) if cluster.in_containers else {}).items():
        text = _with_setting(text, key, value, is_added=key == "SchedulerParameters")
    for key, value in cluster.slurm_conf.items():
        text = _with_setting(text, key, value, is_added=key.lower() in _LISTS)
    yield f"{text}\n"
    for group in cluster.nodes:
        yield from _nodes(cluster, group)
    yield from (_partition(sharing, partition) for partition in cluster.partitions)
    if sharing.spare:
        yield _spare_partition(cluster, sharing.spare)


def _settings(cluster: SlurmCluster) -> Iterator[str]:
    name, address = cluster.controller_name, cluster.controller_address
    yield f"ClusterName={cluster.common.name}"
    yield f"SlurmctldHost={name}" if address == name else f"SlurmctldHost={name}({address})"
    yield f"{_ALWAYS}\nAccountingStorageHost={address}\n"
    yield f"KillWait={cluster.kill_wait}"
    yield f"MaxArraySize={cluster.max_array_size}\nMaxJobCount={5 * cluster.max_jobs_per_member}\n"
    parameters = "SlurmctldParameters=enable_configless,preempt_send_user_signal"
    if cluster.on_google:
        yield f"{parameters},idle_on_node_suspend\n{_POWER_SAVING}"
        yield f"SuspendTime={cluster.idle_minutes * 60}"
    else:
        yield parameters


def _with_setting(text: str, key: str, value: str, is_added: bool = False) -> str:
    old = re.search(rf"(?im)^({re.escape(key)})=(.*)", text)
    if old and is_added:
        value = ",".join(filter(None, dict.fromkeys([*old[2].split(","), *value.split(",")])))
    value = value if re.fullmatch(r"\S+", value) else f'"{value}"'
    if old:
        return f"{text[: old.start(2)]}{value}{text[old.end(2) :]}"
    return f"{text}\n{key}={value}"


def _nodes(cluster: SlurmCluster, group: NodeGroup) -> Iterator[str]:
    gres = f" Gres=gpu:{group.gpu}:{group.gpus}" if group.gpus else ""
    features = group.name if group.gpus else f"{group.name},{NO_GPU_FEATURE}"
    has = f"CPUs={group.cpus}"
    # Without these settings, Slurm 23.11.4 uses only one thread of each core.
    if (threads := group.threads_per_core) > 1:
        has += f" Sockets=1 CoresPerSocket={group.cpus // threads} ThreadsPerCore={threads}"
    has += f" RealMemory={group.memory_mb}{gres} Features={features} Weight={group.weight}"
    if group.machine:
        state = " State=CLOUD" if cluster.on_google else ""
        yield f"NodeName={cluster.hostlist(group)} {has}{state}"
    for host in group.hosts:
        address = f" NodeAddr={host}" if host != short_hostname(host) else ""
        yield f"NodeName={short_hostname(host)} {has}{address}"


def _gres(cluster: SlurmCluster, group: NodeGroup) -> str:
    numbers = f"[0-{group.gpus - 1}]" if group.gpus > 1 else "0"
    return f"NodeName={cluster.hostlist(group)} Name=gpu Type={group.gpu} File=/dev/nvidia{numbers}"


def _partition(sharing: Sharing, partition: Partition) -> str:
    cluster, cap = sharing.cluster, sharing.cap
    groups = cluster.groups_in(partition)
    return _line(
        PartitionName=partition.name,
        Nodes=",".join(cluster.hostlist(g, sharing.node_numbers(partition, g)) for g in groups),
        Default="YES" if partition.default else "NO",
        MaxTime=_duration(partition.max_minutes),
        # Without this, a job that names no memory would take all of its node's.
        DefMemPerCPU=min((group.memory_mb // group.cpus or 1 for group in groups), default=1),
        AllowQos=",".join(dict.fromkeys(partition.qos)),
        PriorityTier=partition.priority and partition.priority + 1,
        QOS=cap and partition.name in cap.partitions and UNRESERVED_QOS,
        TRESBillingWeights=_billing(groups, sharing.billing_per_gpu) if groups else None,
    )


def _billing(groups: Sequence[NodeGroup], per_gpu: int) -> str:
    """Weigh a job by the largest of its GPUs, CPUs and memory.

    Where each node has GPUs, a GPU's worth of CPUs or of memory counts as that GPU.
    """
    if all(group.gpus for group in groups):
        cpus = max(group.cpus / group.gpus for group in groups) / per_gpu
        memory_mb = max(group.memory_mb / group.gpus for group in groups) / per_gpu
    else:
        cpus, memory_mb = 1, max(group.memory_mb / group.cpus for group in groups)
    return f"CPU={1 / cpus:.4f},Mem={1024 / memory_mb:.4f}G,GRES/gpu={per_gpu}"


def _spare_partition(cluster: SlurmCluster, spare: Spare) -> str:
    # job_submit.lua gives each job the time limit of the partition that it names.
    limits = [partition.max_minutes for partition in cluster.partitions]
    return _line(
        PartitionName=SPARE_PARTITION,
        Nodes=",".join(cluster.hostlist(g, [0] if g.machine else ()) for g in spare.groups),
        MaxTime=_duration(max(filter(None, limits)) if all(limits) else None),
        DefMemPerCPU=spare.memory_mb_per_cpu,
        # The QoS knows nothing of nodes or cores. Where it is enough this is left out, since Slurm
        # 24.11 can count other partitions' CPUs against it.
        MaxCPUsPerNode=(spare.nodes > 1 or spare.groups[0].threads_per_core > 1) and spare.cpus,
        QOS=SPARE_PARTITION,
        PriorityTier=_HIGHEST_TIER,
        PriorityJobFactor="0",
    )


def _line(**settings: object) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items() if value)


def _duration(minutes: int | None) -> str:
    if minutes is None:
        return "UNLIMITED"
    days, rest = divmod(minutes, 24 * 60)
    time = f"{rest // 60:02}:{rest % 60:02}:00"
    return f"{days}-{time}" if days else time
