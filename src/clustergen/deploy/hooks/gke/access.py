"""This module writes the cluster's own kubeconfig, and runs kubectl with it."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml

from clustergen.clients.auth import credentials
from clustergen.clients.google import Google, GoogleError
from clustergen.clients.kubectl import Kubectl
from clustergen.clients.logins import AGAIN, SavedLogin
from clustergen.clients.workspace import OWN_FOLDER, Workspace, data_dir, is_utf8
from clustergen.errors import UserError
from clustergen.kinds.gke.render import control_plane
from clustergen.pipeline import ValidatedSpec
from clustergen.terraform.records import dig

if TYPE_CHECKING:
    from clustergen.deploy.deployment import Deployment

_FILE = "kubeconfig"
DEFAULT_NAMESPACE = "default"
BECOME_A_MEMBER = (
    "ask the cluster's administrator to add your address to `members` and run `clustergen "
    "apply`, which takes a few minutes to take effect. If another address of yours is there, "
    "sign in with it: `gcloud auth application-default login`"
)


class FromGoogle(NamedTuple):
    """Google's description of a cluster gives its kubeconfig, and the pools that exist."""

    path: Path
    pools: frozenset[str]


def write_from_state(deployment: "Deployment") -> Path:
    """Write the kubeconfig for `default`, where manifests go if they name no namespace."""
    cluster = deployment.existing.get(control_plane.ADDRESS, {})
    certificate = dig(cluster, "master_auth.cluster_ca_certificate")
    endpoint = cluster.get("endpoint")
    return _write(deployment.workspace, deployment.name, endpoint, certificate, DEFAULT_NAMESPACE)


def write_from_google(
    workspace: Workspace, validated: ValidatedSpec[object], namespace: str = ""
) -> FromGoogle:
    """Write the kubeconfig from the spec alone, with neither Terraform nor the state.

    Unless it is given a namespace, the kubeconfig keeps the one that it has.
    """
    config, policies = validated.rendered_config(), validated.kind.resources()
    has_cluster = control_plane.ADDRESS in config.resources
    ref = (
        policies.policy(control_plane.ADDRESS).locate(config.values(control_plane.ADDRESS, {}))
        if has_cluster
        else None
    )
    if ref is None:
        raise UserError(
            f"a spec of kind {validated.kind.name} has no Kubernetes", "use a cluster's spec"
        )
    login = credentials.find_or_own(config.credentials, workspace.folder)
    google = Google(login, config.project)
    return _ask_google(workspace, google, ref.path, namespace, "`clustergen apply` builds it")


def write_for_login(saved: SavedLogin, namespace: str = "") -> FromGoogle:
    """Write the kubeconfig in the login's folder, with the user's own credentials."""
    project, location, name = saved.address.split("/")
    google = Google(credentials.find(None, saved.workspace.folder), project)
    path = f"projects/{project}/locations/{location}/clusters/{name}"
    hint = f"{AGAIN}; `clustergen login {project}` lists the names"
    return _ask_google(saved.workspace, google, path, namespace, hint)


def written_path(workspace: Workspace) -> Path:
    return data_dir.writable(workspace).folder / OWN_FOLDER / _FILE


def set_namespace(workspace: Workspace, namespace: str) -> None:
    """Change the namespace of the kubeconfig that was just written."""
    config = _read(workspace)
    config["contexts"][0]["context"]["namespace"] = namespace
    _save(workspace, config)


def delete_kubeconfig(workspace: Workspace) -> None:
    data_dir.remove(workspace, _FILE)


def kubectl(workspace: Workspace, kubeconfig: Path) -> Kubectl:
    return Kubectl(kubeconfig, data_dir.path(data_dir.writable(workspace), "kubectl-cache"))


def connect(deployment: "Deployment", kubeconfig: Path | None) -> Kubectl:
    """Return a kubectl that has reached the cluster, by default with its own kubeconfig."""
    client = kubectl(deployment.workspace, kubeconfig or write_from_state(deployment))
    client.ping()
    return client


def _ask_google(
    workspace: Workspace, google: Google, path: str, namespace: str, if_missing: str
) -> FromGoogle:
    name = path.rpartition("/")[2]
    try:
        cluster = google.get("container", path)
    except GoogleError as error:
        if error.status == 403 and error.is_about_resource:
            raise _access_denied(name, google.login, error) from None
        if error.status != 404 and error.reason != "SERVICE_DISABLED":
            raise
        raise UserError(f"there is no cluster {path}", if_missing) from None
    certificate = dig(cluster, "masterAuth.clusterCaCertificate")
    namespace = namespace or _namespace_in(workspace)
    written = _write(workspace, name, cluster.get("endpoint"), certificate, namespace)
    return FromGoogle(written, frozenset(pool["name"] for pool in cluster.get("nodePools", ())))


def _access_denied(name: str, login: credentials.Login, error: GoogleError) -> UserError:
    return UserError(
        f"Google does not let {login.account or 'your account'} reach the cluster {name}. You are "
        f"signed in with {login.source}, and {error.message}",
        BECOME_A_MEMBER,
    )


def _read(workspace: Workspace) -> Any:
    return yaml.safe_load(data_dir.writable(workspace).read(f"{OWN_FOLDER}/{_FILE}") or b"")


def _namespace_in(workspace: Workspace) -> str:
    try:
        found = _read(workspace)["contexts"][0]["context"]["namespace"]
    except (UserError, yaml.YAMLError, LookupError, TypeError):
        return DEFAULT_NAMESPACE
    return found if found and isinstance(found, str) else DEFAULT_NAMESPACE


def _write(
    workspace: Workspace, name: str, endpoint: str | None, certificate: str | None, namespace: str
) -> Path:
    if not endpoint or not certificate:
        raise UserError(
            f"the cluster {name} has no control plane yet",
            "run `clustergen apply`, and let it finish",
        )
    command, *args = this_program()
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": command,
        "args": [*args, "token", "--file", _as_argument(workspace.spec_path.absolute())],
        "interactiveMode": "Never",
        "installHint": "clustergen has moved: run `clustergen kubeconfig` again",
    }
    cluster = {"server": f"https://{endpoint}", "certificate-authority-data": certificate}
    context = {"cluster": name, "user": name, "namespace": namespace}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": context}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"exec": plugin}}],
    }
    return _save(workspace, config)


def _as_argument(spec: Path) -> str:
    """Return the path, or a file: URL if it is not UTF-8, which is all that a kubeconfig holds."""
    return str(spec) if is_utf8(spec) else spec.as_uri()


def _save(workspace: Workspace, config: object) -> Path:
    # Every string is quoted, because kubectl reads a bare `y` as a boolean.
    text = yaml.safe_dump(config, sort_keys=False, default_style='"', width=sys.maxsize)
    return data_dir.write_private(data_dir.writable(workspace), _FILE, text)


def this_program() -> list[str]:
    """Return clustergen's full path, so that kubectl works outside the virtual environment too."""
    scripts = Path(sys.executable).parent
    found = shutil.which("clustergen", path=scripts) or shutil.which("clustergen")
    return [str(Path(found).absolute())] if found else [sys.executable, "-m", "clustergen"]
