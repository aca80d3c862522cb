"""These functions price a Slurm cluster, with no node on and with all of them on."""

from collections.abc import Iterator
from dataclasses import replace

from clustergen.catalog.cost import FREE, Bill, BillItem, Saving
from clustergen.catalog.prices import Prices
from clustergen.components.context import Context
from clustergen.components.machine import cost as machine_cost
from clustergen.components.machine.spec import describe_with_provisioning
from clustergen.components.network import cost as network_cost
from clustergen.components.project import cost as project_cost
from clustergen.components.storage import cost as nfs_cost
from clustergen.components.storage import quotas
from clustergen.kinds.slurm import spec
from clustergen.kinds.slurm.rules import cloud
from clustergen.kinds.slurm.spec import SlurmCluster

CONTROLLER, CONTROLLER_DISK = "the controller", "the controller's disk"
LOGIN, LOGIN_DISK = "the login VM", "the login VM's disk"


def bill(cluster: SlurmCluster, prices: Prices) -> Bill:
    if not cluster.on_google:
        return Bill(prices.as_of, [], [], ["It runs on your own hosts, so Google bills nothing."])
    region = cluster.common.region
    items = [*_nodes(cluster, prices), *_always_on(cluster, prices), *_network(cluster, prices)]
    items += nfs_cost.items(cluster.nfs, region, prices)
    if wanted := quotas.build(cluster.given, cluster.nfs):
        items.append(nfs_cost.scratch_item(wanted, cluster.nfs, region, prices))
    usage = network_cost.usage(cluster.network, True, region, prices)
    usage += project_cost.usage(cluster.common, prices)
    speed = nfs_cost.throughput(cluster.nfs, cluster.max_nodes)
    return Bill(prices.as_of, items, usage, list(_notes(cluster)), speed)


def _nodes(cluster: SlurmCluster, prices: Prices) -> Iterator[BillItem]:
    region = cluster.common.region
    for group, machine in cluster.rented:
        each, most = machine_cost.machine_price(machine, region, prices), group.max_nodes
        yield BillItem(
            group.name, f"0-{most} {describe_with_provisioning(machine)}", FREE, each * most, each
        )
        disks = machine_cost.disks_price(machine, region, prices) * most
        yield BillItem(
            f"{group.name} disks", f"{machine.disk.size_gb:,} GB {machine.disk.type}", FREE, disks
        )


def _always_on(cluster: SlurmCluster, prices: Prices) -> Iterator[BillItem]:
    region = cluster.common.region
    for machine, name, disk_name in (
        (cluster.controller, CONTROLLER, CONTROLLER_DISK),
        (cluster.login_machine, LOGIN, LOGIN_DISK),
    ):
        price = machine_cost.machine_price(machine, region, prices)
        yield BillItem(name, machine.shape.machine_type, price, price, price)
        disk = machine_cost.disks_price(machine, region, prices)
        yield BillItem(disk_name, f"{machine.disk.size_gb} GB {machine.disk.type}", disk, disk)


def _network(cluster: SlurmCluster, prices: Prices) -> Iterator[BillItem]:
    region, network = cluster.common.region, cluster.network
    if not network.has_nat_already:
        always = 2 if cluster.nfs.is_filestore else 3
        private = cluster.max_nodes if network.private_nodes else 0
        yield network_cost.nat(always, always + private, region, prices)
    if not network.private_nodes:
        each = (
            prices.price("address/external", region, machine.interruptible) * group.max_nodes
            for group, machine in cluster.rented
        )
        yield BillItem("external addresses", "one for each node", FREE, sum(each, FREE))


def _notes(cluster: SlurmCluster) -> Iterator[str]:
    yield (
        "A node is billed from its boot, some minutes before its first job, until "
        f"{cluster.idle_minutes:,} idle minutes (`idle_minutes`) after its last."
    )
    if any(machine.reservation for _, machine in cluster.rented):
        yield "A reservation is billed in full even when no node uses it."
    yield from network_cost.notes(cluster.network, True)


def savings(cluster: SlurmCluster, context: Context, prices: Prices) -> list[Saving]:
    """Suggest spot VMs for each group where they are cheaper and pass the rules."""
    found, region = [], cluster.common.region
    for group, machine in cluster.rented:
        cheap = replace(machine, provisioning="spot")
        now, then = (machine_cost.machine_price(one, region, prices) for one in (machine, cheap))
        if machine.provisioning != "on-demand" or not now.usd or not then.usd:
            continue
        alone = {**cluster.given, "nodes": [{**group.given, "provisioning": "spot"}]}
        faults = cloud.check_nodes(spec.build(alone, cluster.common), context)
        if then.usd < now.usd * 0.9 and not any(map(context.stops_at, faults)):
            saved = (now * group.max_nodes).monthly.usd or 0
            how = f"`provisioning: spot` for {group.name}, if jobs can resume from a checkpoint"
            found.append(Saving("spot", group.name, 0, saved * (1 - then.usd / now.usd), True, how))
    return sorted(found, key=lambda saving: -saving.max_monthly)
