"""`diff` predicts what a change to a spec would do and cost, with no Terraform and no Google."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from clustergen.components.edits import Edit, find_edits, is_reordered
from clustergen.deploy.diff import access, attribution, costs
from clustergen.deploy.diff.effects import Effect, Predictor, SpecChange
from clustergen.diagnostics import errors_in
from clustergen.errors import UserError
from clustergen.pipeline import ValidatedSpec
from clustergen.spec import schema
from clustergen.terraform.policy import Command, DataLossEdit
from clustergen.text import counted, either

_WHOLE_SPEC = Edit((), None, None)
_NO_EFFECT = "what is built stays the same"


@dataclass(frozen=True)
class Comparison:
    name: str
    noun: str  # The spec builds a cluster or a sweep.
    changes: list[SpecChange]  # The most severe change comes first.
    effects: list[Effect]  # All the edits together have one effect on each resource.
    costs: costs.CostComparison
    no_effect: list[tuple[Edit, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def compare(
    old: ValidatedSpec[object] | None, new: ValidatedSpec[object] | None, command: Command
) -> Comparison:
    """Compare two specs. None stands for a spec that does not exist, and one of the two must."""
    present = new or old
    assert present
    if old and old.kind.name != present.kind.name:
        raise UserError(
            f"a spec of kind {old.kind.name} cannot become one of kind {present.kind.name}",
            "destroy the old one, and build the new one in a folder of its own",
        )
    predictor = Predictor(present.kind.resources(), present.kind.edit_notes(), command)
    sides = (
        attribution.render(s.kind, s.data, s.read) if s else attribution.NOTHING for s in (old, new)
    )
    whole = attribution.predict(predictor, *sides)
    plan = (one.change for one in whole.plan.resources.values())
    effects = [*predictor.effects(plan, whole.plan.forced), *whole.other_effects]
    effects = [effect for effect in effects if effect.action != "no-op"]
    no_effect: list[tuple[Edit, str]] = []
    if old and new:
        changes, no_effect = _changes_by_key(predictor, whole, old, new)
        changes += _unattributed(changes, effects)
    else:  # Removing a spec involves no apply, so nothing is refused.
        effects = [
            replace(e, refusal=None, guarded=False) for e in effects if new or e.action == "delete"
        ]
        changes = [SpecChange(_WHOLE_SPEC, effects)]
    changes.sort(
        key=lambda change: (
            -change.severity,
            not change.ends_jobs,
            not change.new_access,
            change.minor,
        )
    )
    notes = list(_notes(old, new, predictor.policies.noun, command))
    if old and new and any(effect.action == "replace" for effect in effects):
        notes += predictor.edit_notes.replacement_notes
    name, noun = present.common.name, predictor.policies.noun
    return Comparison(name, noun, changes, effects, costs.compare(old, new), no_effect, notes)


def _changes_by_key(
    predictor: Predictor,
    whole: attribution.Prediction,
    old: ValidatedSpec[object],
    new: ValidatedSpec[object],
) -> tuple[list[SpecChange], list[tuple[Edit, str]]]:
    """Return the edits that have effects, and the others, each with a note that says why not."""
    notes = predictor.edit_notes
    changes, no_effect = [], []
    new_access = list(access.compare(old, new, notes))
    edits = find_edits(old.data, new.data, schema.expanded(new.kind.name), notes)
    for edit in (*edits, *_edited_files(old, new, notes.file_keys)):
        alone = list(attribution.predict_alone(predictor, edit, old, new))
        effects = attribution.effects_of_edit(predictor, whole, alone)
        if real := [effect for effect in effects if effect.action != "no-op"]:
            granted = tuple(one.text for one in new_access if one.follows_from(edit))
            changes.append(
                SpecChange(edit, real, _project_move(edit, predictor.policies.noun), granted)
            )
        else:
            remarks = [f"{e.what}: {remark}" for e in effects for remark in e.remarks]
            no_effect.append(
                (edit, "; ".join(remarks) or notes.no_effect.get(edit.key, _NO_EFFECT))
            )
    for key, note in notes.ordered_lists.items():
        if is_reordered(old.data.get(key, []), new.data.get(key, [])):
            no_effect.append((Edit((key,), None, None), note))
    return changes, no_effect


def _edited_files(
    old: ValidatedSpec[object], new: ValidatedSpec[object], file_keys: Collection[str]
) -> Iterator[Edit]:
    """Yield an edit for each key that names the same file, if that file's content differs."""
    for key in file_keys:
        path = new.data.get(key)
        # If the file cannot be read, its effects are reported for the spec as a whole.
        with suppress(UserError):
            if path and path == old.data.get(key) and old.read(path) != new.read(path):
                yield Edit((key,), path, path)


def _project_move(edit: Edit, noun: str) -> DataLossEdit | None:
    if edit.path != "project":
        return None
    way = f"put `project: {edit.old}` back, and use a new folder for a {noun} in {edit.new}"
    return DataLossEdit(f"a {noun} cannot move to another project", way)


def _unattributed(changes: Sequence[SpecChange], effects: Sequence[Effect]) -> list[SpecChange]:
    """Return one change for the effects that only several edits together bring about."""
    attributed = {
        (effect.address, effect.action) for change in changes for effect in change.effects
    }
    rest = [effect for effect in effects if (effect.address, effect.action) not in attributed]
    return [SpecChange(_WHOLE_SPEC, rest)] if rest else []


def _notes(
    old: ValidatedSpec[object] | None,
    new: ValidatedSpec[object] | None,
    noun: str,
    command: Command,
) -> Iterator[str]:
    if new is None:
        yield (
            f"Removing a spec deletes nothing by itself: the {noun} keeps running and is billed. "
            "Run "
            "`clustergen destroy` first, which keeps the data unless given `--delete-data`."
        )
    if old and new and new.manual_setup and not old.manual_setup:
        yield (
            f"This edit deletes nothing by itself: a {noun} that was applied keeps running on "
            "Google Cloud and is billed, and `generate` refuses the edit in its folder. Run "
            "`clustergen destroy` first, or copy the spec to a new folder."
        )
    if old and (errors := errors_in(old.warnings)):
        codes = either(dict.fromkeys(found.code for found in errors), 4, "and")
        yield (
            f"The old spec has {counted(len(errors), 'error')} under today's rules ({codes}). It "
            "is compared as "
            "if it had been applied."
        )
    if old and new and old.common.state != new.common.state:
        was, now = (
            f"gs://{state.bucket}/{state.prefix}" if state else "the spec's folder"
            for state in (old.common.state, new.common.state)
        )
        yield (
            f"The state moves from {was} to {now}. Run `{command('apply')}` in a folder that has "
            "used the old location: a fresh clone would find no state."
        )
