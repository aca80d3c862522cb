"""`clustergen status` shows what is running. Each kind of spec has a module here."""

from argparse import ArgumentParser, Namespace

from clustergen.cli import cluster, flags
from clustergen.cli.report import Report, Result
from clustergen.kinds.gke.spec import Cluster
from clustergen.kinds.slurm.spec import SlurmCluster
from clustergen.kinds.vms.spec import Sweep
from clustergen.workloads.connection import ClusterTarget


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_kubeconfig(parser)


def run(args: Namespace, report: Report) -> Result:
    if target := cluster.remembered(args, report):
        return _of_gke(target, args, report)
    workspace, validated = cluster.read_spec(args, report, object)
    # Each kind's module is imported only when it is needed.
    if isinstance(validated.spec, Sweep):
        from clustergen.cli.commands.status import vms

        return vms.read_status(workspace, validated.narrow(Sweep), report)
    if isinstance(validated.spec, SlurmCluster):
        from clustergen.cli.commands.status import slurm

        return slurm.read_status(workspace, validated.narrow(SlurmCluster), report)
    target = cluster.target_in(workspace, validated.narrow(Cluster), args, report)
    return _of_gke(target, args, report)


def _of_gke(target: ClusterTarget, args: Namespace, report: Report) -> Result:
    from clustergen.cli.commands.status import gke
    from clustergen.workloads.status import read_status

    return gke.GkeStatus(read_status(target.connect()), cluster.command(args, report, "why"))
