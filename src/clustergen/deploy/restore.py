"""A restore is an edit of the spec, and an apply that sets the present data aside."""

import re
from itertools import chain, count

from clustergen import pipeline
from clustergen.clients.workspace import Workspace, data_dir
from clustergen.components.names import derived
from clustergen.components.storage.render import SCRATCH
from clustergen.components.storage.snapshots import Snapshot
from clustergen.components.storage.spec import Nfs, free_cidr, snapshots_path
from clustergen.deploy import apply, backups, planner
from clustergen.deploy.lifecycle import Hooks
from clustergen.deploy.snapshots.inventory import Inventory, Volume
from clustergen.deploy.ui import UI
from clustergen.errors import UserError
from clustergen.pipeline import ValidatedSpec
from clustergen.spec import editor
from clustergen.spec.reader import read_text
from clustergen.terraform.records import dig

Keys = dict[str, str | None]  # These are keys under `nfs`, and None removes one.


def run(
    workspace: Workspace,
    validated: ValidatedSpec[object],
    name: str,
    request: apply.ApplyRequest,
    hooks: Hooks,
    log: data_dir.Log,
    ui: apply.ApplyUI,
) -> None:
    nfs = validated.file_server
    if nfs is None:
        raise UserError("the spec has no file server to restore to", "add `nfs:` to it")
    found = backups.read_inventory(workspace, validated)
    source = backups.find_by_name(found, found.every_snapshot, name, ui)
    if isinstance(source, Volume):
        keys = _keys_for_volume(source, nfs, validated)
    else:
        keys = _keys_for_snapshot(source, nfs, validated, found)
    text = _edited(workspace, keys, ui)
    restored = _validate(text, validated)
    if isinstance(source, Volume):
        wanted = restored.rendered_config().stated(source.address)
        if objection := source.policy.safety.data_loss_edit(source.values, wanted, ui.command):
            message = f"{source.label} is not as the spec describes it ({objection.edit})"
            raise UserError(message, objection.safe_way.partition(". ")[0] + ", and run this again")
    hooks.before_restore(workspace, found.config, found.state, ui)
    _confirm(source, found, f"{workspace.spec_path} gets {_listed(keys)}", ui)
    request = request._replace(set_aside=True, restored_spec=text)
    apply.run(workspace, restored, request, hooks, log, ui)
    _forget_the_snapshot(workspace, restored, ui)


def _forget_the_snapshot(workspace: Workspace, restored: ValidatedSpec[object], ui: UI) -> None:
    """Remove `from_snapshot`, or the next new share would start from it too, months later."""
    before = workspace.read_spec()
    if read_text(before) != restored.text:  # Someone has edited the spec meanwhile.
        return
    if (text := editor.edit_spec(before, "nfs", {"from_snapshot": None})) and text != before:
        workspace.commit({workspace.spec_path.name: text})
        planner.regenerate(workspace, _validate(text, restored), ui)


def _validate(text: bytes, like: ValidatedSpec[object]) -> ValidatedSpec[object]:
    return pipeline.check(text, like.context.today, known=like.context.catalog, read=like.read)


def _keys_for_volume(volume: Volume, nfs: Nfs, validated: ValidatedSpec[object]) -> Keys:
    if volume.address == SCRATCH:
        raise UserError(
            f"{volume.label} holds only /scratch, and cannot be the share",
            f"to serve it again, use `disk_name: {volume.name}` under `storage.scratch`, and run "
            "`clustergen apply --set-aside`",
        )
    if volume.kind != nfs.type:
        message = f"{volume.label} needs a server of type {volume.kind}"
        raise UserError(message, f"use `type: {volume.kind}` under `nfs`, and run this again")
    keys: Keys = {_name_key(nfs): volume.name, "from_snapshot": None}
    if _has_own_range(nfs, validated):
        keys["cidr"] = dig(volume.values, "networks.reserved_ip_range")
    return keys


def _keys_for_snapshot(
    snapshot: Snapshot, nfs: Nfs, validated: ValidatedSpec[object], found: Inventory
) -> Keys:
    if mismatch := snapshot.restore_mismatch(nfs):
        raise UserError(mismatch.message, mismatch.hint)
    common = validated.common
    nearby = f"{snapshots_path(nfs.type, common.project, common.region)}/"
    keys: Keys = {
        _name_key(nfs): _free_name(nfs, found),
        "from_snapshot": snapshot.path.removeprefix(nearby),
    }
    if _has_own_range(nfs, validated):
        in_use = [dig(share.values, "networks.reserved_ip_range") or "" for share in found.shares]
        if nfs.cidr in in_use:
            keys["cidr"] = free_cidr(nfs.tier, common, validated.network, in_use)
    return keys


def _name_key(nfs: Nfs) -> str:
    return "name" if nfs.is_filestore else "disk_name"


def _has_own_range(nfs: Nfs, validated: ValidatedSpec[object]) -> bool:
    return nfs.is_filestore and not validated.network.host_project


def _free_name(nfs: Nfs, found: Inventory) -> str:
    first = nfs.name if nfs.is_filestore else nfs.disk_name
    stem = re.sub(r"-\d{1,3}$", "", first)
    names = chain([first], (derived(stem, str(number)) for number in count(2)))
    return next(name for name in names if not found.has_one_named(nfs.type, name))


def _edited(workspace: Workspace, keys: Keys, ui: UI) -> bytes:
    if text := editor.edit_spec(workspace.read_spec(), "nfs", keys):
        return text
    raise UserError(
        f"`nfs` in {workspace.spec_path} is written in a way that clustergen cannot safely edit",
        f"give it {_listed(keys)} yourself, and run `{ui.command('apply --set-aside')}`",
    )


def _listed(keys: Keys) -> str:
    return ", ".join(f"`nfs.{key}: {value}`" for key, value in keys.items() if value)


def _confirm(source: Snapshot | Volume, found: Inventory, edit: str, ui: UI) -> None:
    if isinstance(source, Volume):
        ui.info(f"The share goes back to {source.label}, as it was left.")
    else:
        taken = f" on {source.created:%Y-%m-%d at %H:%M} UTC" if source.created else ""
        other = "" if source in found.snapshots else f", which is not {found.config.name}'s"
        origin = source.source.rpartition("/")[2]
        ui.info(f"The share gets the files that {origin}{other} had{taken}.")
    if found.current:
        ui.info(
            f"The current data is kept, and billed in addition to the cluster: {found.current}."
        )
    if found.config.stated(SCRATCH):
        ui.info("/scratch is on a disk of its own, which no snapshot has, so it is not restored.")
    ui.info(f"{edit}. A plan is shown next. If you decline it, the edit is undone.")
    if not ui.confirm(f"Restore {source.name}?"):
        hint = "answer yes in a terminal, or add --yes"
        raise UserError("the restore was not confirmed, so nothing was changed", hint)
