"""The rendered files, which lie in the folder above this program."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from .conf import expand

FOLDER = Path(__file__).resolve().parent.parent


class Group(NamedTuple):
    """Nodes that are alike."""

    nodes: str  # in Slurm's notation
    cpus: int
    memory_mb: int
    gpu: str = ""
    gpus: int = 0
    threads: int = 1  # of each core
    template: str = ""
    zones: tuple[str, ...] = ()
    needs_driver: bool = False


class Node(NamedTuple):
    name: str
    group: Group


class Login(NamedTuple):
    """Each person may use this much outside jobs."""

    cpus: float
    memory_gb: float
    hide_gpus: bool


class Cluster(NamedTuple):
    name: str
    controller: str
    address: str  # the controller's
    groups: list[Group]
    google: dict[str, Any]  # empty on one's own hosts
    packages: list[str]
    login: Login
    is_one_host: bool

    def node_named(self, name: str) -> Node | None:
        found = (Node(own, group) for group in self.groups for own in expand(group.nodes))
        return next((node for node in found if node.name.lower() == name.lower()), None)


def rendered(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")


def load() -> Cluster:
    given = json.loads(rendered("cluster.json"))
    groups = [Group(**group) for group in given["groups"].values()]
    name, controller, address = (given[key] for key in ("name", "controller", "address"))
    rest = given["packages"], Login(**given["login"]), given["is_one_host"]
    return Cluster(name, controller, address, groups, given["google"], *rest)
