"""These rules check `storage`."""

from collections.abc import Iterator

from clustergen.components.context import Context
from clustergen.diagnostics import Diagnostic
from clustergen.kinds.slurm.spec import SlurmCluster


def check(cluster: SlurmCluster, context: Context) -> Iterator[Diagnostic]:
    yield from ()
