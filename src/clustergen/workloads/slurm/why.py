"""This module finds the Slurm jobs that `why` is asked about, and says how each of them stands."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from clustergen.errors import UserError
from clustergen.text import counted, quoted
from clustergen.workloads.jobs.attempts import Ending
from clustergen.workloads.slurm import records
from clustergen.workloads.slurm.login_host import LoginHost, SlurmTarget, connect, member_with
from clustergen.workloads.slurm.reasons import Explainer, Reason, utc
from clustergen.workloads.slurm.records import Attempt, QueuedJob

_ID = r"[1-9][0-9]{0,8}([_+][0-9]{1,9})?"
_NAME_DAYS = 30  # A name is looked for this far back.
WAITING = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT")
_OUTPUT = "see its output, which is in slurm-ID.out where it was submitted unless it named a file"
_AGAIN = "submit it again"
_ENDINGS: dict[str, tuple[Ending, str, str]] = {
    "COMPLETED": ("succeeded", "it succeeded", ""),
    "CANCELLED": ("cancelled", "it was cancelled", ""),
    "OUT_OF_MEMORY": ("out-of-memory", "it ran out of memory", f"{_AGAIN} with more --mem"),
    "TIMEOUT": ("timed-out", "it reached its time limit", f"{_AGAIN} with more --time"),
    "PREEMPTED": ("preempted", "it was preempted", f"{_AGAIN}; only sbatch's jobs are requeued"),
    "NODE_FAIL": ("preempted", "its node was lost", f"{_AGAIN}; only sbatch's jobs are requeued"),
    "BOOT_FAIL": ("could-not-start", "its node did not boot", _AGAIN),
    "DEADLINE": ("could-not-start", "it could not end by its --deadline", _AGAIN),
}


class Waiting(NamedTuple):
    job: QueuedJob
    reason: Reason

    @property
    def estimated_start(self) -> int | None:
        """Return Slurm's estimate, where it means something."""
        is_in_line = self.reason.cause in ("queued", "pool-at-max")
        return records.moment(self.job.start) if is_in_line else None


class NotWaiting(NamedTuple):
    job: QueuedJob | Attempt
    message: str
    hint: str = ""
    ending: Ending | None = None


class Findings(NamedTuple):
    waiting: list[Waiting]
    not_waiting: list[NotWaiting]
    notes: list[str]


def diagnose(target: SlurmTarget, asked: str | None) -> Findings:
    """Explain a job by its id or its name, or else all that wait."""
    logins = target.logins()
    with connect(target) as host:
        explainer = Explainer(host)
        if asked is None:
            return _all_waiting(explainer, logins or _own_logins(host))
        if re.fullmatch(_ID, asked):
            queued, past = records.queue(host, asked), records.attempts(host, f"--jobs={asked}")
        else:
            queued, past = _named(explainer, asked, logins)
        if logins:
            queued = [job for job in queued if job.user in logins]
            past = [each for each in past if each.user in logins]
        live = [job for job in queued if not job.has_ended]
        waiting = [Waiting(job, explainer.explain(job)) for job in live if job.state in WAITING]
        others = [_running(job) for job in live if job.state not in WAITING]
        # The accounting can lag behind the queue, and alone has the exit status.
        last: dict[str, QueuedJob | Attempt] = {job.number: job for job in queued}
        last |= {each.number: each for each in past if each.has_ended}
        going_on = {job.number for job in live}
        others += [ended(explainer, job) for job in last.values() if job.number not in going_on]
    if not (waiting or others):
        whose = f" of {target.member}" if logins else ""
        hint = "give a job's id, such as 12 or 12_3, or its name; `squeue` and `sacct` list them"
        raise UserError(f"Slurm knows no job {quoted(asked)}{whose}", hint)
    others.sort(key=lambda each: _in_order(each.job))
    return Findings(sorted(waiting, key=lambda each: _in_order(each.job)), others, [])


def _own_logins(host: LoginHost) -> list[str]:
    """Return the user's Linux name if they may be a member. An administrator sees everyone's."""
    cluster = host.cluster
    is_open = host.user != "root" and (cluster.member_groups or not cluster.members)
    return [host.user] if is_open or member_with(cluster, host.user) else []


def _all_waiting(explainer: Explainer, logins: list[str]) -> Findings:
    waiting = sorted((job for job in explainer.queue if job.state in WAITING), key=_in_order)
    chosen = [job for job in waiting if job.user in logins or not logins]
    rest = len(waiting) - len(chosen)
    note = f"This leaves out {counted(rest, 'waiting job')} of other users; see --member."
    return Findings([Waiting(j, explainer.explain(j)) for j in chosen], [], [note] if rest else [])


def _named(
    explainer: Explainer, name: str, logins: list[str]
) -> tuple[list[QueuedJob], list[Attempt]]:
    """Return the newest job or array of that name. The user's own comes before others'."""
    host = explainer.host
    only = [f"--name={name}"] if re.fullmatch(r"[\w.+-]+", name) else []  # sacct parses the rest.
    past = records.attempts(host, f"--starttime=now-{_NAME_DAYS}days", *only)
    known: Iterable[QueuedJob | Attempt] = (*explainer.queue, *past)
    named = [job for job in known if job.name == name and (job.user in logins or not logins)]
    if not named:
        return [], []
    newest = _in_order(max(named, key=lambda job: (job.user == host.user, _in_order(job))))[0]
    queued = [job for job in explainer.queue if _in_order(job)[0] == newest]
    return queued, [each for each in past if _in_order(each)[0] == newest]


def _in_order(job: QueuedJob | Attempt) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", job.id)]


def _running(job: QueuedJob) -> NotWaiting:
    if job.state in ("SUSPENDED", "STOPPED"):
        return NotWaiting(job, "it is suspended", "ask an administrator to resume it")
    if job.state == "COMPLETING":
        return NotWaiting(job, "it has ended, and Slurm is stopping its last processes")
    again = "" if job.restarts == "0" else f", after {counted(int(job.restarts), 'restart')}"
    return NotWaiting(job, f"it has run on {job.nodes} since {utc(job.start)}{again}")


def ended(explainer: Explainer, job: QueuedJob | Attempt) -> NotWaiting:
    state = job.state.partition(" ")[0]
    if state == "NODE_FAIL" and (refused := explainer.not_made(records.expand(job.nodes))):
        return NotWaiting(job, refused.message, refused.hint, "could-not-start")
    if state in _ENDINGS:
        ending, message, hint = _ENDINGS[state]
        limit = f" of {job.time_limit}" if state == "TIMEOUT" else ""
        return NotWaiting(job, message + limit, hint, ending)
    status, _, signal = (job.exit_code if isinstance(job, Attempt) else "").partition(":")
    how = (
        f" on signal {signal}" if signal.strip("0") else f" with status {status}" if status else ""
    )
    return NotWaiting(job, f"it failed{how}", _OUTPUT, "failed")
