"""This module renders the service accounts and roles of the controller, nodes and members."""

from collections.abc import Mapping
from typing import NamedTuple

from clustergen.components.members.render import sign_in_grants
from clustergen.components.project.render import custom_role, service_account
from clustergen.components.storage import filestore
from clustergen.kinds.slurm.spec import SlurmCluster
from clustergen.terraform.tfjson import Raw, Resource, after

CONTROLLER, NODES = "controller", "nodes"

_TO_RUN_NODES = (
    *(f"compute.instances.{verb}" for verb in ("create", "delete", "get", "list")),
    *(f"compute.instances.set{part}" for part in ("Labels", "Metadata", "ServiceAccount", "Tags")),
    "compute.instances.getGuestAttributes",
    *("compute.disks.create", "compute.disks.setLabels", "compute.instanceTemplates.useReadOnly"),
    *("compute.subnetworks.use", "compute.subnetworks.useExternalIp", "compute.zoneOperations.get"),
)
_TO_LOG_IN = (
    *("compute.instances.get", "compute.instances.list", "compute.instances.osLogin"),
    *("compute.projects.get", "iap.tunnelInstances.accessViaIAP"),
)


class Accounts(NamedTuple):
    controller: Resource
    nodes: Raw | str  # The nodes' account has this email address.
    resources: list[Resource]


def accounts(cluster: SlurmCluster, apis: Mapping[str, Resource]) -> Accounts:
    common = cluster.common
    own = service_account(common, CONTROLLER, apis["iam"])
    email: Raw | str
    name: Raw | str
    if common.service_account:
        made, email = [], common.service_account
        name = f"projects/-/serviceAccounts/{email}"
    else:
        made = [service_account(common, NODES, apis["iam"])]
        email, name = made[0].ref("email"), made[0].ref("name")
    made += [own, *_controller_role(cluster, own, apis), _may_use(NODES, name, own.ref("member"))]
    return Accounts(own, email, made)


def _controller_role(
    cluster: SlurmCluster, account: Resource, apis: Mapping[str, Resource]
) -> list[Resource]:
    """Grant the controller its role, which lets it change no VM but its nodes."""
    common = cluster.common
    permissions = _TO_RUN_NODES
    if cluster.nfs.needs_backup_job:
        permissions += filestore.BACKUP_PERMISSIONS
    unique, role = custom_role(CONTROLLER, f"Controller of {common.name}", permissions, account)
    only_nodes = {
        "title": "Only its nodes",
        "expression": 'resource.type != "compute.googleapis.com/Instance" || '
        f'resource.name.extract("/instances/{{name}}").startsWith("{cluster.node_prefix}")',
    }
    grants = {
        CONTROLLER: {"project": common.project, "role": role.ref("name"), "condition": only_nodes}
    }
    if host := cluster.network.host_project:
        grants["shared_vpc"] = {"project": host, "role": "roles/compute.networkUser"}
    holder = {"member": account.ref("member"), "depends_on": after(apis["cloudresourcemanager"])}
    given = (Resource("google_project_iam_member", key, grants[key] | holder) for key in grants)
    return [unique, role, *given]


def for_members(cluster: SlurmCluster, apis: Mapping[str, Resource]) -> list[Resource]:
    """Let members log in to the login VM, which has no service account.

    The role is for the whole project, because a node or the controller knows a user only if they
    have it there. OS Login still keeps them out of those, since they may not act as their accounts.
    """
    return sign_in_grants(cluster.members, _TO_LOG_IN, cluster.common, apis)


def _may_use(key: str, account: Raw | str, member: Raw | str) -> Resource:
    body = {"service_account_id": account, "role": "roles/iam.serviceAccountUser", "member": member}
    return Resource("google_service_account_iam_member", key, body)
