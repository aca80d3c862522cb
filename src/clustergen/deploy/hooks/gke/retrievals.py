"""A retrieval is one run of `snapshots get`. This module finds and deletes what each has made.

Its volume at Google and its Kubernetes objects all have one name. So does a Lease, which is made
first and renewed while the command runs, so that no other command takes the rest for leftovers.
"""

import hashlib
import platform
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timezone

from clustergen.clients.google import Google
from clustergen.clients.kubectl import Kubectl, KubectlError, Object
from clustergen.clients.kubernetes import parse_time
from clustergen.clients.workspace import Workspace
from clustergen.deploy.hooks.gke.access import DEFAULT_NAMESPACE
from clustergen.deploy.snapshots import temporary
from clustergen.deploy.snapshots.inventory import TEMPORARY_LABEL, Volume
from clustergen.deploy.ui import UI, wait_until
from clustergen.errors import UserError

_LEASE_SECONDS = 300
_UNMOUNT_SECONDS = 120
_KINDS = ("jobs", "persistentvolumeclaims", "persistentvolumes", "leases")


def metadata(name: str) -> Object:
    return {"name": name, "namespace": DEFAULT_NAMESPACE, "labels": {TEMPORARY_LABEL: name}}


@contextmanager
def leased(kubectl: Kubectl, name: str, workspace: Workspace) -> Iterator[None]:
    """Make the Lease, and renew it during the block. `delete` removes it."""

    def renewal() -> Object:
        return {"renewTime": f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%S.%fZ}"}

    spec = {"holderIdentity": _holder(workspace), "leaseDurationSeconds": _LEASE_SECONDS}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata(name)}
    kubectl.create([lease | {"spec": spec | renewal()}])
    is_over = threading.Event()

    def keep_renewing() -> None:
        while not is_over.wait(_LEASE_SECONDS / 10):
            with suppress(UserError):
                kubectl.patch(lease, {"spec": renewal()})

    threading.Thread(target=keep_renewing, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def _holder(workspace: Workspace) -> str:
    folder = hashlib.sha256(bytes(workspace.folder.resolve())).hexdigest()[:12]
    return f"{platform.node()}/{folder}"


def _in_progress(objects: Sequence[Object], workspace: Workspace) -> set[str]:
    """The caller has the folder's lock, so a Lease from the same folder has lost its holder."""
    return {
        item["metadata"]["name"]
        for item in objects
        if (item["kind"], item["metadata"].get("namespace")) == ("Lease", DEFAULT_NAMESPACE)
        and item["spec"]["holderIdentity"] != _holder(workspace)
        and time.time() - parse_time(item["spec"]["renewTime"]) < _LEASE_SECONDS
    }


def refuse_if_in_progress(kubectl: Kubectl, workspace: Workspace, name: str = "") -> None:
    """Refuse while the named retrieval, or any, is running in another folder."""
    running = _in_progress(kubectl.list_all(["leases"], TEMPORARY_LABEL), workspace)
    if name in running or (running and not name):
        raise UserError(
            f"someone's `snapshots get` is using {name or min(running)}. Nothing was changed",
            f"run this again when it has ended, or {_LEASE_SECONDS // 60} minutes after it was "
            "killed",
        )


def delete_abandoned(
    kubectl: Kubectl, google: Google, volumes: Sequence[Volume], workspace: Workspace, ui: UI
) -> None:
    """Delete what killed commands left. List `volumes` first, so that none is newer than this."""
    objects = kubectl.list_all(_KINDS, TEMPORARY_LABEL)
    by_name = {volume.name: volume for volume in volumes}
    names = {*by_name, *(item["metadata"]["name"] for item in objects)}
    for name in sorted(names - _in_progress(objects, workspace)):
        ui.info(f"Removing what an earlier `snapshots get` left: {by_name.get(name, name)}.")
        delete(kubectl, google, name, by_name.get(name), ui)


def delete(kubectl: Kubectl, google: Google, name: str, volume: Volume | None, ui: UI) -> None:
    """Delete one retrieval. Its volume is billed, so that goes even if Kubernetes is down."""
    own = f"{TEMPORARY_LABEL}={name}"
    try:
        kubectl.delete(kubectl.list_all(_KINDS, own))
        # A node would hang on a server that was deleted while it was mounted.
        wait_until(
            lambda: not kubectl.list_all(["pods", "persistentvolumes"], own),
            "Unmounting the backup",
            _UNMOUNT_SECONDS,
            ui,
        )
    except KubectlError as error:
        ui.info(f"The next `snapshots get` removes {name} from Kubernetes. {error.message}")
    if volume:
        temporary.delete(google, volume, ui)
