"""These steps show a job's price, send its code and create it. Sessions share them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypedDict

from clustergen.cli import copy_progress
from clustergen.cli.report import Report, Result
from clustergen.clients.kubectl import KubectlError, UnreachableError
from clustergen.errors import UserError
from clustergen.terminal import tables
from clustergen.text import counted, either, size_of
from clustergen.workloads.connection import ClusterTarget
from clustergen.workloads.jobs import submit
from clustergen.workloads.jobs.submit import JobPlan, PreparedJob
from clustergen.workloads.model import JobRequest, Note, Workload
from clustergen.workloads.transfer import job_folder

_INTERRUPTIONS = {
    "spot": "Google can take a spot node back at any time.",
    "preemptible": "Google can take a preemptible node back at any time, and does after 24 hours.",
    "flex-start": "A flex-start node can be slow to start, and is taken back after 7 days.",
}


def launch(request: JobRequest, target: ClusterTarget, report: Report) -> PreparedJob:
    prepared = submit.prepare(request, target, warner(report))
    session, job = prepared.session, prepared.plan.job
    report.emit(QuotedJob(prepared.plan))
    if job.code:
        with copy_progress.shown("Sending the code") as tally:
            job_folder.send(session, job, job.code, tally, report.note)
    try:
        submit.create(session, [job])
    except UserError as error:
        # After any other failure the job may exist, and would need its folder.
        is_refused = not isinstance(error, KubectlError) or "refused:" in error.message
        if job.code and is_refused and not isinstance(error, UnreachableError):
            job_folder.discard(session, job, report.note)
        raise
    return prepared


def warner(report: Report) -> Note:
    return lambda warning: report.note(f"Warning: {warning}")


class QuotedJobJson(TypedDict):
    name: str
    namespace: str
    pool: str
    pools: list[str]
    machine_hourly: float | None
    hourly: float | None
    max_hourly: float | None
    folder: str | None
    manifest: Mapping[str, object]


@dataclass(frozen=True)
class QuotedJob(Result):
    """A quote shows where a job would run and what it would cost, before it is created."""

    plan: JobPlan

    def as_json(self) -> QuotedJobJson:
        job, quote = self.plan.job, self.plan.quote
        pools = job.placement.pools
        return {
            "name": job.name,
            "namespace": job.namespace,
            "pool": pools[0].name,
            "pools": [pool.name for pool in pools],
            "machine_hourly": pools[0].machine_hourly.rounded(4),
            "hourly": quote.hourly.rounded(4),
            "max_hourly": quote.at_most.rounded(4),
            "folder": job.folder or None,
            "manifest": self.plan.manifest,
        }

    def show(self, report: Report) -> None:
        for line in summary(self.plan):
            report.say(tables.paragraph(line))


def summary(plan: JobPlan) -> Iterator[str]:
    job, quote, node = plan.job, plan.quote, plan.machine
    best, *others = job.placement.pools
    who = f"Each of {counted(job.tasks, 'task')}" if job.tasks else _noun(job)
    also = f" (or {either((pool.name for pool in others), 3)})" if others else ""
    yield f"{who} gets {plan.resources} in the pool {best.name}{also}."
    if plan.part_of_gpu:
        yield f"In that pool it gets {plan.part_of_gpu}."
    if best.machine_hourly.usd is None:
        yield f"The price of a node, {node}, is UNKNOWN: {best.machine_hourly.caveats[0]}."
    else:
        disk = f"{best.disks_hourly} for its disk"
        yield f"A node, {node}, costs {best.machine_hourly} an hour, and {disk}."
    if job.placement.near_miss:
        smaller, smaller_size = job.placement.near_miss
        yield (
            f"With {smaller_size} it would fit the pool {smaller.name}, at "
            f"{smaller.machine_hourly} an hour; the system takes the rest of that node."
        )
    if job.tasks:
        nodes = counted(quote.nodes, "node")
        yield f"They run {job.parallelism:,} at a time, on {nodes}: {quote.hourly} an hour."
    if quote.at_most.rounded(3) != quote.hourly.rounded(3):
        how = (
            "Spread over more or costlier nodes"
            if job.tasks
            else "In the most expensive of those pools"
        )
        yield f"{how}, that would be {quote.at_most} an hour."
    yield from _limits(plan)


def _limits(plan: JobPlan) -> Iterator[str]:
    job, quote = plan.job, plan.quote
    best = job.placement.pools[0]
    if job.session:
        minutes = job.session.idle_seconds / 60
        idle = f"{minutes:g} minute{'' if minutes == 1 else 's'}"
        yield f"It ends once it has been idle for {idle} (--idle-minutes)."
    if job.task_seconds:
        hours = job.task_seconds / 3600
        most = (quote.at_most * (hours * -(-(job.tasks or 1) // job.parallelism))).in_cents()
        yield (
            f"{'It' if job.session else 'An attempt'} is stopped after {_hours(hours)} "
            f"(--task-hours): at most {most} for "
            f"{'one attempt of each task' if job.tasks else 'that time'}."
        )
    if job.deadline_seconds:
        hours = job.deadline_seconds / 3600
        yield (
            f"{_noun(job)} ends within {_hours(hours)}, including any wait: at most "
            f"{(quote.at_most * hours).in_cents()} until then."
            + ("" if job.session else " Saving may take an hour more.")
        )
    if job.placement.only_spot_fits:
        yield "No other pool fits the job, so it uses one whose nodes can be taken back."
    if interruption := _INTERRUPTIONS.get(best.pool.machine.provisioning):
        again = "The command then starts again, so have it resume from a checkpoint."
        yield f"{interruption} {'The session then ends.' if job.session else again}"
    elif spot := job.placement.cheaper_spot:
        yield f"With --spot it would use the pool {spot.name}, at {spot.machine_hourly} an hour."
    lost = f"are lost when it ends, and over {job.scratch_mb // 1024:,} GB of them make it fail."
    if job.code and job.share:
        chosen, commit = job.code.selection, job.code.commit[:8]
        changes = ", with uncommitted changes" if job.code.is_dirty else ""
        source = f" (git commit {commit}{changes})" if commit else ""
        yield (
            f"It runs in {job.share.shown(job.folder)}, a copy of "
            f"{counted(len(chosen.sizes), 'file')} of {size_of(chosen.size)}{source}."
        )
        yield from chosen.remarks("--workdir")
        yield f"What it writes there is kept. Files outside the share {lost}"
    elif job.share:
        yield f"Keep results in {job.share.home}. Files elsewhere {lost}"
    else:
        yield f"Its files {lost}"


def _noun(job: Workload) -> str:
    return "The session" if job.session else "The job"


def _hours(hours: float) -> str:
    return f"{round(hours, 2):g} hour{'' if hours == 1 else 's'}"
