"""This module checks the user's own hosts, and sets Slurm up on them, with the rendered scripts."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from clustergen.clients import remote_setup
from clustergen.clients.remote_setup import Finished, Greeting, LoginError, several_at_once
from clustergen.errors import UsageError, UserError
from clustergen.kinds.slurm.spec import SlurmCluster, short_hostname
from clustergen.text import either, quoted

State = Literal["ready", "refused", "changed", "unchanged", "failed", "skipped"]

_KEY = "/etc/munge/munge.key"
_NO_CHANGE = "nothing had to change"
_ONLY_PACKAGES_FAILED = 3  # The scripts exit with this if Slurm itself is set up.
_PASSWORD_ATTEMPTS = 3
_MOST_SKEW_SECONDS = 120  # munge refuses a message that seems five minutes old.


class Fault(NamedTuple):
    message: str
    hint: str


class Operator(Protocol):
    """The person who runs the command."""

    @property
    def can_type(self) -> bool:
        """Return whether they are at a terminal."""

    def password(self, question: str) -> str:
        """Ask for a password."""

    def progress(self, host: str, line: str) -> None:
        """Show a line of a host's output. Several threads call this."""


@dataclass
class Target:
    """This is one host, and what has become of it so far."""

    host: remote_setup.Host
    roles: list[str]
    state: State = "ready"
    greeting: Greeting | None = None
    clock_offset: float = 0
    needs_a_person: bool = False
    notes: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    @property
    def name(self) -> str:
        return short_hostname(self.host.address)

    @property
    def script(self) -> str:
        return f"slurm/setup-{self.roles[0]}.sh"


def targets(cluster: SlurmCluster, user: str | None, left_out: Sequence[str]) -> list[Target]:
    """Return the controller, and then the other hosts."""
    head = Target(remote_setup.Host(cluster.controller_address, user), ["controller"])
    nodes = {}
    for address in (address for group in cluster.nodes for address in group.hosts):
        if short_hostname(address).lower() == head.name.lower():
            head.roles.append("node")
        else:
            node = Target(remote_setup.Host(address, user), ["node"])
            nodes[node.name.lower()] = node
    unwanted = {short_hostname(name).lower() for name in left_out}
    if unknown := sorted(unwanted - nodes.keys()):
        raise UsageError(
            f"--skip-host takes a node other than the controller, and {quoted(unknown[0])} is none",
            f"use {either(nodes)}" if nodes else "leave it out",
        )
    return [head, *(nodes[name] for name in nodes if name not in unwanted)]


