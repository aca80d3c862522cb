"""A subject is the part of a spec that failed. It decides which keys a remedy names.

A log comes without its spec, so the subject is recognised from the error alone.
"""

import re
from typing import NamedTuple


class Subject(NamedTuple):
    """Each field is how a remedy names that setting of the subject, or is empty if it has none."""

    name: str
    machine: str = "`machine_type`"
    zone: str = "`zone`"
    disk_type: str = "`disk.type`"
    disk_size: str = "`disk.size_gb`"
    snapshot: str = "`nfs.from_snapshot`"
    own_name: str = "`name`"
    fewer: str = ""  # A remedy uses it to suggest fewer machines.


ANYTHING = Subject(
    "anything",
    disk_type="`disk.type` (for the file server, `nfs.disk_type`)",
    disk_size="`disk.size_gb` or `nfs.size_gb`",
    snapshot="`disk.snapshot` or `nfs.from_snapshot`",
    fewer="lower `min_nodes`",
)
POOL = Subject(
    "pool",
    zone="`zones` for the pool",
    own_name="`name` for the pool",
    fewer="lower the pool's `min_nodes`",
)
# GKE starts a cluster with one node like those of the default pool.
CLUSTER = Subject(
    "cluster",
    machine="`default_pool.machine_type`",
    disk_type="`default_pool.disk.type`",
    disk_size="`default_pool.disk.size_gb`",
)
SWEEP = Subject(
    "sweep",
    machine="`machine.machine_type`",
    zone="`zone` or `machine.zones`",
    snapshot="`disk.snapshot`",
    own_name="`name` or `name_template`",
    fewer="run fewer VMs (`repeats`, `matrix`)",
)
SLURM_NODES = Subject("nodes", "`machine_type` under `nodes`", "`zones` under `nodes`")
CONTROLLER = Subject("controller", "`controller.machine_type`", disk_type="", disk_size="")
SERVER = Subject(
    "server",
    machine="`nfs.machine_type`",
    disk_type="`nfs.disk_type`",
    disk_size="`nfs.size_gb`",
    own_name="`nfs.name`",
)
DATA_DISK = SERVER._replace(name="disk", machine="`nfs.disk_type`", own_name="`nfs.disk_name`")
SCRATCH_DISK = DATA_DISK._replace(
    disk_size="`storage.scratch.size_gb`", own_name="`storage.scratch.disk_name`"
)
LOGIN = CONTROLLER._replace(name="login", machine="`login.machine_type`")
FILESTORE = SERVER._replace(name="filestore", machine="`nfs.tier`", disk_type="`nfs.tier`")
VM = ANYTHING._replace(
    name="vm",
    machine="machine (a sweep's `machine.machine_type`, `nfs.machine_type` or "
    "`controller.machine_type`)",
    fewer="",
)

# Each subject has a pattern for a resource's address, and one for an error that names no address.
_PATTERNS = (
    (FILESTORE, "google_filestore_", r"[Ff]ilestore|file share|reserved IP range|StorageGi?b"),
    (POOL, "google_container_node_pool", r"NodePool|node[ -]pool|/nodePools/"),
    (CLUSTER, "google_container_cluster", r"GKE cluster|clusters\.create"),
    (POOL, "", r"'gke-|\bIGM\b"),
    (SCRATCH_DISK, r"google_compute_disk\.nfs_scratch", r"-fs-scratch\b"),
    (DATA_DISK, r"google_compute_disk\.nfs", r"-fs-data\b|(?:[Cc]reat\w+|resizing) Disk"),
    (SERVER, r"google_compute_(?:instance|address)\.nfs$", r"\w-fs(?:-ip)?['\"]"),
    (CONTROLLER, r"google_compute_(?:instance|address)\.controller$", r"\w-controller['\"]"),
    (LOGIN, r"google_compute_instance\.login$", r"\w-login['\"]"),
    (SLURM_NODES, "google_compute_instance_template", r"[Ii]nstance ?[Tt]emplate"),
    (SWEEP, r"google_compute_instance\.run_|google_compute_image", r"Creating Image"),
    (FILESTORE, "", r"(?:[Cc]reat|[Uu]pdat)\w+ Instance\b|/locations/[\w-]+/instances/"),
    (VM, r"google_compute_instance\.", r"(?:creating|waiting for) instance|instances\.create\)"),
)


def identify(address: str, text: str) -> Subject:
    by_address = (
        subject for subject, pattern, _ in _PATTERNS if pattern and re.search(pattern, address)
    )
    by_text = (
        subject for subject, _, pattern in _PATTERNS if not address and re.search(pattern, text)
    )
    subject = next(by_address, None) or next(by_text, ANYTHING)
    # Of the VMs that Terraform makes, only a sweep's can have GPUs or a reservation.
    return SWEEP if subject is VM and re.search("nvidia|GPU|[Rr]eservation", text) else subject
