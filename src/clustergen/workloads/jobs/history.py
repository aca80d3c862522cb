"""This module reads what became of jobs, from Kubernetes and from the controller's records.

It covers every user's Job, whether or not clustergen submitted it.
"""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

from clustergen.clients.kubectl import Object
from clustergen.clients.kubernetes import (
    KubernetesObject,
    Pod,
    count_gpus,
    is_system_namespace,
    parse_indexes,
    parse_time,
    pod_requests,
    to_resources,
)
from clustergen.errors import UserError
from clustergen.kinds.gke.node_templates import NodeTemplate, pool_of
from clustergen.text import either, quoted
from clustergen.workloads import archive, pricing
from clustergen.workloads.connection import ClusterSession
from clustergen.workloads.jobs import attempts, manifest
from clustergen.workloads.jobs.attempts import Attempt, Termination

ENDING = "clustergen/ending"  # The controller or `job cancel` puts this annotation on a Job.
HELPER_LABEL = "clustergen/helper"  # This label marks the Jobs that clustergen runs for itself.
JOB_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?")

_COULD_NOT_START = "clustergen/could-not-start"
_ENDINGS = {
    "cancelled": attempts.CANCELLED,
    "out-of-memory": attempts.OUT_OF_MEMORY,
    "out-of-disk": attempts.OUT_OF_DISK,
}


