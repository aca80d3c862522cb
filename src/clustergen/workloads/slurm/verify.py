"""This module tests a Slurm cluster with one small job on each group of nodes."""

import secrets
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from clustergen.catalog.cost import FREE, Price
from clustergen.clients import process
from clustergen.clients.polling import poll
from clustergen.deploy.ui import UI
from clustergen.errors import UserError
from clustergen.kinds.slurm.spec import NodeGroup, SlurmCluster, SlurmMember
from clustergen.package_data import payload
from clustergen.text import counted, either, quoted
from clustergen.workloads.slurm import records, why
from clustergen.workloads.slurm.login_host import LoginHost, SlurmTarget, connect, member_with
from clustergen.workloads.slurm.reasons import Explainer, Reason
from clustergen.workloads.slurm.records import Attempt
from clustergen.workloads.slurm.usage import node_price
from clustergen.workloads.verify import CheckResult

_USUAL_MINUTES = 10  # A VM takes this long to boot, install Slurm and join.
_JOB_MINUTES = 5
_RECORD_SECONDS = 30  # The accounting hears of a job's end within this time.
_PERMANENT_CAUSES = ("too-big", "refused", "cloud-quota", "node-down", "paused", "suspended")
_RUNNING = Reason("starting", "it was still running", "allow more time with --timeout")
_HOME_HINT = "mount the same /home on every node and on the login host, and check that it has room"
# The job has no other way to report these, so it exits with them.
_HOME_FAULTS = {
    "10:0": "it did not find a file that was written in the home folder, so /home is not shared",
    "11:0": "it could not write in the home folder",
}


class Check(NamedTuple):
    group: NodeGroup
    flags: list[str]  # They send the job to the group.
    hourly: Price

    @property
    def name(self) -> str:
        return f"pool {self.group.name}"


class SlurmPlan(NamedTuple):
    checks: list[Check]
    skipped: list[CheckResult]
    timeout: int
    idle_minutes: int

    @property
    def hourly(self) -> Price:
        return sum((check.hourly for check in self.checks), FREE)

    @property
    def usual_minutes(self) -> float:
        return min(_USUAL_MINUTES, self.timeout / 60) + self.idle_minutes

    @property
    def usual_cost(self) -> Price:
        return self.hourly * (self.usual_minutes / 60)

    @property
    def max_cost(self) -> Price:
        return self.hourly * ((self.timeout / 60 + self.idle_minutes) / 60)


class Session(NamedTuple):
    """All the jobs have this name, and so has their folder in the user's home."""

    host: LoginHost
    name: str

    @property
    def folder(self) -> str:
        return _folder(self.name)


def groups_named(cluster: SlurmCluster, names: Sequence[str]) -> list[NodeGroup]:
    known = [group.name for group in cluster.nodes]
    if unknown := [name for name in names if name not in known]:
        raise UserError(f"there is no group of nodes {quoted(unknown[0])}", f"use {either(known)}")
    return [group for group in cluster.nodes if group.name in names or not names]


@contextmanager
def open_session(target: SlurmTarget) -> Iterator[Session]:
    """Connect as the member. The shell cleans up by itself if this process is killed."""
    logins, name = target.logins(), f"clustergen-verify-{secrets.token_hex(4)}"
    with ExitStack() as stack:
        host = stack.enter_context(connect(target, on_exit=_clean_up(name)))
        if logins and host.user not in logins:
            user = next((each for each in logins if not host.attempt("id", each).status), None)
            if user is None:
                message = f"{target.member} has no Linux user on {target.cluster.login_name}"
                raise UserError(message, "leave --member out, or name another member")
            stack.close()
            host = stack.enter_context(connect(target, user, _clean_up(name)))
        host.run("sinfo")  # If slurmctld does not answer, there is no need to ask the user.
        yield Session(host, name)


def _folder(name: str) -> str:
    """Spell the jobs' folder for the shell. root's own home is never shared."""
    return f'"$([ "$(id -u)" = 0 ] && echo /home || echo "$HOME")"/.{name}'


