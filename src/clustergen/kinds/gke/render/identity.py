"""This module renders the IAM identities of nodes, pods and members, and their grants."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from clustergen.components.members.render import sign_in_grants
from clustergen.components.project.render import service_account
from clustergen.kinds.gke.spec import Cluster
from clustergen.terraform.tfjson import Raw, Resource, after, key_for

PODS = "pods"

_BUCKET_ROLES = {"read": "roles/storage.objectViewer", "write": "roles/storage.objectUser"}


class NodeIdentity(NamedTuple):
    """Nodes run as this service account, which these resources create and grant roles to."""

    email: Raw | str
    resources: tuple[Resource, ...]


def workload_pool(cluster: Cluster) -> str:
    return f"{cluster.common.project_domain}.svc.id.goog"


def for_nodes(cluster: Cluster, apis: Mapping[str, Resource]) -> NodeIdentity:
    common = cluster.common
    email: Raw | str
    member: Raw | str
    made: list[Resource] = []
    grants: dict[str, tuple[str, str]] = {}
    registries = list(cluster.registries)
    if common.service_account:
        # A destroy would take away a role that the account had before, so none is assumed.
        email, member = common.service_account, f"serviceAccount:{common.service_account}"
    else:
        made = [service_account(common, "nodes", apis["iam"])]
        email, member = made[0].ref("email"), made[0].ref("member")
        grants["nodes"] = (common.project, "roles/container.defaultNodeServiceAccount")
        registries.insert(0, common.project)
    for project in registries:
        grants[key_for("images", project)] = (project, "roles/artifactregistry.reader")
    wait = after(apis["cloudresourcemanager"])
    made += [
        Resource(
            "google_project_iam_member",
            key,
            {"project": project, "role": role, "member": member, "depends_on": wait},
        )
        for key, (project, role) in grants.items()
    ]
    return NodeIdentity(email, tuple(made))


def for_pods(cluster: Cluster, gke: Resource, apis: Mapping[str, Resource]) -> list[Resource]:
    """Return the service account that pods act as, with its grants on the spec's buckets.

    A service account works with every bucket and every client library. A grant straight to the
    pods' own identity would need uniform bucket-level access.
    """
    if not cluster.buckets:
        return []
    account = service_account(cluster.common, PODS, apis["iam"])
    grants = [
        Resource(
            "google_storage_bucket_iam_member",
            key_for("bucket", bucket.name),
            {
                "bucket": bucket.name,
                "role": _BUCKET_ROLES[bucket.access],
                "member": account.ref("member"),
            },
        )
        for bucket in cluster.buckets
    ]
    of_members = [
        replace(
            workload_identity_binding(cluster, gke, account, f"{m.name}/default"),
            key=key_for(PODS, m.name),
        )
        for m in cluster.members
    ]
    return [
        account,
        workload_identity_binding(cluster, gke, account, "default/default"),
        *of_members,
        *grants,
    ]


def for_members(cluster: Cluster, apis: Mapping[str, Resource]) -> list[Resource]:
    """Let members find the cluster by its name and sign in to it. RBAC gives them the rest."""
    permissions = ["container.clusters.get", "container.clusters.list"]
    return sign_in_grants(cluster.members, permissions, cluster.common, apis)


def workload_identity_binding(
    cluster: Cluster, gke: Resource, account: Resource, pods: str
) -> Resource:
    """Let the Kubernetes service account `pods`, given as `NAMESPACE/NAME`, act as `account`."""
    return Resource(
        "google_service_account_iam_member",
        account.key,
        {
            "service_account_id": account.ref("name"),
            "role": "roles/iam.workloadIdentityUser",
            "member": f"serviceAccount:{workload_pool(cluster)}[{pods}]",
            "depends_on": after(gke),  # A project's first cluster creates the identity pool.
        },
    )


def pod_service_accounts(cluster: Cluster) -> list[dict[str, Any]]:
    """Return each namespace's default service account, bound to the account of `for_pods`."""
    email = cluster.common.account_email(PODS)
    namespaces = ("default", *(member.name for member in cluster.members))
    return [service_account_object(email, f"{namespace}/default") for namespace in namespaces]


def service_account_object(email: str, pods: str) -> dict[str, Any]:
    """Return the Kubernetes half of a Workload Identity binding."""
    namespace, name = pods.split("/")
    annotations = {"iam.gke.io/gcp-service-account": email}
    return {
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
    }
