"""This module renders a VM as the file server, with its data on a separate disk."""

import shlex

from clustergen.components.names import derived
from clustergen.components.network.render import IAP_RANGE, Vpc
from clustergen.components.network.spec import Network
from clustergen.components.project.spec import ProjectConfig
from clustergen.components.storage.quotas import Quotas
from clustergen.components.storage.render import (
    QUOTAS_KEY,
    SCRATCH_KEY,
    FileServer,
    keep_data,
    share_outputs,
)
from clustergen.components.storage.spec import BOOT_DISK_GB, Nfs
from clustergen.package_data import payload
from clustergen.terraform.tfjson import Body, Resource, after

DEVICE, SCRATCH_DEVICE = "nfs-data", "nfs-scratch"

_QUOTA_PORTS = ["111", "875"]  # The `quota` command asks rpcbind for rpc.rquotad, and then asks it.


def file_server(
    nfs: Nfs,
    common: ProjectConfig,
    network: Network,
    vpc: Vpc,
    client_tag: str,
    apis: dict[str, Resource],
    quotas: Quotas | None = None,
) -> FileServer:
    compute_api = apis["compute"]
    address = Resource(
        "google_compute_address",
        "nfs",
        {
            "name": derived(nfs.name, "ip"),
            "region": common.region,
            "address_type": "INTERNAL",
            "subnetwork": vpc.subnetwork,
            "address": nfs.address,
            "labels": common.billing_labels,
            "depends_on": after(compute_api),
        },
    )
    disk = _data_disk(nfs, common, compute_api)
    server = _instance(nfs, common, network, vpc, address, disk)
    firewalls = _firewalls(nfs, network, vpc, client_tag, compute_api)
    snapshots = _snapshots(nfs, common, disk, compute_api) if nfs.snapshot_days else []
    outputs = share_outputs(nfs, server.ref("name"), address.ref("address"))
    outputs["nfs_disk"] = {"description": "The disk that holds the data", "value": disk.ref("name")}
    resources = (address, disk, *snapshots, server, *firewalls)
    if quotas:
        scratch = _scratch_disk(quotas, nfs, common, compute_api)
        resources += (scratch,)
        attached = {"source": scratch.ref("self_link"), "device_name": SCRATCH_DEVICE}
        server.body["attached_disk"].append(attached)
        server.body["metadata"] |= {
            "startup-script": startup_script(nfs, network, with_quotas=True),
            QUOTAS_KEY: f"home={quotas.home_gb} scratch={quotas.scratch_gb}",
            SCRATCH_KEY: quotas.scratch_disk,
        }
        from_nodes = firewalls[0].body
        from_nodes["allow"] = [
            {"protocol": "tcp", "ports": [*_QUOTA_PORTS, "2049"]},
            {"protocol": "udp", "ports": _QUOTA_PORTS},
        ]
    # The address comes before the nodes, or one of them could take it.
    return FileServer(address.ref("address"), resources, (address,), outputs)


def startup_script(nfs: Nfs, network: Network, with_quotas: bool = False) -> str:
    settings = {
        "DISK": f"/dev/disk/by-id/google-{DEVICE}",
        "DIR": nfs.path,
        "CLIENTS": network.nodes_cidr,
    }
    shebang, body = payload("nfs-startup.sh").split("\n", 1)
    if with_quotas:
        settings |= {"SCRATCH_DISK": f"/dev/disk/by-id/google-{SCRATCH_DEVICE}"}
        settings |= {"QUOTAS": QUOTAS_KEY}
        steps, _, start = body.rpartition("\n\n")  # The last paragraph calls `main`.
        body = f"{steps}\n\n{payload('nfs-quotas.sh')}\n{start}"
    lines = [f"{name}={shlex.quote(value)}" for name, value in settings.items()]
    return "\n".join([shebang, *lines, body])


def _data_disk(nfs: Nfs, common: ProjectConfig, compute_api: Resource) -> Resource:
    return Resource(
        "google_compute_disk",
        "nfs_data",
        {
            "name": nfs.disk_name,
            "zone": common.zone,
            "type": nfs.disk_type,
            "size": nfs.size_gb,
            "labels": common.billing_labels,
            "snapshot": nfs.from_snapshot or None,
            **keep_data(ignore_changes=["snapshot"]),  # A change would replace the disk.
            "depends_on": after(compute_api),
        },
    )


def _scratch_disk(
    quotas: Quotas, nfs: Nfs, common: ProjectConfig, compute_api: Resource
) -> Resource:
    body = {
        "name": quotas.scratch_disk,
        "zone": common.zone,
        "type": nfs.disk_type,
        "size": quotas.scratch_size_gb,
        "labels": common.billing_labels | {SCRATCH_KEY: "true"},
        **keep_data(),
        "depends_on": after(compute_api),
    }
    return Resource("google_compute_disk", "nfs_scratch", body)


