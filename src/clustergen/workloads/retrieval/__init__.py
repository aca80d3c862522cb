"""A retrieval copies files from a snapshot to the share, through a volume that it then deletes.

`manifests` has its Kubernetes objects, and `copying` follows its pod.
"""

import re
import secrets
import shlex
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from clustergen.catalog.cost import Price
from clustergen.clients import process
from clustergen.clients.auth import credentials
from clustergen.clients.google import Google, GoogleError
from clustergen.clients.kubectl import ForbiddenError
from clustergen.components.members.objects import CLAIM
from clustergen.components.names import derived
from clustergen.components.storage.snapshots import Snapshot
from clustergen.deploy import backups
from clustergen.deploy.hooks.gke import retrievals
from clustergen.deploy.hooks.gke.access import DEFAULT_NAMESPACE
from clustergen.deploy.snapshots import temporary
from clustergen.deploy.snapshots.inventory import Inventory, Volume
from clustergen.deploy.ui import UI
from clustergen.errors import UsageError, UserError
from clustergen.kinds.gke.spec import Cluster
from clustergen.terraform.records import State
from clustergen.text import either
from clustergen.workloads.connection import ClusterSession, ClusterTarget
from clustergen.workloads.model import ShareMounts
from clustergen.workloads.retrieval import copying, manifests
from clustergen.workloads.retrieval.copying import Outcome

_LONGEST_REQUEST = 100_000  # Linux takes no argument over 128 KiB.


class Retrieved(NamedTuple):
    snapshot: Snapshot
    hourly: Price
    outcomes: list[Outcome]


def run(
    target: ClusterTarget,
    name: str,
    typed: Sequence[str],
    ui: UI,
    on_copied: Callable[[Retrieved], None],
) -> None:
    """Bring the paths back. `on_copied` is called before the clean-up, which may fail.

    The caller must hold the folder's lock.
    """
    session = target.connect()
    share, kubectl, workspace = session.share, session.kubectl, target.workspace
    paths = _from_the_top(typed, share)
    config = target.validated.rendered_config()
    login = credentials.find_or_own(config.credentials, workspace.folder)
    found = Inventory(Google(login, config.project), config, State())
    try:
        snapshot = _find(found, name, ui)
        _require_claim_and_driver(session, snapshot)
    except (GoogleError, ForbiddenError) as error:
        if isinstance(error, GoogleError) and (error.status != 403 or error.is_rate_limit):
            raise
        command = shlex.join(["clustergen", "snapshots", "get", name, *map(share.path, paths)])
        raise UserError(
            f"only the cluster's administrator can open a backup: {error.message}",
            f"send them this command: {command}",
        ) from None
    retrievals.delete_abandoned(kubectl, found.google, found.temporary, workspace, ui)
    requests = _requests(snapshot, session.cluster, found)
    volume = requests[0].volume
    suffix = f".from-{snapshot.name}"
    _confirm(snapshot, volume, list(map(share.path, paths)), suffix, ui)
    with retrievals.leased(kubectl, volume.name, workspace):
        try:
            made = _create(found, requests, ui)
            kubectl.create(manifests.objects(made, session.pools, manifests.request(paths, suffix)))
            outcomes = copying.follow(session, volume.name, paths, share, ui)
            on_copied(Retrieved(snapshot, made.monthly.hourly, outcomes))
        finally:
            with process.ignoring_interrupts():
                retrievals.delete(kubectl, found.google, volume.name, volume, ui)


def _from_the_top(typed: Sequence[str], share: ShareMounts) -> list[str]:
    """Return each path from the top of the share, without those that lie inside another."""
    whole, paths = ShareMounts(share.nfs, None), []
    for text in typed:
        view = whole if text.removeprefix(":").startswith("/") else share
        path = PurePosixPath(view.resolve(text)).relative_to(share.nfs.mount_path)
        if not path.parts:
            hint = "name files or folders in it; `clustergen snapshots restore` brings back all"
            raise UsageError(f"{share.nfs.mount_path} is the whole share", hint)
        paths.append(path)
    unique = dict.fromkeys(paths)
    outermost = [str(path) for path in unique if unique.keys().isdisjoint(path.parents)]
    if len(manifests.request(outermost, "")) > _LONGEST_REQUEST:
        raise UsageError(f"{len(typed):,} paths are too many", "name the folders that hold them")
    return outermost


