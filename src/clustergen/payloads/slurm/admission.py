"""Lets a new user run jobs, with no step by root."""

from . import accounts
from .cluster import Cluster


def set_up(cluster: Cluster) -> None:
    accounts.load()


def admit(uid: int | None) -> None:
    accounts.load()
