"""This module connects a user to a running cluster, and writes their kubeconfig."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from clustergen.catalog import prices
from clustergen.clients import kubernetes
from clustergen.clients.kubectl import Kubectl
from clustergen.clients.kubernetes import GPU_QUOTA
from clustergen.clients.workspace import Workspace, require_kubeconfig
from clustergen.components.machine.rules.gpus import GPU_RETIRED
from clustergen.components.members.objects import ROLE
from clustergen.components.members.spec import Member, find_by_address, find_by_name
from clustergen.deploy.hooks.gke import access
from clustergen.errors import UserError
from clustergen.kinds.gke import node_templates
from clustergen.kinds.gke.spec import Cluster
from clustergen.pipeline import ValidatedSpec
from clustergen.workloads import archive
from clustergen.workloads.model import ShareMounts, require_share

_GB = 1024 * kubernetes.MB


@dataclass(frozen=True)
class ClusterSession:
    """A session is one user's connection to a running cluster."""

    cluster: Cluster
    pools: list[node_templates.NodeTemplate]
    kubectl: Kubectl
    user: str  # Kubernetes knows the user by this name.
    member: Member | None  # This is the member who was named, or else the user, if a member.

    @property
    def member_namespace(self) -> str | None:
        return self.member.name if self.member else None

    @property
    def share(self) -> ShareMounts:
        return require_share(self.cluster, self.member, "this command")

    def with_enforced_caps(self) -> "ClusterSession":
        """Take the member's caps from the cluster, since their copy of the spec may be older."""
        if self.member is None:
            return self
        path = f"/api/v1/namespaces/{self.member.name}/resourcequotas/{ROLE}"
        quota = self.kubectl.read({"quota": path}, optional=["quota"]).get("quota")
        if quota is None:
            return self
        hard = kubernetes.parse_quantities(quota["spec"].get("hard"))
        gpus, cpus, memory_gb = (
            hard[key] // unit if key in hard else None
            for key, unit in ((GPU_QUOTA, 1000), ("requests.cpu", 1000), ("requests.memory", _GB))
        )
        return replace(self, member=replace(self.member, gpus=gpus, cpus=cpus, memory_gb=memory_gb))

    def controller_warning(self) -> str:
        """Return a sentence on why the cluster's controller is not working, or "" if it is."""
        found = self.kubectl.read({"heartbeat": archive.HEARTBEAT_PATH}, optional=["heartbeat"])
        return archive.controller_warning(found.get("heartbeat"), time.time())


class ClusterTarget(NamedTuple):
    """A target says which cluster a command is for, before that cluster has been contacted."""

    workspace: Workspace
    validated: ValidatedSpec[Cluster]
    kubeconfig: Path | None = None  # None means the cluster's own kubeconfig.
    member: str | None = None

    def kubectl(self) -> Kubectl:
        """Return kubectl for the given kubeconfig, or else write the cluster's own for it."""
        if self.kubeconfig is not None:
            require_kubeconfig(self.kubeconfig)
        path = self.kubeconfig or access.write_from_google(self.workspace, self.validated)
        return access.kubectl(self.workspace, path)

    def connect(self) -> ClusterSession:
        """Ask the cluster who the user is."""
        cluster = self.validated.spec
        named = find_by_name(cluster.members, self.member)
        kubectl = self.kubectl()
        user = kubectl.whoami()
        own = find_by_address(cluster.members, user)
        kubectl.own_namespace = own.name if own else ""
        return ClusterSession(cluster, pool_templates(self.validated), kubectl, user, named or own)


class WrittenKubeconfig(NamedTuple):
    path: Path
    member: str | None = None
    note: str = ""


def pool_templates(validated: ValidatedSpec[Cluster]) -> list[node_templates.NodeTemplate]:
    retired = {found.keys[:2] for found in validated.warnings if found.code == GPU_RETIRED.name}
    templates = node_templates.for_cluster(validated.spec, prices.bundled())
    return [replace(template, is_shut_down=template.pool.path in retired) for template in templates]


def write_kubeconfig(
    workspace: Workspace, validated: ValidatedSpec[Cluster], named: str | None
) -> WrittenKubeconfig:
    """Write the cluster's kubeconfig, with the namespace of the named member or of the user."""
    everyone = validated.spec.members
    if find_by_name(everyone, named) or not everyone:
        return WrittenKubeconfig(
            access.write_from_google(workspace, validated, named or access.DEFAULT_NAMESPACE), named
        )
    path = access.write_from_google(workspace, validated)
    try:
        user, why = access.kubectl(workspace, path).whoami(), "its version is too old"
    except UserError as error:
        user, why = "", error.message
    if not user:
        note = f"Kubernetes did not say who you are ({why}); --member NAME sets your namespace."
        return WrittenKubeconfig(path, None, note)
    member = find_by_address(everyone, user)
    access.set_namespace(workspace, member.name if member else access.DEFAULT_NAMESPACE)
    return WrittenKubeconfig(path, member.name if member else None, _identity_note(user, member))


def _identity_note(user: str, member: Member | None) -> str:
    known = f"Kubernetes knows you as {user}"
    if member is None and user.isdigit():
        return (
            f"{known} and not by your address, so a member's rights do not apply: your token "
            "lacks the scope https://www.googleapis.com/auth/userinfo.email."
        )
    if member is None:
        return (
            f"{known}, who is not under `members`, so the namespace is {access.DEFAULT_NAMESPACE}."
        )
    if user not in member.spellings:
        return f"{known}, and is case-sensitive: spell {member.name}'s `email` the same way."
    return ""