@dataclass(frozen=True)
class JobRecord:
    """A record holds one Job with all its pods, and gives its attempts, state and cost."""

    job: KubernetesObject
    pods: list[Pod]  # The oldest comes first, and deleted pods are included.
    templates: Mapping[str, NodeTemplate]
    now: float
    controller_warning: str = ""  # This sentence says why attempts may be missing.

    @property
    def name(self) -> str:
        return self.job.name

    @property
    def id(self) -> str:
        """Return a short ID, which distinguishes jobs that have had the same name."""
        return self.job.uid[:8]

    @property
    def namespace(self) -> str:
        return self.job.namespace

    @property
    def owner(self) -> str:
        return self.job.owner or self.namespace

    @property
    def created(self) -> str:
        return str(self.job.metadata["creationTimestamp"])

    @property
    def is_gone(self) -> bool:
        return bool(self.job.raw.get("gone"))

    @property
    def log_folder(self) -> str:
        """Return the folder of the share that keeps the job's output, or "" if none does."""
        return self.job.annotations.get(manifest.OUTPUT, "")

    @property
    def folder(self) -> str:
        """Return the path of its copy of the code, or "" if it has none."""
        return self.job.annotations.get(manifest.FOLDER, "")

    @property
    def commit(self) -> str:
        return self.job.annotations.get(manifest.COMMIT, "")

    @property
    def exit_status(self) -> int:
        """Return 0 if it is done, or else the status of the task that failed first."""
        if self.state == "done":
            return 0
        last = self.task_attempts(next(iter(self.failed_tasks), 0))[-1:]
        return next((each.exit_status for each in last if each.exit_status), 1)

    @property
    def tasks(self) -> int:
        return int(self.job.spec.get("completions", 1))

    @property
    def succeeded(self) -> int:
        return int(self.job.status.get("succeeded", 0))

    @property
    def failed_tasks(self) -> list[int]:
        """Return the tasks of an array that have used up their retries."""
        return parse_indexes(self.job.status, "failedIndexes") if self.tasks > 1 else []

    @property
    def done_tasks(self) -> list[int]:
        return parse_indexes(self.job.status, "completedIndexes")

    @cached_property
    def attempts(self) -> list[Attempt]:
        """Return every pod that has had a node, the oldest first."""
        found: list[Attempt] = []
        seen: Counter[int] = Counter()
        for pod in (pod for pod in self.pods if pod.node):
            task = _integer_annotation(pod, manifest.INDEX)
            # Kubernetes' own count holds even for attempts of which there is no record.
            counts = (manifest.FAILURES, manifest.FREE_RESTARTS)
            earlier = sum(_integer_annotation(pod, count) for count in counts)
            seen[task] = max(seen[task], earlier) + 1
            pool = pod.raw.get("pool") or next(iter(self._pools), "")
            found.append(Attempt(pod, task, seen[task], pool, self._hourly(pool), self.now, None))
        ends = (self._conditions.get(kind, {}) for kind in ("Complete", "Failed"))
        job_end = max(parse_time(end.get("lastTransitionTime")) for end in ends)
        ended_by = dict.fromkeys(seen, job_end)
        for at, each in reversed(list(enumerate(found))):
            is_last = each.number == seen[each.task]
            stop = self._given_up(each.pod) or (self._stop if is_last else None)
            found[at] = replace(each, stop=stop, ended_by=ended_by[each.task])
            ended_by[each.task] = each.pod.created
        return [each for each in found if not each.is_redundant]

    def task_attempts(self, task: int) -> list[Attempt]:
        return [each for each in self.attempts if each.task == task]

    @property
    def running(self) -> int:
        return sum(each.pod.phase == "Running" and not each.is_gone for each in self.attempts)

    @property
    def gpus(self) -> int:
        """Return the number of GPUs that each task asks for."""
        return count_gpus(pod_requests(self._template))

    @property
    def pool(self) -> str:
        """Return the pool of its latest attempt, or else the one that it prefers."""
        return self.attempts[-1].pool if self.attempts else next(iter(self._pools), "")

    @property
    def gpu(self) -> str:
        return self.templates[self.pool].gpu if self.gpus and self.pool in self.templates else ""

    @property
    def hours(self) -> float:
        return sum(each.hours for each in self.attempts)

    @property
    def cost(self) -> float | None:
        costs = [each.cost for each in self.attempts]
        return None if None in costs else sum(filter(None, costs))

    @cached_property
    def state(self) -> str:
        if self._conditions.keys() & {"Complete", "SuccessCriteriaMet"}:
            # Kubernetes takes any exit with 0 for success, unless the supervisor is there.
            is_cut_short = any(each.outcome is attempts.CUT_SHORT for each in self._latest)
            return "failed" if is_cut_short else "done"
        if self._stop is attempts.CANCELLED:
            return "cancelled"
        if self._conditions.keys() & {"Failed", "FailureTarget"}:
            return "failed"
        return "running" if self.running else "waiting"

    @property
    def has_ended(self) -> bool:
        return self.state not in ("waiting", "running")

    def failure_cause(self, task: int | None = None) -> Termination | None:
        """Return why the job or that task failed, or else why its last attempt to end did."""
        if self.state in ("done", "cancelled") or task in self.done_tasks:
            return None
        failed = self.failed_tasks
        if self.state == "failed" and self._stop and task not in failed:
            return self._stop
        tasks = failed[:1] if task is None else [task]
        own = [each.outcome for each in self.attempts if each.task in tasks or not tasks]
        return next((each for each in reversed(own) if each and each.reason), None)

    @property
    def failure(self) -> str:
        return cause.reason if (cause := self.failure_cause()) else ""

    @property
    def have_failed_alike(self) -> bool:
        """Return whether `failure` holds for each of the failed tasks."""
        return len({self.failure_cause(task) for task in self.failed_tasks[:50]}) <= 1

    @property
    def hint(self) -> str:
        return cause.hint if (cause := self.failure_cause()) else ""

    @property
    def stuck_reason(self) -> str:
        return next(
            filter(None, (a.pod.stuck_reason for a in self.attempts if not a.has_ended)), ""
        )

    @property
    def identity(self) -> Object:
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": self.job.metadata}

    @property
    def _latest(self) -> Iterable[Attempt]:
        return {each.task: each for each in self.attempts}.values()

    @property
    def _template(self) -> Object:
        return dict(self.job.spec["template"]["spec"])

    @cached_property
    def _pools(self) -> dict[str, float | None]:
        """Return what a task costs in each pool, as it was priced when it was submitted."""
        with suppress(KeyError, ValueError, TypeError, AttributeError):
            prices = json.loads(self.job.annotations[manifest.HOURLY])
            return {pool: None if usd is None else float(usd) for pool, usd in prices.items()}
        return {}

    def _hourly(self, pool: str) -> float | None:
        if pool in self._pools or pool not in self.templates:
            return self._pools.get(pool)
        return pricing.task_price(
            to_resources(pod_requests(self._template)), self.templates[pool]
        ).usd

    @cached_property
    def _conditions(self) -> dict[str, Object]:
        conditions = self.job.status.get("conditions") or ()
        return {each["type"]: each for each in conditions if each["status"] == "True"}

    @cached_property
    def _stop(self) -> Termination | None:
        """Return what ended the whole job from outside, if anything did."""
        ending = self.job.annotations.get(ENDING, "")
        if ending == "could-not-start":
            return attempts.could_not_start(self.job.annotations.get(_COULD_NOT_START, ""))
        if ending in _ENDINGS:
            return _ENDINGS[ending]
        reasons = {kind: each.get("reason") for kind, each in self._conditions.items()}
        if "DeadlineExceeded" in reasons.values():
            return attempts.PAST_DEADLINE
        is_removed = self.is_gone or self.job.is_terminating
        return attempts.CANCELLED if is_removed and not reasons.keys() - {"Suspended"} else None

    def _given_up(self, pod: Pod) -> Termination | None:
        if pod.condition(manifest.GIVEN_UP).get("reason") != "CouldNotStart":
            return None
        return attempts.could_not_start(self.job.annotations.get(_COULD_NOT_START, ""))


