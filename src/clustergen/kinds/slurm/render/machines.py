"""This module renders the controller, the login VM, and the templates of the nodes."""

import hashlib
from collections.abc import Mapping

from clustergen.catalog import defaults_v1
from clustergen.components.machine import instance
from clustergen.components.machine.spec import LOCAL_SSD_GB, Machine
from clustergen.components.network.render import Vpc, node_tag
from clustergen.components.storage import quotas
from clustergen.components.storage.render import SCRATCH_KEY, FileServer
from clustergen.kinds.slurm.spec import NodeGroup, SlurmCluster
from clustergen.package_data import payload
from clustergen.terraform.tfjson import Body, Raw, Resource, after

CONTROLLER = "google_compute_instance.controller"
LOGIN = "google_compute_instance.login"
TEMPLATES = "google_compute_instance_template"
NODE_LABEL = "clustergen-node-of"  # The controller labels each node with the cluster's name.
# These are keys of the metadata of the controller and of the login VM.
ROLE_KEY = "clustergen-role"
SHARE_KEY, DATA_KEY, REVISION_KEY = "clustergen-share", "clustergen-data", "clustergen-revision"

_ACCESS = {
    "enable-oslogin": "TRUE",
    "block-project-ssh-keys": "TRUE",
    "enable-guest-attributes": "TRUE",
}
_EVERY_API = ["https://www.googleapis.com/auth/cloud-platform"]  # IAM limits the access.


def image_for(machine: Machine) -> str:
    """Return an image of one Ubuntu release, since a node's Slurm may not be newer than the
    controller's. The release is frozen for spec version 1.
    """
    processor = "arm64" if machine.shape.is_arm else "amd64"
    if machine.gpu and machine.gpu.type not in defaults_v1.NEEDS_CLOSED_DRIVER:
        family = f"ubuntu-accelerator-2404-{processor}-with-nvidia-580"
        return f"projects/ubuntu-os-accelerator-images/global/images/family/{family}"
    return f"projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-{processor}"


def template(
    cluster: SlurmCluster, group: NodeGroup, machine: Machine, network: Vpc, email: Raw | str
) -> Resource:
    """Render only hardware. The controller adds the metadata, so no other edit replaces this."""
    common, hardware = cluster.common, instance.hardware(machine, None)
    ssds = [
        {"type": "SCRATCH", "disk_type": "local-ssd", "interface": ssd["interface"]}
        | {"disk_size_gb": ssd["size"] or LOCAL_SSD_GB, "auto_delete": True}
        for ssd in hardware.pop("scratch_disk") or ()
    ]
    boot = {
        "boot": True,
        "auto_delete": True,
        "source_image": image_for(machine),
        "disk_size_gb": machine.disk.size_gb,
        "disk_type": machine.disk.type,
        "labels": common.billing_labels,
    }
    if machine.provisioning == "spot":  # A stopped VM's disk would be billed.
        hardware["scheduling"]["instance_termination_action"] = "DELETE"
    public: list[Body] | None = None if cluster.network.private_nodes else [{}]
    interface = instance.interface(machine, network, common.project)
    body = {
        "name": cluster.template_name(group),
        "region": common.region,
        **hardware,
        "disk": [boot, *ssds],
        "network_interface": [interface | {"access_config": public}],
        "service_account": {"email": email, "scopes": _EVERY_API},
        "tags": [node_tag(common)],
        "labels": {**common.billing_labels, NODE_LABEL: common.name},
        "metadata": _ACCESS,
    }
    return Resource(TEMPLATES, group.name, body)


def address(
    cluster: SlurmCluster, network: Vpc, server: FileServer, compute_api: Resource
) -> Resource:
    """Render a fixed address for the controller, since nodes look it up only when they start."""
    body = {
        "name": cluster.controller_name,
        "region": cluster.common.region,
        "address_type": "INTERNAL",
        "subnetwork": network.subnetwork,
        "labels": cluster.common.billing_labels,
        "depends_on": after(compute_api, *server.before_nodes),
    }
    return Resource("google_compute_address", "controller", body)


def controller(
    cluster: SlurmCluster,
    network: Vpc,
    address: Resource,
    account: Resource,
    metadata: Mapping[str, Raw | str],
    before: list[Resource],
) -> Resource:
    body = _always_on(cluster, cluster.controller_name, cluster.controller, network, address)
    body["network_interface"][0]["network_ip"] = address.ref("address")
    body["service_account"] = {"email": account.ref("email"), "scopes": _EVERY_API}
    body["metadata"] = {**metadata, ROLE_KEY: "cloud-controller"}
    return Resource("google_compute_instance", "controller", body | {"depends_on": after(*before)})


def login(
    cluster: SlurmCluster,
    network: Vpc,
    address: Resource,
    metadata: Mapping[str, Raw | str],
    before: list[Resource],
) -> Resource:
    """Render the VM that members log in to. It has no service account for them to act as."""
    body = _always_on(cluster, cluster.login_name, cluster.login_machine, network, address)
    body["metadata"] = {**metadata, ROLE_KEY: "cloud-login"}
    return Resource("google_compute_instance", "login", body | {"depends_on": after(*before)})


def _always_on(
    cluster: SlurmCluster, name: str, machine: Machine, network: Vpc, address: Resource
) -> Body:
    common = cluster.common
    boot = {
        "image": image_for(machine),
        "size": machine.disk.size_gb,
        "type": machine.disk.type,
        "labels": common.billing_labels,
    }
    disk = "boot_disk[0].initialize_params[0]"
    return {
        "name": name,
        "zone": common.zone,
        **instance.hardware(machine, None),
        "allow_stopping_for_update": True,
        "desired_status": "RUNNING",  # An interrupted destroy leaves the controller stopped.
        "tags": [node_tag(common), name],
        "labels": common.billing_labels,
        "boot_disk": {"initialize_params": boot},
        "network_interface": [instance.interface(machine, network, common.project)],
        "lifecycle": {
            # A change to either would replace it.
            "ignore_changes": [f"{disk}.labels", f"{disk}.image"],
            # The controller's address is replaced whenever the subnet is.
            "replace_triggered_by": [f"{address.address}.id"],
        },
    }


def metadata_key(file: str) -> str:
    """Return the key under which the controller's metadata holds a file of slurm/."""
    return "file-" + file.replace("/", "-").replace(".", "-")


def metadata(
    cluster: SlurmCluster, files: Mapping[str, str], server: FileServer
) -> dict[str, Raw | str]:
    """Return the controller's and the login VM's metadata, which they read each minute."""
    nfs = cluster.nfs
    at = server.address.text if nfs.is_filestore else nfs.address
    wanted = quotas.build(cluster.given, nfs)
    return {
        **_ACCESS,
        "startup-script": payload("slurm_boot.py"),
        SHARE_KEY: Raw(f"{at}:{nfs.export_path}"),
        DATA_KEY: nfs.name if nfs.is_filestore else nfs.disk_name,
        **({SCRATCH_KEY: wanted.scratch_disk} if wanted else {}),
        REVISION_KEY: hashlib.sha256("".join(files.values()).encode()).hexdigest()[:12],
        **{metadata_key(name): text for name, text in files.items()},
    }
