"""usage: python -m session SETTINGS [COMMAND...]"""

import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import idle
from .channel import Client, environment_of
from .programs import Jupyter, Program, Shell, StartError, TensorBoard


def start(settings: dict[str, Any], command: list[str]) -> Program:
    env = environment_of("self")
    if settings["kind"] == "notebook":
        return Jupyter(env)
    if settings["kind"] == "tensorboard":
        return TensorBoard(env, settings["serves"])
    return Shell(command, env, settings["size"])


def accept(listener: socket.socket, program: Program) -> None:
    while True:
        in_background(answer, listener.accept()[0], program)


def answer(connection: socket.socket, program: Program) -> None:
    """Answer a question with a line of JSON, or hand the connection to the shell."""
    with connection, connection.makefile("rb") as lines, suppress(OSError, ValueError):
        request = json.loads(lines.readline())  # A client sends no more until it has an answer.
        if request["ask"] == "join" and isinstance(program, Shell):
            descriptors = os.dup(connection.fileno()), os.dup(connection.fileno())
            program.channel.arrivals.append(Client(request, *descriptors))
            return
        found = program.describe()
        if request["ask"] == "busy":
            meter = program.new_meter()
            time.sleep(1)
            found["busy"] = program.is_busy(meter)
        connection.sendall(json.dumps(found).encode() + b"\n")


def wait_until_idle(program: Program, seconds: float) -> None:
    notice = min(300, seconds / 4)
    meter, since, last_use, has_warned = program.new_meter(), time.monotonic(), None, False
    while (left := since + seconds - time.monotonic()) > 0 or not has_warned:
        if left <= notice and not has_warned:
            idle.announce(
                f"this session is idle, and ends in {_duration(notice)} unless it is used."
            )
            has_warned, since = True, time.monotonic() + notice - seconds
        time.sleep(min(30, max(0.5, notice / 2)))
        is_busy = program.is_busy(meter)
        use = program.last_use(), idle.last_typing(), idle.last_ssh_connection()
        if is_busy or use != last_use:
            since, last_use, has_warned = time.monotonic(), use, False


def _duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds >= 120 else f"{max(2, seconds):.0f} seconds"


def in_background(task: Callable[..., object], *args: object) -> None:
    threading.Thread(target=task, args=args, daemon=True).start()


def main() -> int:
    settings, ended_idle = json.loads(sys.argv[1]), threading.Event()
    try:
        program = start(settings, sys.argv[2:])
    except StartError as error:
        print(f"clustergen: error: {error}", flush=True)
        return error.status

    def end_when_idle() -> None:
        wait_until_idle(program, settings["idle_seconds"])
        ended_idle.set()
        print("clustergen: the session has ended, because it was idle.", flush=True)
        with suppress(OSError):  # The supervisor adds this to its own report.
            Path(settings["report"]).write_text("idle")
        program.stop("idle")

    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{settings['socket']}")  # Only the pod's own processes can reach this name.
    listener.listen()
    signal.signal(signal.SIGTERM, lambda *_: in_background(program.stop, "stopped"))
    in_background(accept, listener, program)
    in_background(end_when_idle)
    status = program.wait()
    return 0 if ended_idle.is_set() else status


if __name__ == "__main__":
    os._exit(main())  # A thread may be in the middle of a write.