class JobListing(NamedTuple):
    records: list[JobRecord]  # The oldest comes first.
    controller_warning: str  # This sentence says why the history may be incomplete.


class NoSuchJobError(UserError):
    """No job has that name. `is_typo` is set if the user most likely meant another job."""

    is_typo = False


def list_jobs(
    session: ClusterSession, namespace: str | None, name: str = "", deleted_too: bool = False
) -> JobListing:
    """Read the jobs of one namespace, or of all but the system's. `name` narrows the list."""
    own = session.kubectl.own_namespace
    selectors = [f"{archive.NAMESPACE}={namespace}"] if namespace else []
    selectors += [f"{archive.JOB}={name}" if name else archive.JOB]
    selectors += [] if deleted_too else [f"!{archive.ARCHIVED}"]
    paths = _paths("", namespace, name) | {
        "records": archive.path(*selectors),
        "heartbeat": archive.HEARTBEAT_PATH,
        "nodes": "/api/v1/nodes",
    }
    paths |= _paths("own ", own, name) if own and not namespace else {}
    found, now = session.kubectl.read(paths, optional=paths), time.time()
    if not found.keys() & {"jobs", "records"}:
        found |= session.kubectl.read(_paths("", namespace, name))  # This raises the refusal.
    controller_warning = archive.controller_warning(found.get("heartbeat"), now)
    seen = found.get("heartbeat", {}).get("seen", now) if controller_warning else now
    nodes = {
        node.name: pool_of(node.labels)
        for node in map(KubernetesObject, _items(found.get("nodes", {})))
    }

    def of_kind(kind: str, key: str) -> list[Object]:
        originals = _items(found.get(key) or found.get(f"own {key}", {}))
        uids = {item["metadata"]["uid"] for item in originals}
        copies = archive.copies(found.get("records", {}), kind)
        for copy in copies:
            was_read = key in found or (
                f"own {key}" in found and KubernetesObject(copy).namespace == own
            )
            # A pod that has not started may be newer than the list of the originals.
            is_new = not controller_warning and copy["status"].get("phase") == "Pending"
            if was_read and not is_new and copy["metadata"]["uid"] not in uids:
                copy["gone"] = copy["gone"] or seen
        return archive.merge_with_originals(originals, copies)

    pods = defaultdict(list)
    # Times are in whole seconds, within which an attempt may fail and the next be made.
    for pod in sorted(
        map(Pod, of_kind("Pod", "pods")), key=lambda p: (p.created, not p.is_finished)
    ):
        pod.raw["pool"] = nodes.get(pod.node) or pod.raw["pool"]
        pods[pod.namespace, pod.labels.get(manifest.JOB_UID)].append(pod)
    templates = {template.name: template for template in session.pools}
    jobs = sorted(
        map(KubernetesObject, of_kind("Job", "jobs")),
        key=lambda job: (job.created, not job.raw.get("gone")),
    )
    records = (
        JobRecord(job, pods[job.namespace, job.uid], templates, now, controller_warning)
        for job in filter(_is_user_job, jobs)
    )
    return JobListing(
        [record for record in records if deleted_too or not record.is_gone], controller_warning
    )


