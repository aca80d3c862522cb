"""This module reads `storage`, which gives a file server quotas and a second disk for scratch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from clustergen.components.names import derived
from clustergen.components.storage.spec import Nfs


@dataclass(frozen=True)
class Quotas:
    """A quota of 0 is no limit."""

    home_gb: int
    scratch_gb: int
    scratch_size_gb: int
    scratch_disk: str


def build(spec: Mapping[str, Any], nfs: Nfs) -> Quotas | None:
    """Return None unless the spec has `storage`, and a server that can do it."""
    if "storage" not in spec or nfs.is_filestore:
        return None
    home, scratch = (spec["storage"].get(key, {}) for key in ("home", "scratch"))
    return Quotas(
        home_gb=home.get("quota_gb", 0),
        scratch_gb=scratch.get("quota_gb", 0),
        scratch_size_gb=scratch.get("size_gb", nfs.size_gb),
        scratch_disk=scratch.get("disk_name", derived(nfs.name, "scratch")),
    )
