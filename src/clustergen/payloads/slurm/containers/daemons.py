"""This module starts and stops a container's daemons, and tells Docker when they are ready."""

import secrets
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path
from types import TracebackType

from .. import host

ETC = Path("/etc/slurm")  # Every container but the database's has this volume.
TICK = 0.5

_READY = Path("/run/ready")  # The health check looks for it. /run is empty at each start.
_KEY = Path("/etc/munge/munge.key")
_SECONDS_TO_STOP = 20


class Daemon:
    """A daemon runs in the foreground, so its output is the container's log."""

    def __init__(self, *command: str, user: str | None = None) -> None:
        self._command, self._user = command, user
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.stop()

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, answers: Callable[[], object] = lambda: True) -> None:
        """Start it afresh, and wait until it answers."""
        self.stop()
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, user=self._user, group=self._user
        )
        while not host.comes_about(answers, TICK):
            self.require_running()

    def require_running(self) -> None:
        if not self.is_running:
            raise host.RefusalError(
                f"{self._command[0]} has stopped",
                "its last lines, above, say why. Fix the spec if it is at fault, then run "
                "`clustergen generate` and `docker compose up -d`",
            )

    def ask_to_stop(self) -> None:
        if self._process:
            self._process.terminate()

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def stop(self) -> None:
        self.ask_to_stop()
        host.comes_about(lambda: not self.is_running, _SECONDS_TO_STOP)
        self.kill()


def wait_for(what: str, condition: Callable[[], object]) -> None:
    if not host.comes_about(condition, 10):
        host.say(f"waiting for {what}")
        host.comes_about(condition, float("inf"))


def listens(name: str, port: int) -> bool:
    """Slurm's own clients take many seconds to give up on a daemon that is not there."""
    try:
        socket.create_connection((name, port), timeout=1).close()
    except OSError:
        return False
    return True


def make_munge_key() -> None:
    if not _KEY.exists():
        host.store(_KEY, secrets.token_bytes(128), 0o400)


def start_munge() -> Daemon:
    """It runs as root, since the uid of `munge` can change with the image and the key's cannot."""
    wait_for("the munge key, which slurmdbd makes", _KEY.exists)
    Path("/run/munge").mkdir(exist_ok=True)
    munge = Daemon("munged", "--foreground", "--num-threads=4", "--seed-file=/run/munge/seed")
    munge.start(lambda: host.works("munge", "--no-input"))
    return munge


def report_ready(text: str) -> None:
    if not _READY.exists():
        _READY.touch()
        host.say(text)