def _snapshots(
    nfs: Nfs, common: ProjectConfig, disk: Resource, compute_api: Resource
) -> list[Resource]:
    schedule = Resource(
        "google_compute_resource_policy",
        "nfs_snapshots",
        {
            "name": derived(nfs.name, "daily"),
            "region": common.region,
            "snapshot_schedule_policy": {
                "schedule": {"daily_schedule": {"days_in_cycle": 1, "start_time": "04:00"}},
                "retention_policy": {
                    "max_retention_days": nfs.snapshot_days,
                    "on_source_disk_delete": "KEEP_AUTO_SNAPSHOTS",
                },
                "snapshot_properties": {
                    "labels": common.billing_labels,
                    "storage_locations": [common.region],
                },
            },
            "depends_on": after(compute_api),
        },
    )
    attachment = Resource(
        "google_compute_disk_resource_policy_attachment",
        "nfs_snapshots",
        {"name": schedule.ref("name"), "disk": disk.ref("name"), "zone": common.zone},
    )
    return [schedule, attachment]


def _instance(
    nfs: Nfs, common: ProjectConfig, network: Network, vpc: Vpc, address: Resource, disk: Resource
) -> Resource:
    shape = nfs.shape
    return Resource(
        "google_compute_instance",
        "nfs",
        {
            "name": nfs.name,
            "zone": common.zone,
            "machine_type": nfs.machine_type,
            "allow_stopping_for_update": True,
            "desired_status": "RUNNING",  # An interrupted restart would otherwise leave it stopped.
            "tags": [_server_tag(nfs)],
            "labels": common.billing_labels,
            "boot_disk": {
                "initialize_params": {
                    "image": f"debian-cloud/debian-12{'-arm64' if shape.is_arm else ''}",
                    "size": BOOT_DISK_GB,
                    "type": nfs.boot_disk_type,
                    "labels": common.billing_labels,
                }
            },
            "attached_disk": [{"source": disk.ref("self_link"), "device_name": DEVICE}],
            "network_interface": [
                {
                    "subnetwork": vpc.subnetwork,
                    # If this were left out, it would keep its old value when the server changes
                    # networks.
                    "subnetwork_project": vpc.host_project or common.project,
                    "network_ip": address.ref("address"),
                    "nic_type": "GVNIC" if shape.needs_gvnic else None,
                }
            ],
            "shielded_instance_config": {
                "enable_secure_boot": True,
                "enable_vtpm": True,
                "enable_integrity_monitoring": True,
            },
            "metadata": {
                "enable-oslogin": "TRUE",
                "block-project-ssh-keys": "TRUE",
                # A changed script is an update here, but a replacement as
                # `metadata_startup_script`.
                "startup-script": startup_script(nfs, network),
            },
            "lifecycle": {
                # Terraform can relabel a boot disk only by replacing the server.
                "ignore_changes": ["boot_disk[0].initialize_params[0].labels"],
                # Google cannot delete an address or a subnet that a machine still uses.
                "replace_triggered_by": [f"{address.address}.id"],
            },
            "depends_on": after(*vpc.resources),
        },
    )


def _server_tag(nfs: Nfs) -> str:
    return derived(nfs.name, "server")


def _firewalls(
    nfs: Nfs, network: Network, vpc: Vpc, client_tag: str, compute_api: Resource
) -> list[Resource]:
    def rule(purpose: str, priority: int, body: Body) -> Resource:
        return Resource(
            "google_compute_firewall",
            f"nfs_{purpose}",
            {
                "name": derived(nfs.name, purpose),
                "project": vpc.host_project,
                "network": vpc.network,
                "direction": "INGRESS",
                "priority": priority,
                "target_tags": [_server_tag(nfs)],
                **body,
                "lifecycle": vpc.replaced_with_network,
                "depends_on": after(compute_api),
            },
        )

    def tcp(port: int) -> Body:
        return {"allow": [{"protocol": "tcp", "ports": [str(port)]}]}

    if network.existing:
        # Other machines share that subnet, and its own rules may let them reach anything.
        rules = [
            rule("nodes", 900, tcp(2049) | {"source_tags": [client_tag]}),
            rule("others", 910, {"deny": [{"protocol": "all"}], "source_ranges": ["0.0.0.0/0"]}),
        ]
    else:
        rules = [rule("nodes", 900, tcp(2049) | {"source_ranges": [network.nodes_cidr]})]
    if nfs.ssh:
        rules.append(rule("ssh", 900, tcp(22) | {"source_ranges": [IAP_RANGE]}))
    return rules
