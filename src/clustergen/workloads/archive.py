"""The cluster's controller copies pods and Jobs into Records, which this module reads.

The copies hold no secret, so every member may read them, and they outlast the originals.
"""

from collections.abc import Iterable
from urllib.parse import quote

from clustergen.clients.kubectl import Object
from clustergen.kinds.gke.render.controller import GROUP

# A Record has these labels. The last two say when its object and its Job were deleted.
NAMESPACE, JOB = "clustergen/namespace", "clustergen/job"
GONE, ARCHIVED = "clustergen/gone", "clustergen/archived"

PATH = f"/apis/{GROUP}/v1/records"
HEARTBEAT_PATH = f"{PATH}/controller"
_STALE_SECONDS = 180


def path(*selectors: str) -> str:
    return f"{PATH}?labelSelector={quote(','.join(selectors))}"


def copies(answer: Object, kind: str) -> list[Object]:
    """Return the pods or Jobs. Each has its `pool`, and in `gone` when it was deleted, or 0."""
    return [
        record["object"]
        | {"pool": record.get("pool", ""), "gone": int(record["metadata"]["labels"].get(GONE, 0))}
        for record in answer.get("items") or ()
        if record.get("object", {}).get("kind") == kind
    ]


def heartbeat_in(answer: Object) -> Object | None:
    """Return the controller's own Record, from a list that no Job or namespace narrowed."""
    return next((record for record in answer.get("items") or () if "seen" in record), None)


def merge_with_originals(originals: Iterable[Object], recorded: Iterable[Object]) -> list[Object]:
    """Return each object once. An original wins over its copy, which may be a moment older."""
    by_uid = {item["metadata"]["uid"]: item for item in recorded}
    for item in originals:
        uid = item["metadata"]["uid"]
        by_uid[uid] = item | {"pool": by_uid.get(uid, {}).get("pool", "")}
    return list(by_uid.values())


def controller_warning(heartbeat: Object | None, now: float) -> str:
    """Return a sentence on why the copies may be out of date, or nothing if they are current."""
    if heartbeat is None:
        return (
            "The cluster's controller has not started; the administrator installs it with "
            "`clustergen apply`."
        )
    if (silence := now - heartbeat["seen"]) > _STALE_SECONDS:
        return (
            f"The cluster's controller has been silent for {silence / 60:,.0f} minutes; the "
            "administrator can see why with `clustergen why clustergen-system/controller`."
        )
    return ""
