"""Limits what people use outside jobs."""

from .cluster import Cluster


def limit(cluster: Cluster) -> None:
    """Apply `cluster.login` on this host. The login VM calls this each minute."""
