"""These functions estimate the file server's price and its speed. The server is always on."""

from collections.abc import Iterator

from clustergen.catalog import speeds
from clustergen.catalog.cost import BillItem, Price, Speed, Throughput
from clustergen.catalog.prices import Prices
from clustergen.components.machine import cost as machine_cost
from clustergen.components.storage.quotas import Quotas
from clustergen.components.storage.spec import BOOT_DISK_GB, Nfs, custom_iops


def items(nfs: Nfs, region: str, prices: Prices) -> Iterator[BillItem]:
    if nfs.is_filestore:
        price = filestore_price(nfs.tier, nfs.size_gb, region, prices)
        yield BillItem("file server", f"{nfs.size_gb:,} GB {nfs.tier} Filestore", price, price)
    else:
        machine = machine_cost.shape_price(nfs.shape, region, prices)
        yield BillItem("file server", nfs.machine_type, machine, machine, machine)
        disks = machine_cost.disk_price(nfs.disk_type, nfs.size_gb, region, prices)
        disks += machine_cost.disk_price(nfs.boot_disk_type, BOOT_DISK_GB, region, prices)
        detail = f"{nfs.size_gb:,} GB {nfs.disk_type} and boot"
        yield BillItem("file server disks", detail, disks, disks)
    if nfs.snapshot_days:
        stored = snapshots_price(nfs.type, nfs.size_gb, region, prices).with_caveat(
            "snapshots are counted as one full disk: less while it is empty, more if files change"
        )
        yield BillItem("daily snapshots", f"kept {nfs.snapshot_days} days", stored, stored)


def scratch_item(quotas: Quotas, nfs: Nfs, region: str, prices: Prices) -> BillItem:
    size_gb = quotas.scratch_size_gb
    price = machine_cost.disk_price(nfs.disk_type, size_gb, region, prices)
    return BillItem("scratch disk", f"{size_gb:,} GB {nfs.disk_type}", price, price)


def filestore_price(tier: str, size_gb: int, region: str, prices: Prices) -> Price:
    if iops := custom_iops(tier, size_gb):
        return (
            prices.price("filestore/zonal-instance", region)
            + prices.price("filestore/zonal-custom-gb", region) * size_gb
            + prices.price("filestore/zonal-iops", region) * iops
        ).hourly
    return (prices.price(f"filestore/{tier}", region) * size_gb).hourly


def snapshots_price(kind: str, gb: float, region: str, prices: Prices) -> Price:
    item = "filestore/backup" if kind == "filestore" else "disk/snapshot"
    return (prices.price(item, region) * gb).hourly


def throughput(nfs: Nfs, nodes: int = 1) -> Throughput:
    """Return the server's speed, which is the least that its disk, machine and network allow."""
    if nfs.is_filestore:
        read, write = speeds.filestore(nfs.tier, nfs.size_gb, custom_iops(nfs.tier, nfs.size_gb))
        return Throughput(Speed(read, "filestore"), Speed(write, "filestore"), nodes)
    machine, egress = speeds.machine(nfs.shape, nfs.disk_type), speeds.egress(nfs.shape)
    disk = speeds.disk(nfs.disk_type, nfs.size_gb)
    ceiling = machine or speeds.disk_ceiling(nfs.disk_type)

    def least(way: int, overhead: float) -> Speed:
        # In a tie the machine is named, since a larger disk would then change nothing.
        limits = [Speed(ceiling[way], "machine" if machine else "disk"), Speed(disk, "disk")]
        if egress:
            limits.append(Speed(egress / overhead, "network"))
        return min(limits, key=lambda speed: speed.mb_per_s)

    unknown = tuple(name for name, cap in (("machine", machine), ("network", egress)) if not cap)
    return Throughput(least(0, 1), least(1, speeds.WRITE_OVERHEAD), nodes, unknown)
