"""This module follows the pod that copies from a backup, and reads what it did with each path."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from clustergen.clients.kubectl import Object, UnreachableError
from clustergen.clients.kubernetes import Pod
from clustergen.clients.polling import poll
from clustergen.deploy.hooks.gke.access import DEFAULT_NAMESPACE
from clustergen.deploy.ui import UI
from clustergen.errors import UserError
from clustergen.text import size_of
from clustergen.workloads import pending
from clustergen.workloads.connection import ClusterSession
from clustergen.workloads.model import ShareMounts

START_SECONDS = 600  # The default pool may have to add a node, and the disk must be attached.
_OUTAGE_SECONDS = 1200  # A zonal control plane is away for some minutes while it is upgraded.
_LONGEST_PAUSE = 10


class Outcome(NamedTuple):
    """The paths are as a job sees them. An outcome has either a `target` or a `cause`."""

    path: str
    target: str = ""
    size: int = 0
    cause: str = ""
    message: str = ""


def follow(
    session: ClusterSession, name: str, paths: Sequence[str], share: ShareMounts, ui: UI
) -> list[Outcome]:
    """Wait for the Job to end, and return an outcome for each path from the top of the share."""
    with ui.progress("Mounting the backup on the default pool"):
        pod = _wait_for_start(session, name)
    with ui.progress("Copying"):
        for _ in poll(growth=1.2, longest=_LONGEST_PAUSE):
            if pod.is_finished:
                break
            if (latest := _pod(session, name)) is None:
                raise UserError(
                    "the pod that copies was deleted, or lost its node",
                    "run this again; only whole copies were put on the share",
                )
            pod = latest
    log = bytearray()
    session.kubectl.logs(pod.raw, log.extend)
    lines = log.decode(errors="replace").splitlines()
    reports = {each["path"]: each for each in (json.loads(t) for t in lines if t.startswith("{"))}
    endings = (each["state"].get("terminated", {}).get("reason") for each in pod.container_statuses)
    why = pod.status.get("reason") or next(endings, None) or pod.phase
    stopped = {"cause": "failed", "detail": f"the pod stopped ({why})"}
    return [_outcome(path, reports.get(path, stopped), share) for path in paths]


def _wait_for_start(session: ClusterSession, name: str) -> Pod:
    for _ in poll(START_SECONDS, growth=1.1, longest=_LONGEST_PAUSE):
        if (pod := _pod(session, name)) and pod.phase != "Pending":
            return pod
    reasons = (each.message for each in pending.explain(session, DEFAULT_NAMESPACE, name))
    raise UserError(
        " ".join(["the pod that copies did not start, so nothing was copied.", *reasons]),
        "`clustergen verify` checks the default pool and the share",
    )


def _pod(session: ClusterSession, name: str) -> Pod | None:
    path = f"/api/v1/namespaces/{DEFAULT_NAMESPACE}/pods?labelSelector=job-name={name}"
    for _ in poll(_OUTAGE_SECONDS):
        try:
            return next(map(Pod, session.kubectl.read({"pods": path})["pods"]["items"]), None)
        except UnreachableError as error:
            outage = error
    raise outage


def _outcome(path: str, report: Object, share: ShareMounts) -> Outcome:
    seen = share.path(path)
    if "target" in report:
        return Outcome(seen, share.path(report["target"]), report["bytes"])
    cause, detail = report["cause"], report["detail"]
    if cause == "missing":
        message = f"the backup has no {seen}"
        message += f" (it has {share.path(detail)})" if detail else ""
    elif cause == "link":
        message = f"{share.path(detail)} is a link in the backup, so name the path that it leads to"
    elif cause == "no-room":
        message = f"{seen} takes {size_of(int(detail))}, which would fill the share"
    else:
        message = f"{seen} was not copied: {detail}"
    return Outcome(seen, cause=cause, message=message)
