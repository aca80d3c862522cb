"""`kind: slurm` is a Slurm cluster, on Google Cloud, on the user's own hosts or in containers.

Some methods import their modules late, because `generate` does not need them.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from clustergen.catalog.cost import Bill, Saving
from clustergen.catalog.prices import Prices
from clustergen.components.context import Context
from clustergen.components.files import Reader
from clustergen.components.machine.spec import describe_with_provisioning
from clustergen.components.network.spec import Network
from clustergen.components.project.spec import ProjectConfig
from clustergen.components.storage.spec import Nfs
from clustergen.diagnostics import Diagnostic
from clustergen.kinds import Kind
from clustergen.kinds.slurm import cost, render, rules
from clustergen.kinds.slurm.spec import NodeGroup, SlurmCluster, build, short_hostname
from clustergen.text import counted, either

if TYPE_CHECKING:
    from clustergen.components.edits import EditNotes
    from clustergen.components.requirements import Requirements
    from clustergen.terraform.policy import ResourcePolicies

_IN_CONTAINERS = "With `runtime: compose` it runs on one host of your own, so Google bills nothing."


class Slurm(Kind[SlurmCluster]):
    name = "slurm"

    def build(self, data: Mapping[str, Any], common: ProjectConfig, read: Reader) -> SlurmCluster:
        return build(data, common)

    def check(self, spec: SlurmCluster, context: Context) -> Iterable[Diagnostic]:
        return rules.check(spec, context)

    def render(self, spec: SlurmCluster) -> dict[str, str]:
        return render.files(spec)

    def outline(self, spec: SlurmCluster) -> list[str]:
        return [f"{group.name}: {_describe_group(spec, group)}" for group in spec.nodes]

    def bill(self, spec: SlurmCluster, prices: Prices) -> Bill:
        if spec.in_containers:
            return Bill(prices.as_of, [], [], [_IN_CONTAINERS])
        return cost.bill(spec, prices)

    def savings(self, spec: SlurmCluster, context: Context, prices: Prices) -> list[Saving]:
        return cost.savings(spec, context, prices) if spec.on_google else []

    def requirements(self, spec: SlurmCluster) -> "Requirements":
        from clustergen.kinds.slurm import requirements

        return requirements.for_cluster(spec)

    def network(self, spec: SlurmCluster) -> Network:
        return spec.network

    def file_server(self, spec: SlurmCluster) -> Nfs | None:
        return spec.nfs if spec.on_google else None

    def manual_setup(self, spec: SlurmCluster) -> str | None:
        return None if spec.on_google else _setup_steps(spec)

    def resources(self) -> "ResourcePolicies":
        from clustergen.kinds.slurm.resources import RESOURCES

        return RESOURCES

    def edit_notes(self) -> "EditNotes":
        from clustergen.kinds.slurm.resources import EDIT_NOTES

        return EDIT_NOTES


def _describe_group(cluster: SlurmCluster, group: NodeGroup) -> str:
    if group.machine and cluster.in_containers:
        stand_ins = counted(group.max_nodes, "stand-in")
        return f"{stand_ins} for {describe_with_provisioning(group.machine)}"
    if group.machine:
        return f"0 to {group.max_nodes:,} of {describe_with_provisioning(group.machine)}"
    has = [counted(group.cpus, "CPU"), f"{group.memory_gb:g} GB"]
    if group.gpus:
        has.append(f"{group.gpus} {group.gpu.upper()}")
    return f"{either(map(short_hostname, group.hosts), 4, 'and')}, with {either(has, word='and')}"


def _setup_steps(cluster: SlurmCluster) -> str:
    if cluster.in_containers:
        return (
            "run `docker compose up -d` in the spec's folder, which starts the cluster or brings "
            "it up to date. `docker compose exec login bash` then opens a shell in it"
        )
    return "run `clustergen apply`, which checks and sets up the hosts over ssh"
