"""usage: python -m supervisor SETTINGS_FILE COMMAND..."""

import errno
import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import termios
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import causes, runtime
from .output import Copy, write_all
from .processes import descendants, kill_all, send, terminate_all

_HURRY = signal.SIGALRM  # `job cancel` sends it, to shorten the time that the job has to save.
# An image may name another signal than SIGTERM for its end.
_STOPS = {signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, _HURRY}
_LEFT_OVER_SECONDS = 30
_PASSED_ON = {signal.SIGUSR1, signal.SIGUSR2}


class Output(threading.Thread):
    """Passes what the job prints to the container's log and to the share."""

    def __init__(self, pipe: int, path: str) -> None:
        super().__init__(daemon=True)
        self._pipe, self._copy = pipe, Copy(Path(path)) if path else None
        self._until = float("inf")
        self.size, self.tail = 0, b""

    def run(self) -> None:
        while True:
            is_last = time.monotonic() > self._until  # One read takes all that a pipe can hold.
            if select.select([self._pipe], [], [], 0.2)[0]:
                if not (data := os.read(self._pipe, 1 << 20)):
                    return
                self.size += len(data)
                self.tail = (self.tail + data)[-causes.TAIL_BYTES :]
                with suppress(OSError):
                    write_all(1, data)
                if self._copy:
                    self._copy.add(data)
            if is_last:
                return

    def finish(self) -> bool:
        """Return whether it was kept. A process in the background may never close the pipe."""
        self._until = time.monotonic() + 2
        self.join()
        is_kept = bool(self._copy and self._copy.close())
        if self.size and not is_kept:
            _wait_for_the_log()
        return is_kept


def _wait_for_the_log() -> None:
    """containerd drops what it has not yet written when a container ends, up to two pipes full."""
    deadline = time.monotonic() + 30
    with suppress(OSError):
        while any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))) and time.monotonic() < deadline:
            time.sleep(0.05)
    time.sleep(3)  # The second pipe cannot be seen from here.


def start(command: list[str], env: dict[str, str], pipe: int) -> "subprocess.Popen[bytes]":
    try:
        # In a session of its own, a script's `kill 0` does not look like an eviction.
        return subprocess.Popen(command, env=env, stdout=pipe, stderr=pipe, start_new_session=True)
    except OSError as error:
        if error.errno != errno.ENOEXEC or command[0] == "/bin/sh":
            raise
    return start(["/bin/sh", "-c", 'exec "$@"', "sh", *command], env, pipe)  # It has no #! line.


class Stopper:
    """Ends the job when it is told to, or when the attempt's time is up."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.cause = ""  # why the job was asked to stop, if it was
        self._seconds, self._cancel_seconds = settings["seconds"], settings["cancel_seconds"]
        self._deadline = time.monotonic() + (self._seconds or float("inf"))
        self._heard: list[int] = []
        for number in _STOPS | _PASSED_ON:
            signal.signal(number, lambda heard, _: self._heard.append(heard))

    def act(self, pid: int) -> None:
        while self._heard:
            if (number := self._heard.pop()) in _PASSED_ON:
                send(pid, number)
                continue
            if not self.cause:
                self.cause, self._deadline = "interrupted", float("inf")
                terminate_all()
            if number == _HURRY:
                self._deadline = min(self._deadline, time.monotonic() + self._cancel_seconds)
        if time.monotonic() > self._deadline:
            (kill_all if self.cause else terminate_all)()
            self.cause = self.cause or "timed-out"
            self._deadline = time.monotonic() + min(600, max(30, self._seconds / 10))

    @property
    def is_stopping(self) -> bool:
        return bool(self.cause or _STOPS.intersection(self._heard))


def wait(pid: int, stopper: Stopper) -> int:
    """Return the command's exit status.

    Once the job is asked to stop, every process gets its time to save, even if the first has ended.
    """
    status = 0
    while True:
        stopper.act(pid)
        try:
            ended, how = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return status
        if ended == pid:
            code = os.waitstatus_to_exitcode(how)
            status = code if code >= 0 else 128 - code
            if not stopper.is_stopping:
                return status
        elif not ended:
            time.sleep(0.05)


def end_the_rest(pipe: int) -> None:
    """Let what the command has left in the background save, since the container ends with it."""
    if _have_ended(2) or not (names := sorted({each.name for each in descendants().values()})):
        return
    said = (
        f"clustergen: the command has ended, so what it left running ({', '.join(names)}) gets "
        f"SIGTERM and {_LEFT_OVER_SECONDS} seconds. End the script with `wait` to keep it.\n"
    )
    write_all(pipe, said.encode())
    terminate_all()
    _have_ended(_LEFT_OVER_SECONDS)


def _have_ended(seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.05)
        except ChildProcessError:
            return True
    return False


def run(settings: dict[str, Any], command: list[str]) -> dict[str, Any]:
    stopper = Stopper(settings)
    reading, writing = os.pipe()
    output = Output(reading, settings["output"])
    output.start()
    runtime.set_limits()
    if settings["gpus"]:
        runtime.register_driver()
    env, cause = runtime.environment(settings), ""
    try:
        if settings["workdir"]:
            runtime.enter(settings["workdir"])
        setup = settings["setup"]
        child = start(runtime.with_setup(setup, command, env) if setup else command, env, writing)
    except OSError as error:
        cause = "workdir" if error.filename == settings["workdir"] else ""
        failed = f"enter {settings['workdir']}" if cause else f"run {command[0]}"
        write_all(writing, os.fsencode(f"clustergen: cannot {failed}: {error.strerror}\n"))
        status = 127 if error.errno == errno.ENOENT else 126
    else:
        status = wait(child.pid, stopper)
        end_the_rest(writing)
    os.close(writing)
    is_kept = output.finish()
    tail, in_setup, _ = output.tail.partition(runtime.SETUP_FAILED.encode())
    cause = stopper.cause or cause or causes.lasting(status, tail)
    report = {"status": status, "cause": cause, "bytes": output.size, "kept": is_kept}
    return report | ({"setup": True} if in_setup else {})


def container_status(report: dict[str, Any], settings: dict[str, Any]) -> int:
    """Return the status from which the Job's podFailurePolicy decides whether to try again."""
    interrupted, final = int(settings["interrupted_status"]), int(settings["final_status"])
    if report["cause"]:
        return interrupted if report["cause"] == "interrupted" else final
    return 1 if report["status"] in (interrupted, final) else int(report["status"])


def main() -> None:
    settings = json.loads(Path(sys.argv[1]).read_bytes())
    report = run(settings, sys.argv[2:])
    with suppress(OSError):
        if Path(settings["report"]).read_bytes() == b"idle":  # A session has ended for that reason.
            report["idle"] = True
    with suppress(OSError):
        Path(settings["report"]).write_text(json.dumps({"clustergen": 1, **report}))
    os._exit(container_status(report, settings))  # A thread may hang on a stalled share.


if __name__ == "__main__":
    main()
