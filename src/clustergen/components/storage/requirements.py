"""`doctor` checks these permissions and quotas for the file server, and its source snapshot."""

from collections.abc import Iterator

from clustergen.catalog import defaults_v1
from clustergen.components.machine import requirements
from clustergen.components.machine.requirements import instance_permissions
from clustergen.components.network import requirements as network
from clustergen.components.project.requirements import (
    PermissionRule,
    compute_path,
    for_later,
    owner,
    to_wait,
)
from clustergen.components.project.spec import ProjectConfig
from clustergen.components.requirements import (
    Json,
    Mismatch,
    ProjectReader,
    Quota,
    QuotaConsumer,
    QuotaUsage,
    RequiredPermission,
    missing,
    permissions_to_manage,
)
from clustergen.components.storage import data_loss, snapshots
from clustergen.components.storage.quotas import Quotas
from clustergen.components.storage.spec import BOOT_DISK_GB, ZONAL_UPPER_BAND_GB, Nfs
from clustergen.terraform.policy import last

_SERVER, _DATA, _SCRATCH = "the file server", "the file server's data", "the scratch disk"
_STORAGE_ADMIN = "roles/compute.storageAdmin"
_BASIC_QUOTAS = {
    "basic-hdd": "StandardStorageGbPerRegion",
    "basic-ssd": "PremiumStorageGbPerRegion",
}


def consumers(nfs: Nfs) -> list[QuotaConsumer]:
    if nfs.is_filestore:
        return [QuotaConsumer(_DATA, (_filestore_quota(nfs.tier, nfs.size_gb),))]
    return [
        QuotaConsumer(_SERVER, tuple(_server_quota(nfs, nfs.shape))),
        QuotaConsumer(_DATA, tuple(requirements.disk(nfs.disk_type, nfs.size_gb))),
    ]


def quota_held(
    nfs: Nfs, common: ProjectConfig, reader: ProjectReader
) -> dict[str, list[QuotaUsage]]:
    """Return the quota in use. The data can exist without its server, since a destroy keeps it."""
    held = {}
    if nfs.is_filestore:
        if instance := reader.find("file", filestore_path(nfs.name, common)):
            held[_DATA] = [filestore_quota_usage({"tier": nfs.tier} | instance)]
        return held
    zone = f"projects/{common.project}/zones/{common.zone}"
    if server := reader.find("compute", f"{zone}/instances/{nfs.name}"):
        held[_SERVER] = _server_quota(nfs, defaults_v1.shape(last(server["machineType"])))
    if disk := reader.find("compute", f"{zone}/disks/{nfs.disk_name}"):
        held[_DATA] = requirements.disk(last(disk["type"]), int(disk["sizeGb"]))
    return held


def scratch_consumer(quotas: Quotas, nfs: Nfs) -> QuotaConsumer:
    return QuotaConsumer(_SCRATCH, tuple(requirements.disk(nfs.disk_type, quotas.scratch_size_gb)))


def scratch_quota_held(
    quotas: Quotas, common: ProjectConfig, reader: ProjectReader
) -> dict[str, list[QuotaUsage]]:
    path = f"projects/{common.project}/zones/{common.zone}/disks/{quotas.scratch_disk}"
    disk = reader.find("compute", path)
    return {_SCRATCH: requirements.disk(last(disk["type"]), int(disk["sizeGb"]))} if disk else {}


def source_mismatches(nfs: Nfs, common: ProjectConfig, reader: ProjectReader) -> Iterator[Mismatch]:
    """Check `from_snapshot`, which matters only until the share exists."""
    if _DATA in quota_held(nfs, common, reader):
        return
    found = reader.find("file" if nfs.is_filestore else "compute", nfs.from_snapshot)
    name = last(nfs.from_snapshot)
    if found is None:
        hint = "use one from `clustergen snapshots list`, or remove `from_snapshot` to start empty"
        yield Mismatch(f"there is no snapshot {name} to start the share from", hint)
    elif mismatch := snapshots.from_api(nfs.from_snapshot, found).restore_mismatch(nfs):
        yield mismatch._replace(hint=f"{mismatch.hint}, or remove `from_snapshot` to start empty")