def _clean_up(name: str) -> str:
    folder = _folder(name)
    return (
        f'[ ! -d {folder} ] || {{ scancel --name={name} --user="$(id -un)" && rm -rf {folder}; }}'
    )


def plan(session: Session, groups: Sequence[NodeGroup], seconds: int) -> SlurmPlan:
    cluster, checks, skipped = session.host.cluster, [], []
    member = member_with(cluster, session.host.user)
    for group in groups:
        try:
            price = node_price(cluster, group) if cluster.on_google else FREE
            checks.append(Check(group, _placement(cluster, group, member), price))
        except UserError as error:
            skipped.append(CheckResult(f"pool {group.name}", "skipped", error.message, error.hint))
    return SlurmPlan(checks, skipped, seconds, cluster.idle_minutes)


def _placement(cluster: SlurmCluster, group: NodeGroup, member: SlurmMember | None) -> list[str]:
    """Choose a QoS that preempts nobody if there is one, and the partition that starts soonest."""
    own = member.qos if member else ()
    ways = [
        (partition, qos)
        for partition in cluster.partitions
        for qos in cluster.qos
        if group.name in partition.nodes
        and all(qos.name in allowed for allowed in (own, partition.qos) if allowed)
        and not (group.gpus and 0 in (qos.max_gpus_per_member, member and member.gpus))
    ]
    if not ways:
        who = member.name if member else "you"
        raise UserError(f"no partition and QoS let {who} use it", "use --member with one who may")
    default = cluster.default_qos(own)
    partition, qos = min(
        ways,
        key=lambda way: (
            (bool(way[1].preempts), way[1].name != default),
            (-way[0].priority, not way[0].default),
        ),
    )
    minutes = min(_JOB_MINUTES, partition.max_minutes or _JOB_MINUTES)
    gres = [f"--gres=gpu:{group.gpu}:1"] if group.gpus else []
    where = f"--partition={partition.name}", f"--constraint={group.name}"
    return [*where, f"--qos={qos.name}", f"--time={minutes}", *gres]


def run(session: Session, plan: SlurmPlan, ui: UI) -> list[CheckResult]:
    """Run the checks, and cancel their jobs whatever happens. The skipped checks come last."""
    if not plan.checks:
        return plan.skipped
    host, folder = session.host, session.folder
    outcomes: dict[str, CheckResult] = {}
    jobs: dict[str, Check] = {}
    try:
        made = host.shell.run(f"mkdir {folder} && echo {session.name} >{folder}/.sent")
        if made.status:
            message = f"cannot write in the home folder of {host.user}: {made.stderr.strip()}"
            raise UserError(message, "check that it exists and has room, or use --member")
        for check in plan.checks:
            try:
                jobs[_submit(session, check, plan.timeout)] = check
            except _RefusedError as error:
                outcomes[check.name] = CheckResult(check.name, "failed", error.message, error.hint)
        with ui.progress("Running the checks"):
            outcomes |= {each.name: each for each in _watch(session, jobs, plan.timeout, ui)}
    except KeyboardInterrupt:
        host.shell.close()  # Ctrl-C has reached ssh too, so the clean-up needs a new connection.
        raise
    finally:
        with process.ignoring_interrupts():
            _remove(session)
        ui.info("Removed the test jobs.")
    return [outcomes[check.name] for check in plan.checks] + plan.skipped


class _RefusedError(UserError):
    """sbatch has refused a job."""


def _submit(session: Session, check: Check, seconds: int) -> str:
    host, group = session.host, check.group
    words = session.name, group.name, str(min(1, group.gpus))
    command = shlex.join(("exec", "python3", "-c", payload("verify_node.py"), *words))
    # If the connection is lost for good, Slurm itself drops a job that still waits.
    deadline = f"--deadline=now+{seconds // 60 + _JOB_MINUTES + 2}minutes"
    flags = "--parsable", "--no-requeue", "--output=/dev/null", "--chdir=/", deadline, *check.flags
    done = host.attempt("sbatch", f"--job-name={session.name}", *flags, f"--wrap={command}")
    if done.status == 0:
        return done.stdout.strip().partition(";")[0]
    said = " ".join(done.stderr.replace("sbatch: error:", "").split())
    hint = "apply the spec, since the cluster may differ from it"
    if "Invalid account" in said:
        hint = f"add {host.user} to `members`, or name a member with --member"
    raise _RefusedError(f"Slurm refused its job: {said}", hint)


