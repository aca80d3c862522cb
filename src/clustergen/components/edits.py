"""An edit is one key in which two specs differ. `diff` finds the edits, and tries each alone."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clustergen.spec.schema import Schema

Data = Mapping[str, Any]

COMMON_NOTES = {
    "ignore": "it decides only which problems are ignored",
    "output": "it only names the rendered file",
    "credentials": "it decides only who runs Terraform",
    "state": "it decides only where the state is kept",
    "budget": "it changes only what clustergen's own checks allow",
}


@dataclass(frozen=True)
class EditNotes:
    """A kind gives `diff` the facts about edits that its rendered files do not show."""

    # These sections only hold keys, so an absent one is the same as an empty one.
    plain_sections: Collection[str] = ()
    # Each of these lists is one edit, because an absent one is not the same as an empty one.
    atomic_lists: Collection[str] = ()
    # Each top-level key whose edit may build nothing has a note that says why.
    no_effect: Mapping[str, str] = field(default_factory=dict)
    # Each list whose order matters has a note that says how.
    ordered_lists: Mapping[str, str] = field(default_factory=dict)
    # A change ends jobs if a remark from its resource's policy contains one of these phrases.
    job_ending_phrases: Collection[str] = ()
    # These notes are shown when a change replaces any resource.
    replacement_notes: Collection[str] = ()
    # These top-level keys name a file, whose content can change while the key stays the same.
    file_keys: Collection[str] = ()
    # Each file that users copy to their own hosts, where no Terraform runs, has a note.
    copied_files: Mapping[str, str] = field(default_factory=dict)
    # Given the copied files before and after, this returns why the cluster starts empty, or None.
    reset_reason: Callable[[Mapping[str, str], Mapping[str, str]], str | None] = lambda *_: None
    # Given the files before and after, this says what happens to the containers, if there are any.
    container_note: Callable[[Mapping[str, str], Mapping[str, str]], str | None] = lambda *_: None
    # The kind has a share even when the spec has no `nfs` key.
    always_has_share: bool = False
    # Anyone who can log in can run jobs, until the spec lists its first member.
    open_without_members: bool = False
    # Besides their own folder, members see only the folders that the file server lists.
    members_share_folders: bool = False


class NamedItem(NamedTuple):
    """A list's item is identified by its name in the old spec and its name in the new one."""

    old: str
    new: str
    position: int  # A removed item keeps its index in the old spec.


@dataclass(frozen=True)
class Edit:
    """An edit holds a key's old and new values. A value is None if the key is absent."""

    steps: tuple[str | NamedItem, ...]
    old: Any
    new: Any

    @property
    def path(self) -> str:
        parts = (f"[{s.position}]" if isinstance(s, NamedItem) else f".{s}" for s in self.steps)
        return "".join(parts).removeprefix(".")

    @property
    def key(self) -> str:
        """Return the top-level key."""
        return str(self.steps[0]) if self.steps else ""

    @property
    def item(self) -> str:
        """Return the name of the list item that the edit is in, such as a pool."""
        return next((step.new for step in self.steps if isinstance(step, NamedItem)), "")

    @property
    def is_item(self) -> bool:
        """Return whether the edit adds or removes a whole list item."""
        return bool(self.steps) and isinstance(self.steps[-1], NamedItem)

    def applied_alone(self, data: Data, value: Any) -> Data:
        """Return a spec with this key set, and without the item's neighbours, which can be many."""
        result: Data = _with_value(data, self.steps, value)
        return result


def find_edits(old: Data, new: Data, schema: Schema, notes: EditNotes) -> Iterator[Edit]:
    """Yield each key in which the two specs differ."""

    def walk(
        was: Any, now: Any, schema: Schema, steps: tuple[str | NamedItem, ...]
    ) -> Iterator[Edit]:
        if was == now:
            return
        is_there = (was is not None and now is not None) or steps[-1] in notes.plain_sections
        has_names = "name" in schema.get("items", {}).get("properties", {})
        if has_names and steps[-1] not in notes.atomic_lists:
            for named, first, second in _match_items(was or [], now or []):
                yield from walk(first, second, schema["items"], (*steps, named))
        elif "properties" in schema and is_there:
            was, now = was or {}, now or {}
            for key in {**now, **was}:
                yield from walk(
                    was.get(key), now.get(key), schema["properties"][key], (*steps, key)
                )
        else:
            yield Edit(steps, was, now)

    return walk(old, new, schema, ())


def _name(item: Data) -> str:
    """Return what tells an item from the others. One of Slurm's members can be a Linux group."""
    return str(item.get("name") or f"group {item['group']}")


def is_reordered(old: list[Data], new: list[Data]) -> bool:
    """Return whether the items that both lists have come in a different order."""
    was, now = ([_name(item) for item in items] for items in (old, new))
    both = set(was) & set(now)
    return [name for name in was if name in both] != [name for name in now if name in both]


def _match_items(
    old: list[Data], new: list[Data]
) -> Iterator[tuple[NamedItem, Data | None, Data | None]]:
    """Pair old and new items. One that differs from a removed one only in name was renamed."""
    by_name, staying = {_name(item): item for item in old}, {_name(item) for item in new}
    gone = {index: item for index, item in enumerate(old) if _name(item) not in staying}
    for index, item in enumerate(new):
        before = by_name.get(_name(item))
        if before is None:
            alike = [n for n, other in gone.items() if {**other, "name": _name(item)} == item]
            before = gone.pop(index if index in alike else alike[0]) if alike else None
        yield NamedItem(_name(before or item), _name(item), index), before, item
    for index, item in gone.items():
        yield NamedItem(_name(item), _name(item), index), item, None


def _with_value(data: Any, steps: tuple[str | NamedItem, ...], value: Any) -> Any:
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    if isinstance(step, NamedItem):
        item = next((item for item in data or () if _name(item) in (step.old, step.new)), None)
        edited = _with_value(item, rest, value)
        return [] if edited is None else [edited]
    section = {**(data or {}), step: _with_value((data or {}).get(step), rest, value)}
    return {key: item for key, item in section.items() if item is not None}
