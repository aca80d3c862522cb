"""This module works out which edit causes which effect.

The whole change decides what happens. Each edit is then tried alone, both as the first edit of the
old spec and as the last one towards the new spec. An edit is responsible for the arguments that
differ both when it is tried alone and in the whole change.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from clustergen.components.edits import Data, Edit
from clustergen.components.files import Reader
from clustergen.components.network import spec as network_spec
from clustergen.components.project import spec as project_spec
from clustergen.deploy.diff import manifests
from clustergen.deploy.diff.effects import Effect, PredictedPlan, Predictor
from clustergen.kinds import Kind
from clustergen.pipeline import INVALID_SPEC_ERRORS, ValidatedSpec
from clustergen.terraform import rendered_config
from clustergen.terraform.plan_prediction import Configuration, PredictedChange
from clustergen.terraform.plan_prediction.values import Path, overlap
from clustergen.terraform.records import Planned


class RenderedSpec(NamedTuple):
    configuration: Configuration
    objects: manifests.Objects
    copied_files: Mapping[str, str]  # Only a spec that renders no Terraform has any.


NOTHING = RenderedSpec(Configuration("", {}), {}, {})


class Prediction(NamedTuple):
    plan: PredictedPlan
    other_effects: list[Effect]  # These concern Kubernetes objects and copied files.


def render(kind: Kind[Any], data: Data, read: Reader) -> RenderedSpec:
    common = project_spec.build(data)
    files = kind.render(kind.build(data, common, read))
    if common.output not in files:
        return NOTHING._replace(copied_files=files)
    resources = rendered_config.read(files[common.output]).resources
    pods_cidr = network_spec.build(data.get("network", {})).pods_cidr
    return RenderedSpec(
        Configuration(common.project, resources, pods_cidr), manifests.read(files), {}
    )


def predict(predictor: Predictor, old: RenderedSpec, new: RenderedSpec) -> Prediction:
    plan = predictor.plan_between(old.configuration, new.configuration)
    others = [
        *manifests.effects(old.objects, new.objects),
        *_copied_file_effects(predictor, old.copied_files, new.copied_files),
    ]
    return Prediction(plan, others)


def _copied_file_effects(
    predictor: Predictor, old: Mapping[str, str], new: Mapping[str, str]
) -> Iterator[Effect]:
    if old and new and (why := predictor.edit_notes.reset_reason(old, new)):
        yield Effect(
            "cluster", "the cluster", "replace", "", (why,), loses_data=True, ends_jobs=True
        )
        return
    if note := predictor.edit_notes.container_note(old, new):
        ends_jobs = any(phrase in note for phrase in predictor.edit_notes.job_ending_phrases)
        action = "update" if old and new else "create" if new else "delete"
        if old != new:
            yield Effect("containers", "the containers", action, "", (note,), ends_jobs=ends_jobs)
        return
    for name, remark in predictor.edit_notes.copied_files.items():
        if name in old and name in new and old[name] != new[name]:
            yield Effect(name, name, "update", remarks=(remark,))
        elif (name in old) != (name in new):
            yield Effect(name, name, "create" if name in new else "delete")


def predict_alone(
    predictor: Predictor, edit: Edit, old: ValidatedSpec[object], new: ValidatedSpec[object]
) -> Iterator[Prediction]:
    """Predict what one edit does by itself, first to the old spec and then to the new one."""
    names_a_file = edit.key in predictor.edit_notes.file_keys
    for base in (old, new):
        readers = (old.read, new.read) if names_a_file else (base.read, base.read)
        # One edit without the others need not make a valid spec.
        with suppress(*INVALID_SPEC_ERRORS):
            sides = (
                render(new.kind, edit.applied_alone(base.data, value), read)
                for value, read in zip((edit.old, edit.new), readers, strict=True)
            )
            yield predict(predictor, *sides)


def effects_of_edit(
    predictor: Predictor, whole: Prediction, alone: Sequence[Prediction]
) -> list[Effect]:
    """Return the effects of the whole change that one edit, tried `alone`, is responsible for."""
    changes = []
    for address in dict.fromkeys(address for one in alone for address in one.plan.resources):
        tried = [o.plan.resources[address] for o in alone if address in o.plan.resources]
        real = whole.plan.resources.get(address)
        if real and (change := _part_due_to_edit(real, tried)):
            changes.append(change)
    reasons = {a: why for one in alone for a, why in one.plan.forced.items()}
    touched = {effect.address for one in alone for effect in one.other_effects}
    return [
        *predictor.effects(changes, reasons),
        *(e for e in whole.other_effects if e.address in touched),
    ]


def _part_due_to_edit(real: PredictedChange, tried: Sequence[PredictedChange]) -> Planned | None:
    """Narrow a resource's real change to the part that also happens with one edit alone."""
    action = real.change.action
    if action in ("create", "delete"):
        shapes_it = action == "create" and any(one.paths for one in tried)
        return real.change if shapes_it or any(o.change.action == action for o in tried) else None
    paths = [path for path in real.paths if any(_overlaps_any(path, one.paths) for one in tried)]
    if action == "replace" and any(_replaces(one, real) for one in tried):
        return real.restricted_to(paths, action)
    if paths:
        return real.restricted_to(paths, "update")
    # An argument that Terraform ignores may still be worth a remark.
    is_ignored = any(one.change.action == "no-op" and one.is_restated for one in tried)
    return real.restricted_to((), "no-op") if is_ignored and action != "replace" else None


def _replaces(tried: PredictedChange, real: PredictedChange) -> bool:
    if tried.change.action != "replace":
        return False
    # A replacement has no causes if it is forced, or if it follows from another.
    reasons = tried.causes or tried.paths
    return not reasons or any(_overlaps_any(reason, real.paths) for reason in reasons)


def _overlaps_any(path: Path, paths: Sequence[Path]) -> bool:
    return any(overlap(path, other) for other in paths)
