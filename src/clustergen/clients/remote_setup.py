"""This client runs scripts as root on the user's own hosts, through the user's own ssh.

Files and secrets travel on standard input, so they are in no argument list and no local file.
"""

import base64
import io
import os
import re
import shlex
import socket
import subprocess
import tarfile
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from clustergen.errors import UserError

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 8
_OPTIONS = (
    *("-T", "-oRemoteCommand=none", "-oClearAllForwardings=yes", "-oForwardX11=no"),
    *("-oConnectTimeout=20", "-oServerAliveInterval=15", "-oServerAliveCountMax=8"),
)
_SSH_FAILED = 255
# Any login shell must read these scripts alike, so they have no backslash, `!` or line break.
# The mark parts our lines from what a login prints, and from a password that sudo did not need.
_MARK = "clustergen-begins"
_AFTER_MARK = f'while read -r line; do [ "$line" = {_MARK} ] && break; done; echo; echo {_MARK}'
_PROBE = (
    'if [ "$(id -u)" = 0 ]; then way=root; elif sudo -kn true; then way=sudo; '
    "elif command -v sudo; then way=password; else way=none; fi; "
    f'echo; echo {_MARK}; echo "$way $(date +%s) $(id -un) $(uname -n)"'
)
_UNPACK = (
    'umask 022; folder=$(mktemp -d) && trap "rm -rf $folder" EXIT && cd "$folder" && '
    'read -r files && printf %s "$files" | base64 -d | tar -xzm'
)


class Finished(NamedTuple):
    status: int
    lines: list[str]
    errors: str


class Greeting(NamedTuple):
    """A host says this of itself, and of how the user can become root there."""

    way: str  # This is root, sudo, password or none.
    clock: int
    user: str
    hostname: str


class LoginError(UserError):
    def __init__(self, said: str, host: "Host") -> None:
        lines = [line.strip() for line in said.splitlines() if line.strip("@ \r")]
        by_hand = shlex.join(["ssh", *host.as_user, host.address])
        has_changed = "IDENTIFICATION HAS CHANGED" in said
        is_new = "Host key verification failed" in said and not has_changed
        is_denied = "Permission denied" in said
        if has_changed:
            lines = ["its host key has changed"]
            hint = f"`{by_hand}` says how to forget the old key. First find out why it has changed"
        elif is_new:
            hint = f"run this in a terminal, or `{by_hand}` once, to check and accept its host key"
        elif is_denied:
            hint = "give --ssh-user or add your key there; a password can be typed in a terminal"
        else:
            hint = f"make `{by_hand}` work; ~/.ssh/config can give its address, port or jump host"
        super().__init__(f"ssh failed: {' '.join(lines[-2:]) or 'it gave no reason'}", hint)
        self.needs_a_person = is_new or is_denied


@dataclass
class Host:
    address: str
    user: str | None
    sudo: tuple[str, ...] = ()
    password: str = field(default="", repr=False)
    shared: tuple[str, ...] = ()  # These options reuse a connection that a person has opened.

    @property
    def as_user(self) -> list[str]:
        return ["-l", self.user] if self.user else []

    @property
    def is_this_machine(self) -> bool:
        (name, _, domain), (own, _, own_domain) = (
            each.lower().partition(".") for each in (self.address, socket.gethostname())
        )
        is_elsewhere = domain and own_domain and domain != own_domain
        return name == own and not is_elsewhere and not self.user

    def ssh(self, *options: str) -> list[str]:
        return ["ssh", *_OPTIONS, *options, *self.shared, *self.as_user, "--", self.address]


