"""These rules check a cluster on the user's own hosts, and that it has no VMs among them."""

from collections.abc import Iterator

from clustergen.components.context import Context
from clustergen.components.machine.rules import gke_only
from clustergen.diagnostics import Code, Diagnostic
from clustergen.kinds.slurm.spec import NodeGroup, SlurmCluster
from clustergen.spec.schema.faults import MISSING_KEY, OUT_OF_RANGE

MIXED = Code(
    "slurm-mixed",
    "error",
    "The spec has both your own hosts and machines on Google Cloud.",
    "They would need one network, one file server and the same users, which clustergen cannot "
    "give them. Write a spec for each, in a folder of its own.",
)

_GOOGLE_KEYS = "credentials output labels service_account state budget network nfs idle_minutes"
_VM_KEYS = "min_nodes max_nodes provisioning reservation reservation_bound zones disk local_ssds"


def is_location_unknown(cluster: SlurmCluster, context: Context) -> bool:
    """Return whether an invalid key hides whether the nodes are VMs or the user's own hosts."""
    unclear = (context.is_invalid(g.path, "hosts") and not g.hosts for g in cluster.nodes)
    return not cluster.nodes or context.is_invalid(("controller",), "host") or any(unclear)


def check_unmixed(cluster: SlurmCluster, context: Context) -> Iterator[Diagnostic]:
    controller = cluster.given.get("controller", {})
    head = "the controller" if controller else cluster.nodes[0].name or "the first group"
    sections = [(("controller",), controller, "host")]
    for path, section, key in (*sections, *((g.path, g.given, "hosts") for g in cluster.nodes)):
        if key in section and "machine_type" in section:
            message = f"`machine_type` is for a VM on Google Cloud, and `{key}` for your own hosts"
            unwanted = key if cluster.on_google else "machine_type"
            yield MIXED.at((*path, unwanted), message, f"remove `{unwanted}`", on_key=True)
            return
    if cluster.in_containers:  # One host runs them all, whatever they describe.
        return
    if not cluster.on_google and "machine_type" in cluster.given.get("login", {}):
        message = "`machine_type` is for a login VM; on your own hosts, people log in to those"
        yield MIXED.at(("login", "machine_type"), message, "remove `machine_type`", on_key=True)
    for group in cluster.nodes:
        if group.hosts and cluster.on_google:
            message = f"these are your own hosts, but {head} is on Google Cloud"
            hint = "give them a spec of their own, with `host` under `controller`"
            yield MIXED.at((*group.path, "hosts"), message, hint, on_key=True)
        elif not group.hosts and not cluster.on_google:
            message = f"with no `hosts` these are VMs on Google Cloud, but {head} is your own host"
            yield MIXED.at(
                (*group.path, "hosts"), message, "list their `hosts`, or remove this item"
            )


def check(cluster: SlurmCluster, context: Context) -> Iterator[Diagnostic]:
    if cluster.max_nodes > 1 and "host" not in cluster.given.get("controller", {}):
        hint = f"add `controller: {{host: {cluster.controller_address or 'NAME'}}}`"
        yield MISSING_KEY.at(("controller",), "one of several hosts must be the controller", hint)
    for key in (key for key in _GOOGLE_KEYS.split() if key in cluster.given):
        message = f"`{key}` is for Google Cloud, and does nothing on your own hosts"
        yield gke_only.NO_EFFECT.at((key,), message, f"remove `{key}`", on_key=True)
    for group in cluster.nodes:
        yield from check_group(group, context)


def check_group(group: NodeGroup, context: Context) -> Iterator[Diagnostic]:
    yield from gke_only.check_gpu(group.path, group.given)
    for key in (key for key in (*_VM_KEYS.split(), "secure_boot") if key in group.given):
        message = f"`{key}` is for VMs, and does nothing on your own hosts"
        yield gke_only.NO_EFFECT.at((*group.path, key), message, f"remove `{key}`", on_key=True)
    for key, source in (("cpus", "nproc"), ("memory_gb", "free -g")):
        if key not in group.given and not context.is_invalid(group.path, key):
            message = f"`{key}` is missing, and Slurm needs to know it for each host"
            yield MISSING_KEY.at(
                (*group.path, key),
                message,
                f"add it, with the value that `{source}` shows on the host",
            )
    if "cpus" in group.given and group.cpus % (threads := group.threads_per_core):
        message = f"{group.cpus} CPUs do not divide into cores of {threads} threads"
        yield OUT_OF_RANGE.at((*group.path, "threads_per_core"), message, "use 1")
    if group.memory_gb < 1:
        message = f"{group.memory_gb:g} GB leaves almost no memory for jobs"
        yield OUT_OF_RANGE.at((*group.path, "memory_gb"), message, "use at least 1")
