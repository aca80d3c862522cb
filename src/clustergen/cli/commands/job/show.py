"""`clustergen job show` shows how each attempt of a job ended, with its time and its cost."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from clustergen.catalog.cost import Price
from clustergen.cli import cluster, flags
from clustergen.cli.commands.job import output
from clustergen.cli.report import Report, Result
from clustergen.terminal import tables
from clustergen.workloads.jobs.attempts import Attempt, Ending
from clustergen.workloads.jobs.history import JobRecord, describe_tasks, find_jobs

_TITLES = (">Task", ">Attempt", "Started", "Pool", ">Ran", ">Cost", ">Exit", "Ending")


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_cluster(parser)
    parser.add_argument("name", metavar="JOB", help="the job's name, or NAMESPACE/JOB")


def run(args: Namespace, report: Report) -> "JobDetails":
    (job,) = find_jobs(cluster.connect(args, report), [args.name])
    return JobDetails(job, cluster.command(args, report, f"why {args.name}"))


class AttemptJson(output.SpentJson):
    task: int
    attempt: int
    pool: str
    started: str | None
    ending: Ending | None
    reason: str
    exit_status: int | None


class JobDetailsJson(output.JobJson):
    hint: str
    folder: str | None
    git_commit: str | None
    git_dirty: bool
    attempts: list[AttemptJson]


@dataclass(frozen=True)
class JobDetails(Result):
    job: JobRecord
    why_command: str

    @property
    def attempts(self) -> list[Attempt]:
        return sorted(self.job.attempts, key=lambda each: (each.task, each.number))

    def as_json(self) -> JobDetailsJson:
        commit, is_dirty, _ = self.job.commit.partition("-")
        return {
            **output.job_json(self.job),
            "hint": self.job.hint,
            "folder": self.job.folder or None,
            "git_commit": commit or None,
            "git_dirty": bool(is_dirty),
            "attempts": list(map(_attempt_json, self.attempts)),
        }

    def show(self, report: Report) -> None:
        job, attempts = self.job, self.attempts
        if job.controller_warning:
            report.note(f"{job.controller_warning} Until then, attempts may be missing.")
        report.say(tables.paragraph(f"{job.namespace}/{job.name}: {output.describe_state(job)}"))
        if job.hint:
            report.say(tables.paragraph(job.hint, "  hint: "))
        if job.folder:
            report.say(f"Its folder is {job.folder}.")
        if job.commit:
            commit = job.commit.replace("-dirty", ", with uncommitted changes")
            report.say(f"Its code is from the git commit {commit}.")
        if not attempts:
            if not job.has_ended:
                report.say(f"The job has no node yet; `{self.why_command}` explains why.")
            return
        rows = list(map(_attempt_row, attempts))
        if len(attempts) > 1:
            spent = output.duration(job.hours), Price(job.cost).in_cents()
            rows += [[], ["", "", "Total", "", *spent, "", ""]]
        first = 0 if job.tasks > 1 else 1
        report.say("\n" + "\n".join(tables.lines(_TITLES[first:], (row[first:] for row in rows))))
        for note in _notes(job):
            report.say(tables.paragraph(note))


def _attempt_json(attempt: Attempt) -> AttemptJson:
    return {
        "task": attempt.task,
        "attempt": attempt.number,
        "pool": attempt.pool,
        "started": attempt.pod.status.get("startTime"),
        "ending": attempt.outcome.ending if attempt.outcome else None,
        "reason": attempt.outcome.reason if attempt.outcome else "",
        "exit_status": attempt.exit_status,
        **output.spent_json(attempt.hours, attempt.cost),
    }


def _attempt_row(attempt: Attempt) -> list[str]:
    state = "starting"
    if attempt.has_run:
        state = "saving" if attempt.pod.is_terminating else "running"
    return [
        str(attempt.task),
        str(attempt.number),
        f"{datetime.fromtimestamp(attempt.started).astimezone():%b %d %H:%M}",
        attempt.pool or "-",
        output.duration(attempt.hours),
        Price(attempt.cost).in_cents(),
        "-" if attempt.exit_status is None else str(attempt.exit_status),
        attempt.outcome.ending if attempt.outcome else state,
    ]


def _notes(job: JobRecord) -> Iterator[str]:
    if not job.have_failed_alike:
        by_reason = defaultdict(list)
        for task in job.failed_tasks:
            cause = job.failure_cause(task)
            by_reason[cause.reason if cause else "unknown"].append(task)
        for reason, tasks in by_reason.items():
            yield f"The cause for {describe_tasks(tasks)}: {reason}."
    if job.log_folder and any(each.was_refused_by_the_share for each in job.attempts):
        yield (
            "The share was full or stalled, so it lacks some of the output. Save what `job logs` "
            "prints before the job's node is removed or the job is cancelled."
        )