class Shell:
    """This holds the connections of one command. See `connections`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._opened: list[Host] = []
        self._clients: list[subprocess.Popen[bytes]] = []
        self._is_closed = False

    def greet(self, host: Host) -> Greeting:
        """Log in without a question, and raise LoginError if that fails."""
        done = self._run(host, ["sh", "-c", _PROBE], b"")
        found = re.fullmatch(r"(root|sudo|password|none) (\d+) (.*) (\S+)", "".join(done.lines[:1]))
        if not found:
            raise LoginError(done.errors, host)
        greeting = Greeting(found[1], int(found[2]), found[3], found[4])
        host.sudo = ("sudo", "-n") if greeting.way == "sudo" else ()
        return greeting

    def open_in_terminal(self, host: Host) -> None:
        """Let ssh ask about the host's key or for a password, and keep that connection open."""
        keep: tuple[str, ...] = ()
        if os.name != "nt":  # There, ssh cannot share a connection.
            host.shared = ("-S", f"{self._folder}/{len(self._opened)}")
            keep = ("-oControlMaster=auto", "-oControlPersist=1h")
            self._opened.append(host)
        with tempfile.TemporaryFile() as errors:  # Its questions go straight to the terminal.
            command, nothing = [*host.ssh(*keep), "true"], subprocess.DEVNULL
            if subprocess.call(command, stdin=nothing, stdout=nothing, stderr=errors):
                errors.seek(0)
                raise LoginError(errors.read().decode(errors="replace"), host)

    def try_password(self, host: Host, password: str) -> str:
        """Use this password for sudo from now on, or return why sudo refuses it."""
        sudo = ("sudo", "-kS", "--prompt=")
        done = self._run(host, [*sudo, "true"], f"{password}\n".encode(errors="replace"))
        if done.status:
            return " ".join(done.errors.strip().splitlines()[-1:]) or "sudo failed"
        host.sudo, host.password = sudo, password
        return ""

    def read_secret(self, host: Host, path: str) -> bytes:
        done = self._as_root(host, f"base64 {shlex.quote(path)}", b"")
        with suppress(ValueError):
            if not done.status:
                return base64.b64decode("".join(done.lines))
        raise UserError(f"cannot read {path}: {done.errors.strip()}", "try again")

    def run_script(
        self,
        host: Host,
        archive: bytes,
        words: Sequence[str],
        secret: bytes = b"",
        on_line: Callable[[str], None] | None = None,
    ) -> Finished:
        """Run a script of the archive, with the secret as its input. The files are then removed."""
        script = f"{_UNPACK} && sh {shlex.join(words)}"
        return self._as_root(host, script, base64.b64encode(archive) + b"\n" + secret, on_line)

    def _as_root(
        self, host: Host, script: str, given: bytes, on_line: Callable[[str], None] | None = None
    ) -> Finished:
        start = f"{host.password}\n{_MARK}\n".encode(errors="replace")
        command = [*host.sudo, "sh", "-c", f"{_AFTER_MARK}; {script}"]
        done = self._run(host, command, start + given, on_line)
        if done.status == _SSH_FAILED:
            raise LoginError(done.errors, host)
        return done

    def _run(
        self,
        host: Host,
        command: Sequence[str],
        given: bytes,
        on_line: Callable[[str], None] | None = None,
    ) -> Finished:
        if not host.is_this_machine:
            command = [*host.ssh("-oBatchMode=yes"), shlex.join(command)]
        with tempfile.TemporaryFile() as errors:
            child = self._start(command, errors.fileno())
            if not host.is_this_machine:
                self._clients.append(child)
            assert child.stdin
            assert child.stdout
            with suppress(OSError), child.stdin:  # Its exit status tells if it has gone.
                child.stdin.write(given)
            lines, has_begun = [], False
            for line in (raw.decode(errors="replace").rstrip() for raw in child.stdout):
                if has_begun:
                    lines.append(line)
                    if on_line and not self._is_closed:
                        on_line(line)
                has_begun = has_begun or line == _MARK
            child.stdout.close()
            status = child.wait()
            errors.seek(0)
            return Finished(status, lines, errors.read().decode(errors="replace"))

    def _start(self, command: Sequence[str], errors: int) -> "subprocess.Popen[bytes]":
        if self._is_closed:
            raise KeyboardInterrupt
        pipe = subprocess.PIPE
        try:
            # With no terminal, not even a jump host can ask a question across the others' output.
            return subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True
            )
        except OSError as error:
            hint = "install OpenSSH's client, such as with `apt install openssh-client`"
            raise UserError(f"cannot run `{command[0]}`: {error.strerror}", hint) from None

    def close(self) -> None:
        """Drop the connections. A host that is being set up finishes by itself."""
        self._is_closed = True
        for client in self._clients:
            client.terminate()
        for host in self._opened:
            subprocess.run(host.ssh("-Oexit"), stdin=subprocess.DEVNULL, capture_output=True)


@contextmanager
def connections() -> Iterator[Shell]:
    # A socket's path holds about 100 bytes, and TMPDIR may take most of them.
    short = "/tmp" if os.access("/tmp", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="clustergen-", dir=short) as folder:
        shell = Shell(folder)
        try:
            yield shell
        finally:
            shell.close()


def pack(files: Mapping[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content := text.encode())
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def several_at_once(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return each item's result. Unlike with an executor, Ctrl-C waits for none of them."""
    waiting = list(enumerate(items))[::-1]
    results: dict[int, R] = {}
    failures: list[BaseException] = []
    lock = threading.Lock()

    def take_turns() -> None:
        while True:
            with lock:
                if failures or not waiting:
                    return
                index, item = waiting.pop()
            try:
                results[index] = work(item)
            except BaseException as failure:
                failures.append(failure)

    threads = [threading.Thread(target=take_turns, daemon=True) for _ in items[:_AT_ONCE]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(items))]