def find_jobs(session: ClusterSession, names: Iterable[str]) -> list[JobRecord]:
    """Find each job by [NAMESPACE/]NAME[@ID]. A member's bare name means one of their own."""
    typed = list(names)
    listings: dict[str | None, JobListing] = {}
    found: list[JobRecord] = []
    for text in typed:
        space, _, name = text.rpartition("/")
        name, _, wanted = name.partition("@")
        namespace = space or session.member_namespace
        same = []
        if all(JOB_NAME.fullmatch(part) for part in (space or "any", name)):
            if namespace not in listings:
                listings[namespace] = list_jobs(
                    session, namespace, "" if typed[1:] else name, deleted_too=True
                )
            same = [each for each in listings[namespace].records if each.name == name]
            same = [each for each in same if wanted in ("", each.id)]
        # A name may be used again once its job is deleted.
        latest = {each.namespace: each for each in [r for r in same if not r.is_gone] or same}
        if len(latest) > 1:
            options = either(f"{other}/{name}" for other in latest)
            raise UserError(f"several namespaces have a job {name}", f"use {options}")
        if not latest:
            raise _not_found(session, text, None if space else namespace)
        found += latest.values()
    return found


def describe_tasks(tasks: Sequence[int]) -> str:
    return f"{'tasks' if len(tasks) > 1 else 'task'} {either(tasks, 3, 'and')}"


def _integer_annotation(pod: Pod, annotation: str) -> int:
    """Return the annotation as a number, or 0, since a hand-made pod can have any text there."""
    text = pod.annotations.get(annotation, "")
    return int(text) if re.fullmatch("[0-9]{1,10}", text) else 0


def _paths(prefix: str, namespace: str | None, name: str) -> dict[str, str]:
    scope = f"/namespaces/{namespace}" if namespace else ""
    jobs = f"?fieldSelector=metadata.name={name}" if name else ""
    pods = f"batch.kubernetes.io/job-name={name}" if name else manifest.JOB_UID
    return {
        f"{prefix}jobs": f"/apis/batch/v1{scope}/jobs{jobs}",
        f"{prefix}pods": f"/api/v1{scope}/pods?labelSelector={pods}",
    }


def _items(answer: Object) -> list[Object]:
    return answer.get("items") or []


def _is_user_job(job: KubernetesObject) -> bool:
    return not (
        job.is_managed_by_clustergen
        or HELPER_LABEL in job.labels
        or is_system_namespace(job.namespace)
    )


def _not_found(session: ClusterSession, typed: str, own: str | None) -> NoSuchJobError:
    name, (every, controller_warning) = typed.rpartition("/")[2], list_jobs(session, own)
    names = {each.name: each.name if own else f"{each.namespace}/{each.name}" for each in every}
    owners = [each.name for each in every if any(pod.name == name for pod in each.pods)]
    near = [names[other] for other in owners or get_close_matches(name[:100], names, 3)]
    hint = f"did you mean {either(near)}?" if near else "`clustergen job list` shows the jobs"
    place = f" in the namespace {own}" if own else ""
    error = NoSuchJobError(f"there is no job {quoted(typed)}{place}", hint)
    error.is_typo = bool(near) and not controller_warning
    return error
