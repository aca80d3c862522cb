"""A temporary volume holds a snapshot's files for as long as `snapshots get` copies from it."""

import uuid
from typing import NamedTuple

from clustergen.clients import process
from clustergen.clients.google import Google, GoogleError, Json
from clustergen.clients.polling import poll
from clustergen.components.network.spec import Network
from clustergen.components.project.spec import ProjectConfig
from clustergen.components.storage.snapshots import Snapshot
from clustergen.components.storage.spec import CUSTOM_IOPS_PER_TB, custom_iops, free_cidr
from clustergen.deploy.snapshots.inventory import TEMPORARY_LABEL, Inventory, Volume, from_api
from clustergen.deploy.snapshots.taking import LONGEST_SECONDS
from clustergen.deploy.ui import UI
from clustergen.errors import UserError
from clustergen.pipeline import kind_named
from clustergen.terraform.records import dig

# Google refuses to delete a volume that it is still making, or a disk that is still attached.
_BUSY_SECONDS = {"vm": 15 * 60, "filestore": 90 * 60}
_BUSY_STATUSES = (400, 409)


class Request(NamedTuple):
    """A request names the volume, and has the body that makes it."""

    kind: str
    path: str
    body: Json

    @property
    def volume(self) -> Volume:
        return from_api(self.kind, self.path, self.body)


def disk(
    snapshot: Snapshot, name: str, common: ProjectConfig, zone: str, disk_type: str
) -> Request:
    place = f"projects/{common.project}/zones/{zone}"
    body = {
        "name": name,
        "sourceSnapshot": snapshot.path,
        "sizeGb": str(snapshot.size_gb),
        "type": f"{place}/diskTypes/{disk_type}",
        "labels": _labels(common),
    }
    return Request("vm", f"{place}/disks/{name}", body)


def filestore(
    snapshot: Snapshot, name: str, common: ProjectConfig, network: Network, found: Inventory
) -> Request:
    """Ask for the backup's own tier and size, which Google always accepts for it."""
    backup = found.google.get(snapshot.api, snapshot.path)
    own = found.config.stated(kind_named(found.config.kind).resources().own_network).get("name", "")
    vpc = network.existing.network if network.existing else own
    if network.host_project:
        link = f"projects/{network.host_project}/global/networks/{vpc}"
        connection = {"network": link, "connectMode": "PRIVATE_SERVICE_ACCESS"}
    else:
        in_use = (dig(share.values, "networks.reserved_ip_range") or "" for share in found.shares)
        cidr = free_cidr(snapshot.tier, common, network, in_use)
        connection = {"network": vpc, "connectMode": "DIRECT_PEERING", "reservedIpRange": cidr}
    export = {"accessMode": "READ_ONLY", "squashMode": "NO_ROOT_SQUASH"}
    share = {
        "name": backup["sourceFileShare"],
        "capacityGb": str(snapshot.size_gb),
        "sourceBackup": snapshot.path,
        "nfsExportOptions": [{"ipRanges": [network.nodes_cidr], **export}],
    }
    body = {
        "tier": backup["sourceInstanceTier"],
        "fileShares": [share],
        "networks": [{"modes": ["MODE_IPV4"], **connection}],
        "labels": _labels(common),
    }
    if custom_iops(snapshot.tier, snapshot.size_gb):
        body["performanceConfig"] = {"iopsPerTb": {"maxIopsPerTb": str(CUSTOM_IOPS_PER_TB)}}
    path = f"projects/{common.project}/locations/{common.zone}/instances/{name}"
    return Request("filestore", path, body)


def _labels(common: ProjectConfig) -> dict[str, str]:
    return {**common.billing_labels, TEMPORARY_LABEL: "snapshots-get"}


def create(google: Google, request: Request, ui: UI) -> Volume:
    """Make the volume, and return it once it is ready."""
    volume, (collection, _, name) = request.volume, request.path.rpartition("/")
    api = volume.ref.api
    query = {"instanceId": name} if api == "file" else {"requestId": str(uuid.uuid4())}
    with ui.progress(f"Making {volume.label}"):
        # A request that was cut off could still make the volume after the clean-up.
        try:
            with process.deferring_interrupts():
                operation = google.post(api, collection, request.body, **query)
            google.wait(api, operation, request.path, LONGEST_SECONDS)
        except GoogleError as error:
            if error.is_rate_limit or "RATE_EXCEEDED" in error.reason:
                error.hint = (
                    "wait ten minutes, and name all the paths in one command: Google makes six "
                    "disks an hour from one snapshot"
                )
            raise
    return from_api(request.kind, request.path, google.get(api, request.path))


def delete(google: Google, volume: Volume, ui: UI) -> None:
    """Delete the volume, if it exists."""
    api, path = volume.ref.api, volume.ref.path
    reason = "Google is still making it, or it is still attached"
    with ui.progress(f"Deleting {volume.label}"):
        for _ in poll(_BUSY_SECONDS[volume.kind], growth=1.5, longest=15):
            try:
                if (body := google.find(api, path)) is None:
                    return
                if not body.get("users") and "CREATING" not in map(body.get, ("status", "state")):
                    google.wait(api, google.delete(api, path), path)
                    return
            except GoogleError as error:
                if error.status == 404 or error.api_is_off:
                    return
                reason = error.message
                if error.status not in _BUSY_STATUSES:
                    break
    raise UserError(
        f"this was not deleted, and may still be billed: {volume}. {reason}",
        f"run `{ui.command(f'snapshots delete {volume.name}')}`",
    )
