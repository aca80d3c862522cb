"""Installs what people's work needs."""

from .cluster import Cluster


def install(cluster: Cluster) -> None:
    """Install `cluster.packages`, and on Google Cloud pip, venv and a compiler."""
