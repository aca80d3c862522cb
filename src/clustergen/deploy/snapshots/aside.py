"""Data that is set aside is forgotten by Terraform, and kept by Google."""

from contextlib import ExitStack
from dataclasses import replace

from clustergen.clients.workspace import data_dir
from clustergen.components.storage.render import DISK, SCRATCH, SHARE, SHARE_GUARD
from clustergen.deploy.deployment import Deployment
from clustergen.deploy.lifecycle import Hooks
from clustergen.deploy.plan_summary import ResourceChange
from clustergen.deploy.snapshots import guard
from clustergen.deploy.snapshots.inventory import Inventory, Volume
from clustergen.errors import UserError
from clustergen.terraform.policy import ResourceRef, last
from clustergen.terraform.records import Planned, dig
from clustergen.terraform.tfjson import OWNER_LABEL

_ATTACHMENT = "google_compute_disk_resource_policy_attachment.nfs_snapshots"


def inventory(deployment: Deployment) -> Inventory:
    return Inventory(deployment.google, deployment.config, deployment.state)


def set_aside(deployment: Deployment, hooks: Hooks, undo: ExitStack) -> None:
    """Forget the data if the configuration wants other data, or none. `undo` takes it back."""
    going = []
    for stored, policy in guard.data_resources(deployment.state, deployment.policies):
        wanted = deployment.config.stated(stored.address)
        if policy.locate(wanted) != policy.locate(stored.values):
            going += [SHARE, SHARE_GUARD] if stored.address == SHARE else [stored.address]
        elif objection := policy.safety.data_loss_edit(
            stored.values, wanted, deployment.ui.command
        ):
            raise guard.refusal(policy.label(stored.values), objection)
    found = inventory(deployment)
    if going or found.half_set_aside:
        hooks.before_set_aside(deployment)
    for volume in found.in_use:
        if volume.address in going or volume is found.half_set_aside:
            deployment.ui.info(f"To be set aside, with all its files: {volume}.")
    if SCRATCH in going:
        stored = deployment.state.resources[SCRATCH]
        label = deployment.policy(stored).label(stored.values)
        deployment.ui.info(f"To be set aside, with all the files of /scratch: {label}.")
    if going:
        undo.callback(deployment.remember, deployment.forget(going))


def forget_blank_disk(deployment: Deployment, undo: ExitStack) -> list[ResourceChange]:
    """Return the deletion of a data disk that no server has ever had, if it blocks an edit.

    A stockout leaves such a disk. Terraform would refuse to delete it, so the state forgets it.
    """
    if not guard.may_have_blank_disk(deployment.state):
        return []
    disks = [address for address in (DISK, SCRATCH) if address in deployment.state.resources]
    return [change for address in disks for change in _forget_if_blank(address, deployment, undo)]


def _forget_if_blank(address: str, deployment: Deployment, undo: ExitStack) -> list[ResourceChange]:
    stored = deployment.state.resources[address]
    policy, wanted = deployment.policy(stored), deployment.config.stated(address)
    ref = policy.locate(stored.values)
    if not ref or not policy.safety.data_loss_edit(stored.values, wanted, deployment.ui.command):
        return []
    disk = deployment.google.find(ref.api, ref.path)
    if not disk or any(key.startswith(("lastAttach", "lastDetach", "source")) for key in disk):
        return []
    if disk.get("users"):
        return []
    going = [DISK, _ATTACHMENT] if address == DISK else [address]
    undo.callback(deployment.remember, deployment.forget(going))
    change = Planned(f"{address}_blank", stored.type, stored.key, "delete", stored.values, {})
    return [
        ResourceChange(change, policy, "no server has ever used it, so it is empty", untracked=ref)
    ]


def refuse_to_finish_unasked(deployment: Deployment) -> None:
    """Keep a routine apply from finishing a restore that was interrupted before confirmation."""
    if volume := inventory(deployment).half_set_aside:
        key = "name" if volume.kind == "filestore" else "disk_name"
        raise UserError(
            f"a restore, or an `apply --set-aside`, was not finished: the share was "
            f"{volume.label}, and the spec no longer uses that. Nothing was changed",
            f"to finish it, run `{deployment.ui.command('apply --set-aside')}`. To undo it, "
            f"put back the spec that had `{key}: {volume.name}` under `nfs`; a restore keeps a "
            f"copy in {data_dir.path(deployment.workspace, 'backups')}",
        )


def with_newest_snapshot(deployment: Deployment, change: ResourceChange) -> ResourceChange:
    """Point to the newest snapshot, so that an empty or old share is not taken for the real one."""
    if (
        not (change.policy.safety.is_protected and change.policy.safety.snapshot_attribute)
        or change.action != "create"
    ):
        return change
    kind = "filestore" if change.planned.address == SHARE else "vm"
    try:
        ready = [
            s for s in inventory(deployment).snapshots if (s.kind, s.status) == (kind, "ready")
        ]
    except UserError:
        return change
    source = last(dig(change.planned.after, change.policy.safety.snapshot_attribute) or "")
    if not ready or ready[-1].name == source:
        return change
    newest = ready[-1]
    taken = f", from {newest.created:%Y-%m-%d}," if newest.created else ""
    restore = deployment.ui.command(f"snapshots restore {newest.name}")
    remark = f"the newest snapshot{taken} is not used; for its files, run `{restore}` instead"
    return replace(change, remarks=(*change.remarks, remark))


def holding_the_network(deployment: Deployment) -> list[Volume]:
    """Return the Filestore instances that are on Terraform's network but not in its state."""
    network = deployment.state.resources.get(deployment.policies.own_network)
    if network is None:
        return []
    known = {stored.values.get("id") for stored in deployment.state.resources.values()}
    return [
        share
        for share in inventory(deployment).shares
        if last(dig(share.values, "networks.network") or "") == network.values["name"]
        and share.ref.path not in known
    ]


def refuse_to_delete_a_held_network(deployment: Deployment) -> None:
    for share in holding_the_network(deployment):
        deployment.discard_plan()
        raise UserError(
            f"this would delete the network of {share.label}, which Google refuses",
            "undo that edit; or, if it is set aside and no longer needed, run "
            f"`{deployment.ui.command(f'snapshots delete {share.name}')}` first",
        )


def relabel_after_rename(deployment: Deployment) -> None:
    """Give the new name to snapshots and unused volumes, which only their label identifies.

    Call this before the apply, while the state still has the old name and both names count.
    """
    old, new, google = deployment.name, deployment.config.name, deployment.google
    if old == new:
        return
    found = inventory(deployment)
    places = [volume.ref for volume in found.unused]
    places += [ResourceRef(s.api, s.path) for s in found.snapshots if s.owner == old]
    if not places:
        return
    with deployment.ui.progress(f"Labelling snapshots and set-aside data with the name {new}"):
        for api, path, *_ in places:
            body = google.get(api, path)
            labels = {"labels": body.get("labels", {}) | {OWNER_LABEL: new}}
            if api == "file":
                operation = google.patch(api, path, labels, updateMask="labels")
            else:
                fingerprint = {"labelFingerprint": body.get("labelFingerprint")}
                operation = google.post(api, f"{path}/setLabels", labels | fingerprint)
            google.wait(api, operation, path)