class Setup:
    def __init__(
        self,
        shell: remote_setup.Shell,
        hosts: list[Target],
        files: Mapping[str, str],
        operator: Operator,
    ) -> None:
        self._shell, self._hosts, self._operator = shell, hosts, operator
        self._archive = remote_setup.pack(files)
        self._password: str | None = None

    def check(self) -> None:
        """Find every host's faults, and change nothing."""
        several_at_once(self._greet, self._hosts)
        for target in self._hosts:  # Questions are asked one at a time.
            with _noting_faults(target):
                self._finish_login(target)
        reached = [target for target in self._hosts if not target.faults]
        several_at_once(self._check, reached)
        for target in self._hosts:
            target.faults += _clock_faults(target, self._hosts[0])
            target.state = "refused" if target.faults else "ready"

    def apply(self) -> None:
        """Set up the controller, and then the nodes. One node's failure does not stop another."""
        head, *nodes = self._hosts
        for node in nodes:
            node.state = "skipped"
        if self._set_up(head) and nodes:
            with _noting_faults(head):
                key = self._shell.read_secret(head.host, _KEY)
                several_at_once(lambda node: self._set_up(node, key), nodes)
        if head.faults:
            head.state = "failed"

    def _greet(self, target: Target) -> None:
        try:
            target.greeting = self._shell.greet(target.host)
        except LoginError as error:
            target.faults = [Fault(error.message, error.hint)]
            target.needs_a_person = error.needs_a_person
        else:
            target.faults, target.clock_offset = [], target.greeting.clock - time.time()

    def _finish_login(self, target: Target) -> None:
        if target.needs_a_person and self._operator.can_type:
            target.faults = []
            self._shell.open_in_terminal(target.host)
            self._greet(target)
        if not (greeting := target.greeting):
            return
        if short_hostname(greeting.hostname).lower() != target.name.lower():
            raise UserError(
                f"ssh has reached a host that calls itself {greeting.hostname}",
                "name each host in the spec as `hostname` shows it there, and see ~/.ssh/config",
            )
        if greeting.way == "none":
            hint = "install it there, or use `--ssh-user root`"
            raise UserError(f"{greeting.user} is not root there, and there is no sudo", hint)
        if greeting.way == "password":
            self._find_password(target, greeting.user)

    def _find_password(self, target: Target, user: str) -> None:
        """Try the password that worked last, so that one answer usually serves for all hosts."""
        if not self._operator.can_type:
            raise UserError(
                f"{user} cannot use sudo there without a password",
                "run this in a terminal, which asks for it; or give an --ssh-user who needs none",
            )
        if self._password is not None and not self._shell.try_password(target.host, self._password):
            return
        for _ in range(_PASSWORD_ATTEMPTS):
            password = self._operator.password(f"Password of {user}, for sudo on {target.name}:")
            if not (refusal := self._shell.try_password(target.host, password)):
                self._password = password
                return
            if re.search("sudoers|not allowed", refusal):  # Another password would not help.
                break
            self._operator.progress(target.name, refusal)
        raise UserError(f"sudo has refused {user}: {refusal}", "give an --ssh-user who may use it")

    def _check(self, target: Target) -> None:
        with _noting_faults(target):
            self._run(target, ["--check"])

    def _set_up(self, target: Target, key: bytes = b"") -> bool:
        """Return whether Slurm is set up there."""
        target.state = "failed"
        with _noting_faults(target):
            done = self._run(target, ["--munge-key", "-"] if key else [], key, self._show(target))
            if not done.status:
                target.state = "unchanged" if _NO_CHANGE in done.lines else "changed"
            return done.status in (0, _ONLY_PACKAGES_FAILED)
        return False

    def _show(self, target: Target) -> Callable[[str], None]:
        return lambda line: self._operator.progress(target.name, line)

    def _run(
        self,
        target: Target,
        flags: list[str],
        key: bytes = b"",
        on_line: Callable[[str], None] | None = None,
    ) -> Finished:
        words = [target.script, *flags]
        done = self._shell.run_script(target.host, self._archive, words, key, on_line)
        notes = (line.removeprefix("note: ") for line in done.lines if line.startswith("note: "))
        target.notes = list(notes)
        if done.status:
            target.faults += _faults_in(done)
        return done


@contextmanager
def _noting_faults(target: Target) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        target.faults.append(Fault(error.message, error.hint))


def _faults_in(done: Finished) -> list[Fault]:
    """Read the errors that a script has printed. Anything else, such as a crash, is one fault."""
    found = re.findall(r"(?ms)^error: (.*?)\n  hint: ([^\n]*)", done.errors)
    said = "\n".join(done.errors.strip().splitlines()[-8:]) or f"exit status {done.status}"
    unforeseen = Fault(f"the script failed: {said}", "fix the error above, then try again")
    return [Fault(*fault) for fault in found] or [unforeseen]


def _clock_faults(target: Target, head: Target) -> Iterator[Fault]:
    skew = abs(target.clock_offset - head.clock_offset)
    if target.greeting and head.greeting and skew > _MOST_SKEW_SECONDS:
        yield Fault(
            f"its clock is {skew / 60:,.0f} minutes from {head.name}'s, and munge needs them alike",
            "run `timedatectl set-ntp true` on both",
        )
