"""This module renders the cluster as a Compose project for one host."""

from collections.abc import Mapping

from clustergen.kinds.slurm.spec import SlurmCluster


def settings(cluster: SlurmCluster) -> dict[str, str]:
    """Return the settings of slurm.conf that differ in containers."""
    return {}


def files(cluster: SlurmCluster, in_folder: Mapping[str, str]) -> dict[str, str]:
    """Return all rendered files, given those of slurm/ that every cluster has."""
    return dict(in_folder)
