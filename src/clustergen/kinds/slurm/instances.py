"""These functions find a Slurm cluster's VMs on Google Cloud, for `doctor` and `status`."""

from typing import NamedTuple

from clustergen.components.machine import readback
from clustergen.components.machine.spec import Machine
from clustergen.components.requirements import ProjectReader
from clustergen.kinds.slurm import cost
from clustergen.kinds.slurm.render.machines import NODE_LABEL
from clustergen.kinds.slurm.spec import SlurmCluster


class NodeInstance(NamedTuple):
    name: str
    group: str
    status: str
    machine: Machine  # The spec may have changed since this machine was created.


class AlwaysOn(NamedTuple):
    key: str  # Terraform's address ends in this.
    title: str
    name: str
    machine: Machine


def always_on(cluster: SlurmCluster) -> list[AlwaysOn]:
    return [
        AlwaysOn("controller", cost.CONTROLLER, cluster.controller_name, cluster.controller),
        AlwaysOn("login", cost.LOGIN, cluster.login_name, cluster.login_machine),
    ]


def path(cluster: SlurmCluster, name: str) -> str:
    """Return the API's path of the controller or of the login VM."""
    common = cluster.common
    return f"projects/{common.project}/zones/{common.zone}/instances/{name}"


def nodes(cluster: SlurmCluster, reader: ProjectReader) -> list[NodeInstance]:
    disks = {group.name: machine.disk.type for group, machine in cluster.rented}
    found = []
    for _, vm in reader.aggregated_list(
        "instances", filter=f"labels.{NODE_LABEL}={cluster.common.name}"
    ):
        group = vm["name"].removeprefix(cluster.node_prefix).rpartition("-")[0]
        found.append(
            NodeInstance(vm["name"], group, vm["status"], readback.from_api(vm, disks.get(group)))
        )
    return found