def _find(found: Inventory, name: str, ui: UI) -> Snapshot:
    """Find it by name, or by the day in UTC on or before which it was the last to be taken."""
    listing = f"`{ui.command('snapshots list')}` lists them"
    if re.fullmatch(r"\d{4}-\d\d-\d\d", name):
        ready = (s for s in reversed(found.snapshots) if s.status == "ready")
        if last := next((s for s in ready if s.created and str(s.created.date()) <= name), None):
            return last
        raise UserError(f"{found.config.name} has no snapshot from {name} or before", listing)
    source = backups.find_by_name(found, found.every_snapshot, name, ui)
    if isinstance(source, Volume):
        raise UserError(f"{source.label} is not a snapshot", f"name a snapshot of it; {listing}")
    if source.status != "ready":
        raise UserError(f"the snapshot {name} is {source.status}", f"name another; {listing}")
    return source


def _require_claim_and_driver(session: ClusterSession, snapshot: Snapshot) -> None:
    """Find out before anything is billed that the pod could not start."""
    lists = {
        "claims": f"/api/v1/namespaces/{DEFAULT_NAMESPACE}/persistentvolumeclaims",
        "drivers": "/apis/storage.k8s.io/v1/csidrivers",
    }
    names = {
        key: [item["metadata"]["name"] for item in answer["items"]]
        for key, answer in session.kubectl.read(lists).items()
    }
    if CLAIM not in names["claims"]:
        raise UserError("the cluster has no claim for the share", "run `clustergen apply`")
    if snapshot.kind == "vm" and manifests.DISK_DRIVER not in names["drivers"]:
        common = session.cluster.common
        raise UserError(
            "the cluster cannot attach a disk, because its persistent disk CSI driver is off",
            f"run `gcloud container clusters update {common.name} --location "
            f"{session.cluster.location} --project {common.project} "
            "--update-addons=GcePersistentDiskCsiDriver=ENABLED`",
        )


def _requests(snapshot: Snapshot, cluster: Cluster, found: Inventory) -> list[temporary.Request]:
    """Return the volume to make, and then any cheaper one that draws on another quota."""
    common, pool = cluster.common, cluster.default_pool
    name = derived(common.name, f"get-{secrets.token_hex(3)}")
    if snapshot.kind == "filestore":
        return [temporary.filestore(snapshot, name, common, cluster.network, found)]
    zone, shape = common.zone if common.zone in pool.zones else pool.zones[0], pool.machine.shape
    types = [shape.default_disk_type, *({"pd-standard"} & {*shape.disk_types})]
    return [temporary.disk(snapshot, name, common, zone, each) for each in types]


def _create(found: Inventory, requests: Sequence[temporary.Request], ui: UI) -> Volume:
    for request in requests[:-1]:
        try:
            return temporary.create(found.google, request, ui)
        except GoogleError as error:
            if error.reason not in ("QUOTA_EXCEEDED", "quotaExceeded"):
                raise
            ui.info("The quota for SSDs is used up, so a slower and cheaper disk is made.")
    return temporary.create(found.google, requests[-1], ui)


def _confirm(snapshot: Snapshot, volume: Volume, paths: Sequence[str], suffix: str, ui: UI) -> None:
    taken = f", taken on {snapshot.created:%Y-%m-%d at %H:%M} UTC" if snapshot.created else ""
    hourly = volume.monthly.hourly
    price = "has no known price" if hourly.usd is None else f"costs {hourly} an hour"
    ui.info(
        f"This copies {either(paths, 5, 'and')} from {snapshot.name}{taken}. Nothing is "
        f"overwritten: if a name is taken, the copy's name ends in {suffix}."
    )
    ui.info(
        f"It makes {volume.label} ({volume.policy.display.describe(volume.values)}), which {price}"
        ", and deletes it afterwards, even after Ctrl-C."
    )
    if not ui.confirm(f"Get the files from {snapshot.name}?"):
        hint = "answer yes in a terminal, or add --yes"
        raise UserError("that was not confirmed, so nothing was made", hint)
