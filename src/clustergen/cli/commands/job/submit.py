"""`clustergen job submit` runs a command in the cheapest pool that fits, and shows the price."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from typing import TypedDict

from clustergen.cli import cluster, flags, job_flags, job_launch
from clustergen.cli.job_launch import QuotedJob
from clustergen.cli.report import NoKeys, Report, Result
from clustergen.spec import writer
from clustergen.terminal import tables
from clustergen.workloads.jobs import command_line, submit
from clustergen.workloads.jobs.submit import PreparedJob


def add_arguments(parser: ArgumentParser) -> None:
    job_flags.add(parser)
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND..."
    add = parser.add_argument
    add(
        "--array",
        type=flags.whole_number(1),
        default=0,
        metavar="N",
        help="run N tasks, each with its own $JOB_COMPLETION_INDEX",
    )
    add(
        "--retries",
        type=flags.whole_number(0, 100),
        default=2,
        metavar="N",
        help="how often to retry a failed task (default: 2)",
    )
    add("--dry-run", action="store_true", help="print the manifest without contacting the cluster")


def run(args: Namespace, report: Report) -> Result:
    command_line.check(args.words, dict(args.env))
    request = job_flags.request(args, args.words)._replace(tasks=args.array, retries=args.retries)
    if args.dry_run:
        target = cluster.target(args, report)
        return DryRun(submit.dry_run(request, target, job_launch.warner(report)))
    prepared = job_launch.launch(request, args, report)
    job = prepared.plan.job
    # The job exists now, and the user must learn that even if the last request fails.
    report.emit(SubmittedJob(prepared))
    name = f"{job.namespace}/{job.name}" if args.member else job.name
    return FollowUp(
        controller_warning=prepared.session.controller_warning(),
        logs=cluster.command(args, report, f"job logs --follow {name}"),
        why=cluster.command(args, report, f"why {name}"),
        cancel=cluster.command(args, report, f"job cancel {name}"),
    )


class DryRun(QuotedJob):
    def show(self, report: Report) -> None:
        """Print the manifest alone on standard output, so that it can be piped to kubectl."""
        if report.as_json:
            return
        print(writer.document(self.plan.manifest), end="", flush=True)
        lines = list(job_launch.summary(self.plan))
        if self.plan.may_be_for_a_member:
            lines.append(
                "The job is in the namespace default; --member NAME puts it in a member's."
            )
        for line in lines:
            report.note(tables.paragraph(line))


class SubmittedJobJson(TypedDict):
    waits_for: list[str]


@dataclass(frozen=True)
class SubmittedJob(Result):
    prepared: PreparedJob

    def as_json(self) -> SubmittedJobJson:
        return {"waits_for": self.prepared.pending_reasons}

    def show(self, report: Report) -> None:
        job = self.prepared.plan.job
        report.say(f"\nSubmitted {job.name} in the namespace {job.namespace}.")
        for reason in self.prepared.pending_reasons:
            report.say(tables.paragraph(f"It will wait: {reason}."))


@dataclass(frozen=True)
class FollowUp(Result):
    """The follow-up lists the commands that the user may want next."""

    controller_warning: str
    logs: str
    why: str
    cancel: str

    def as_json(self) -> NoKeys:
        return {}

    def show(self, report: Report) -> None:
        if warning := self.controller_warning:
            report.note(f"Warning: {warning} Until then, a job that cannot start keeps its node.")
        report.say(f"  Its output:   {self.logs}")
        report.say(f"  If it waits:  {self.why}")
        report.say(f"  To end it:    {self.cancel}")
