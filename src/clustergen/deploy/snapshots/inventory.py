"""An `Inventory` lists a file server's data in use, what is set aside, and its snapshots."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import NamedTuple, TypeVar

from clustergen.catalog import defaults_v1, prices
from clustergen.catalog.cost import Price
from clustergen.clients.google import Google, GoogleError, Json
from clustergen.components.storage import cost, snapshots
from clustergen.components.storage.render import DISK, SCRATCH, SCRATCH_KEY, SHARE
from clustergen.components.storage.resources import POLICIES
from clustergen.components.storage.snapshots import Snapshot, without_project
from clustergen.pipeline import kind_named
from clustergen.terraform.policy import ResourcePolicy, ResourceRef, last
from clustergen.terraform.records import State, Values, dig
from clustergen.terraform.rendered_config import RenderedConfig, owner
from clustergen.text import counted

_Found = TypeVar("_Found")

# This label marks what `snapshots get` makes, at Google and in Kubernetes.
TEMPORARY_LABEL = "clustergen-temporary"

_ADDRESSES = {"vm": DISK, "filestore": SHARE}
_OVERDUE = timedelta(days=2)
_LONG_AGO = datetime.min.replace(tzinfo=timezone.utc)


@dataclass(frozen=True)
class Volume:
    """A volume is a data disk or a Filestore instance. Its `values` have Terraform's names."""

    kind: str  # This is a value of `nfs.type`.
    ref: ResourceRef
    values: Values
    body: Json

    @property
    def address(self) -> str:
        return SCRATCH if SCRATCH_KEY in self.values["labels"] else _ADDRESSES[self.kind]

    @property
    def policy(self) -> ResourcePolicy:
        return POLICIES[self.address]

    @property
    def name(self) -> str:
        return last(self.ref.path)

    @property
    def label(self) -> str:
        return self.policy.label(self.values)

    @property
    def is_temporary(self) -> bool:
        return TEMPORARY_LABEL in self.values["labels"]

    @property
    def region(self) -> str:
        return defaults_v1.region_of(self.ref.path.split("/")[3])

    @property
    def monthly(self) -> Price:
        hourly = self.policy.billing.hourly
        return hourly(self.values, prices.bundled()).monthly if hourly else Price(None)

    @property
    def snapshot_monthly(self) -> Price:
        """Return the most that a snapshot costs. Only the blocks that were written are stored."""
        size_gb = self.values.get("size") or dig(self.values, "file_shares.capacity_gb")
        return cost.snapshots_price(self.kind, size_gb, self.region, prices.bundled()).monthly

    def __str__(self) -> str:
        return (
            f"{self.label}, {self.policy.display.describe(self.values)}, {per_month(self.monthly)}"
        )


def per_month(price: Price) -> str:
    return "not priced here" if price.usd is None else f"{price} a month"


class _VolumeRef(NamedTuple):
    """A state or a configuration names this volume, whether or not Google has it."""

    kind: str
    place: ResourceRef
    owner: str


def _volume_refs(by_address: Mapping[str, Values]) -> list[_VolumeRef]:
    sides = ((kind, at, by_address.get(at, {})) for kind, at in _ADDRESSES.items())
    located = ((kind, POLICIES[at].locate(values), owner(values)) for kind, at, values in sides)
    return [_VolumeRef(kind, place, name) for kind, place, name in located if place]