def _watch(session: Session, jobs: dict[str, Check], seconds: int, ui: UI) -> Iterator[CheckResult]:
    deadline, told = time.monotonic() + seconds, set()
    for _ in poll():
        is_late, explainer = time.monotonic() >= deadline, Explainer(session.host)
        queued = records.queue(session.host, ",".join(jobs)) if jobs else []
        live = {job.id: job for job in queued if not job.has_ended}
        for number, check in list(jobs.items()):
            if number not in live:
                yield _judge(session, explainer, jobs.pop(number), number)
                continue
            is_waiting = live[number].state in why.WAITING
            cause, message, hint = explainer.explain(live[number]) if is_waiting else _RUNNING
            if is_late or cause in _PERMANENT_CAUSES:
                session.host.attempt("scancel", number)
                late = f"after {counted(seconds, 'second')}, " if is_late else ""
                yield CheckResult(jobs.pop(number).name, "failed", late + message, hint)
            elif cause != "starting" and (number, cause) not in told:
                told.add((number, cause))
                ui.info(f"{check.name} waits: {message}.")
        if not jobs:
            return


def _record(session: Session, number: str) -> Attempt | None:
    for _ in poll(_RECORD_SECONDS):
        for each in records.attempts(session.host, f"--jobs={number}"):
            if each.name == session.name and each.has_ended:
                return each
    return None


def _report(session: Session, group: NodeGroup, seconds: int) -> str:
    # Listing the folder makes NFS look again for a file that it did not have before.
    script = f"ls {session.folder} >/dev/null; cat {session.folder}/{group.name}"
    reads = (session.host.shell.run(script).stdout.strip() for _ in poll(seconds))
    return next(filter(None, reads), "")


def _judge(session: Session, explainer: Explainer, check: Check, number: str) -> CheckResult:
    if (record := _record(session, number)) is None:
        message = f"its job {number} has ended, and the accounting does not say so"
        return CheckResult(check.name, "failed", message, "check that slurmdbd is running")
    name, node = check.name, record.nodes
    if record.exit_code in _HOME_FAULTS:
        fault = _HOME_FAULTS[record.exit_code]
        return CheckResult(name, "failed", f"on {node}, {fault}", _HOME_HINT)
    if record.state not in ("COMPLETED", "FAILED"):
        ending = why.ended(explainer, record)
        hint = ending.hint if ending.ending == "could-not-start" else "run this again"
        return CheckResult(name, "failed", ending.message, hint)
    report = _report(session, check.group, _RECORD_SECONDS if record.state == "COMPLETED" else 0)
    message, _, hint = report.partition("\n")
    if not report and record.state == "COMPLETED":
        return CheckResult(name, "failed", f"what it wrote on {node} did not arrive", _HOME_HINT)
    if record.state == "FAILED":
        message = message or why.ended(explainer, record).message
        hint = hint or f"see /var/log/slurm/slurmd.log on {node}"
        return CheckResult(name, "failed", f"on {node}, {message}", hint)
    if check.group.gpus and not records.resources(record.tres).gpus:
        message = f"the accounting has no GPU for its job {record.id}, so `usage` would count none"
        return CheckResult(name, "failed", message, "keep gres/gpu in AccountingStorageTRES")
    message = f"on {node}, {message}; home is shared; job {record.id} is recorded"
    return CheckResult(name, "ok", message, hint)


def _remove(session: Session) -> None:
    try:
        session.host.run("sh", "-c", _clean_up(session.name))
    except UserError as error:
        hint = f"run `scancel --name={session.name}` there, or Slurm drops them after the timeout"
        raise UserError(f"could not remove the test jobs: {error.message}", hint) from None
