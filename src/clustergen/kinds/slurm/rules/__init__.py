"""These rules find what a Slurm spec can get wrong although the schema accepts it."""

from collections.abc import Iterator

from clustergen.components.context import Context
from clustergen.components.project import rules as project_rules
from clustergen.diagnostics import Diagnostic
from clustergen.kinds.slurm.rules import cloud, containers, hosts, members, names, queues, storage
from clustergen.kinds.slurm.spec import SlurmCluster


def check(cluster: SlurmCluster, context: Context) -> Iterator[Diagnostic]:
    yield from names.check(cluster)
    yield from queues.check(cluster, context)
    if not hosts.is_location_unknown(cluster, context):
        yield from _check_by_location(cluster, context)
    if cluster.on_google:
        yield from project_rules.check_jobs_account(cluster.common)


def _check_by_location(cluster: SlurmCluster, context: Context) -> Iterator[Diagnostic]:
    """Run the rules that differ between Google Cloud, the user's own hosts and containers."""
    if mixed := list(hosts.check_unmixed(cluster, context)):
        yield from mixed
        return
    if cluster.in_containers:
        yield from containers.check(cluster, context)
    else:
        yield from (cloud if cluster.on_google else hosts).check(cluster, context)
        yield from storage.check(cluster, context)
    yield from members.check(cluster, context)
    yield from members.check_caps(cluster, context)