@dataclass
class Inventory:
    """The state says which data is in use; where it has none, the configuration does."""

    google: Google
    config: RenderedConfig
    state: State
    unchecked: list[str] = field(default_factory=list)  # These say why a list may be short.

    @cached_property
    def _stored(self) -> list[_VolumeRef]:
        stored = self.state.resources
        return _volume_refs({at: stored[at].values for at in _ADDRESSES.values() if at in stored})

    @cached_property
    def _configured(self) -> list[_VolumeRef]:
        return [
            *self._stored,
            *_volume_refs({at: self.config.stated(at) for at in _ADDRESSES.values()}),
        ]

    @property
    def _owners(self) -> set[str]:
        return {self.config.name, *(each.owner for each in self._configured)} - {""}

    @property
    def _project(self) -> str:
        projects = (each.place.path.split("/")[1] for each in self._configured)
        return f"projects/{next(projects, self.config.project)}"

    @cached_property
    def in_use(self) -> list[Volume]:
        """Return one volume, or two if plain Terraform failed halfway through a change of type."""
        if self.half_set_aside:
            return [self.half_set_aside]
        found = (self.at(each.kind, each.place) for each in self._stored or self._configured)
        return list(filter(None, found))

    @cached_property
    def half_set_aside(self) -> Volume | None:
        """Return what the last complete apply served, if the state has since forgotten it."""
        outputs = {} if self._stored else self.state.outputs
        name = outputs.get("nfs_disk") or (outputs.get("nfs_volume") and outputs["nfs_server"])
        return next((v for v in self.unused if v.name == name), None) if name else None

    @property
    def current(self) -> Volume | None:
        return next(iter(self.in_use), None)

    def at(self, kind: str, ref: ResourceRef) -> Volume | None:
        try:
            body = self.google.find(ref.api, ref.path)
        except GoogleError as error:
            if error.api_is_off:
                return None
            raise
        return from_api(kind, ref.path, body) if body else None

    def has_one_named(self, kind: str, name: str) -> bool:
        """Return whether we have the name in any zone, or anyone has it in the configuration's."""
        if any(volume.name == name for volume in (*self.in_use, *self.aside)):
            return True
        address = _ADDRESSES[kind]
        place = POLICIES[address].locate({**self.config.stated(address), "name": name})
        return bool(place and self.at(kind, place))

    @cached_property
    def shares(self) -> list[Volume]:
        """Return every Filestore instance in the project, whoever owns it."""
        found = self._filestores("instances")
        return self._listed("filestore", lambda: [from_api("filestore", *each) for each in found])

    @property
    def aside(self) -> list[Volume]:
        return [volume for volume in self.unused if volume is not self.half_set_aside]

    @cached_property
    def unused(self) -> list[Volume]:
        """Return the volumes that are set aside, or are about to be."""
        return [volume for volume in self._not_served if not volume.is_temporary]

    @property
    def temporary(self) -> list[Volume]:
        """Return the volumes that `snapshots get` is using, or left when it was killed."""
        return [volume for volume in self._not_served if volume.is_temporary]

    @cached_property
    def _not_served(self) -> list[Volume]:
        in_use = {each.place.path for each in self._stored or self._configured}
        scratch = POLICIES[SCRATCH].locate(self.config.stated(SCRATCH))
        if scratch and SCRATCH not in self.state.resources:
            in_use.add(scratch.path)
        # The user's own .tf files may give their disks the cluster's label.
        in_use |= {stored.values.get("id", "") for stored in self.state.resources.values()}
        found = [*self._listed("vm", self._data_disks), *self.shares]
        return [v for v in found if owner(v.values) in self._owners and v.ref.path not in in_use]

    @cached_property
    def every_snapshot(self) -> list[Snapshot]:
        """Return every snapshot in the project, the oldest first."""

        def of_disks() -> Iterator[Snapshot]:
            path = f"{self._project}/global/snapshots"
            for page in self.google.pages("compute", path):
                yield from (
                    snapshots.from_api(f"{path}/{s['name']}", s) for s in page.get("items", ())
                )

        backups = (snapshots.from_api(*each) for each in self._filestores("backups"))
        found = self._listed("vm", of_disks, needed=True)
        found += self._listed("filestore", lambda: backups, needed=True)
        return sorted(found, key=lambda snapshot: snapshot.created or _LONG_AGO)

    @cached_property
    def snapshots(self) -> list[Snapshot]:
        """Return this spec's snapshots, by label or by source. The console adds no label."""
        places = [*(each.place for each in self._configured), *(v.ref for v in self.unused)]
        sources = {without_project(ref.path) for ref in places}
        return [s for s in self.every_snapshot if s.owner in self._owners or s.source in sources]

    def overdue(self, now: datetime) -> str:
        """Return a warning if daily snapshots have lapsed, which nothing else would report."""
        if self.current is None:
            return ""
        source = without_project(self.current.ref.path)
        own = (s for s in self.every_snapshot if s.source == source and s.status == "ready")
        times = (
            snapshots.creation_time(self.current.body),
            *(s.created for s in own if s.is_daily),
        )
        age = now - max(filter(None, times), default=now)
        if age < _OVERDUE:
            return ""
        where = "its schedule in Google's console"
        if self.current.kind == "filestore":
            where = kind_named(self.config.kind).resources().backup_log
        lapse = f"{self.current.label} has had no daily snapshot for {counted(age.days, 'day')}"
        return f"{lapse}. If the cluster was running then, see {where}"

    def _data_disks(self) -> Iterator[Volume]:
        """Yield all disks but boot disks and Kubernetes' own, which have the owner label too."""
        for scope, disk in self.google.aggregated_list(self._project, "disks"):
            is_gkes = any(
                key.startswith(("goog-gke-", "goog-k8s-")) for key in disk.get("labels", {})
            )
            if scope.startswith("zones/") and not is_gkes and "sourceImage" not in disk:
                yield from_api("vm", f"{self._project}/{scope}/disks/{disk['name']}", disk)

    def _filestores(self, collection: str) -> Iterator[tuple[str, Json]]:
        for page in self.google.pages("file", f"{self._project}/locations/-/{collection}"):
            if away := page.get("unreachable"):
                self.unchecked.append(f"Google cannot reach {', '.join(away)}")
            for body in page.get(collection, ()):
                yield f"{self._project}/{without_project(body['name'])}", body

    def _listed(
        self, kind: str, read: Callable[[], Iterable[_Found]], needed: bool = False
    ) -> list[_Found]:
        """Call `read`, and ignore an error for a type of server that the user does not have.

        The user need have no rights over that type.
        """
        try:
            return list(read())
        except GoogleError as error:
            if not error.api_is_off and any(each.kind == kind for each in self._configured):
                if needed:
                    raise
                self.unchecked.append(error.message)
            return []


def from_api(kind: str, path: str, body: Json) -> Volume:
    _, project, _, zone, _, name = path.split("/")
    values = {"project": project, "name": name, "labels": body.get("labels", {})}
    if kind == "vm":
        values |= {"zone": zone, "size": int(body.get("sizeGb", 0)), "type": body.get("type", "")}
        return Volume(kind, ResourceRef("compute", path, "labels"), values, body)
    share = {key: dig(body, f"fileShares.{key}") for key in ("name", "capacityGb")}
    values |= {
        "location": zone,
        "tier": body.get("tier", ""),
        "file_shares": {"name": share["name"], "capacity_gb": int(share["capacityGb"] or 0)},
        "networks": {
            "network": dig(body, "networks.network"),
            "reserved_ip_range": dig(body, "networks.reservedIpRange"),
        },
    }
    return Volume(kind, ResourceRef("file", path, "labels"), values, body)