def _server_quota(nfs: Nfs, shape: defaults_v1.Shape) -> list[QuotaUsage]:
    cpus = [usage._replace(preemptible=None) for usage in requirements.cpus(shape)]
    return [requirements.INSTANCE, *cpus, *requirements.disk(nfs.boot_disk_type, BOOT_DISK_GB)]


def filestore_quota_usage(instance: Json) -> QuotaUsage:
    """Return the quota that a Filestore instance holds, from Google's description of it."""
    size_gb = sum(int(share["capacityGb"]) for share in instance.get("fileShares", ()))
    return _filestore_quota(data_loss.tier(instance), size_gb)


def _filestore_quota(tier: str, size_gb: int) -> QuotaUsage:
    is_large = size_gb >= ZONAL_UPPER_BAND_GB and tier in ("zonal", "high-scale-ssd")
    band = "HighScaleSSD" if is_large else "Enterprise"
    name = _BASIC_QUOTAS.get(tier, f"{band}StorageGibPerRegion")
    return QuotaUsage(Quota(name, name, service="file"), size_gb)


def filestore_path(name: str, common: ProjectConfig) -> str:
    return f"projects/{common.project}/locations/{common.zone}/instances/{name}"


def _filestore(body: Json, common: ProjectConfig) -> list[RequiredPermission]:
    absent = missing("file", filestore_path(body["name"], common))
    to_create = ["file.instances.create", "file.operations.get"]
    to_create += ["file.backups.useReadOnly"] if "source_backup" in body["file_shares"] else []
    project, role = owner(body, common), "roles/file.editor"
    return [
        *permissions_to_manage(project, role, "file.instances", absent, *to_create),
        RequiredPermission(project, role, ("file.instances.list", "file.backups.list")),
        for_later(project, role, "file", "instances.update operations.get"),
        for_later(project, role, "file.backups", "create get update delete"),
    ]


def _disk(body: Json, common: ProjectConfig) -> list[RequiredPermission]:
    to_create = ["compute.disks.setLabels"]
    if body.get("snapshot", "").startswith(f"projects/{common.project}/"):
        to_create.append("compute.snapshots.useReadOnly")
    later = "resize update setLabels createSnapshot addResourcePolicies removeResourcePolicies"
    rule = network.compute_rule("disks", _STORAGE_ADMIN, *to_create, later=later)
    project = owner(body, common)
    return [
        *rule(body, common),
        RequiredPermission(
            project, _STORAGE_ADMIN, ("compute.disks.list", "compute.snapshots.list")
        ),
        for_later(project, _STORAGE_ADMIN, "compute.snapshots", "create get setLabels delete"),
    ]


def _address(body: Json, common: ProjectConfig) -> list[RequiredPermission]:
    project = owner(body, common)
    absent = missing("compute", compute_path(body, common, "addresses"))
    to_create = ("compute.addresses.createInternal", "compute.addresses.setLabels")
    return [
        RequiredPermission(project, network.ADMIN, ("compute.addresses.get",)),
        RequiredPermission(project, network.ADMIN, to_create, absent),
        to_wait(body, common, network.ADMIN, absent),
        for_later(project, network.ADMIN, "compute.addresses", "setLabels deleteInternal"),
    ]


def _instance(body: Json, common: ProjectConfig) -> list[RequiredPermission]:
    absent = missing("compute", compute_path(body, common, "instances"))
    return instance_permissions(
        body, common, absent, "compute.disks.use", "compute.addresses.useInternal"
    )


RULES: dict[str, PermissionRule] = {
    "google_filestore_instance": _filestore,
    "google_compute_address": _address,
    "google_compute_instance": _instance,
    "google_compute_disk": _disk,
    "google_compute_resource_policy": network.compute_rule(
        "resourcePolicies",
        _STORAGE_ADMIN,
        *("compute.resourcePolicies.use", "compute.disks.addResourcePolicies"),
        later="update",
    ),
    # The rule for the policy lists the permissions to attach it.
    "google_compute_disk_resource_policy_attachment": lambda body, common: [],
}
