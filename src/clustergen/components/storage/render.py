"""Both types of file server, in `vm` and `filestore`, are rendered with these parts.

Their resources have fixed addresses, so no rename can slip past a guard.
"""

from typing import NamedTuple

from clustergen.components.storage.spec import Nfs
from clustergen.terraform.tfjson import Body, Raw, Resource

DISK = "google_compute_disk.nfs_data"
SCRATCH = "google_compute_disk.nfs_scratch"
SHARE = "google_filestore_instance.nfs"
SHARE_GUARD = "terraform_data.nfs_name"
DAILY_BACKUP = "Taken daily by clustergen"  # The backup job finds its backups by this text.
# These keys of the metadata hold the quotas, and the name of the scratch disk. The second is also a
# label of that disk, by which it is known once it has been set aside.
QUOTAS_KEY, SCRATCH_KEY = "clustergen-quotas", "clustergen-scratch"


class FileServer(NamedTuple):
    address: Raw
    resources: tuple[Resource, ...]
    before_nodes: tuple[Resource, ...]  # These must exist before any node does.
    outputs: dict[str, Body]


def keep_data(**lifecycle: object) -> Body:
    """Return the settings that stop Terraform from deleting a resource.

    `prevent_destroy` stops a plan, but disappears with its block. The deletion policy is kept in
    the state, so it still refuses after `nfs` is deleted from the spec.
    """
    return {"deletion_policy": "PREVENT", "lifecycle": {"prevent_destroy": True, **lifecycle}}


def share_outputs(nfs: Nfs, server: Raw, address: Raw) -> dict[str, Body]:
    return {
        "nfs_server": {"description": "The file server's instance", "value": server},
        "nfs_address": {"description": "Its internal address", "value": address},
        "nfs_path": {"description": "The folder that it exports", "value": nfs.export_path},
        "nfs_mount_path": {"description": "Where pods mount it", "value": nfs.mount_path},
    }
