"""This module runs a command inside a running job, and forwards one of its ports."""

import time
from collections.abc import Callable, Sequence
from functools import cache

from clustergen.clients import channel, polling, port_forward
from clustergen.clients.channel import Channel, Ending
from clustergen.clients.kubectl import ForbiddenError, KubectlError
from clustergen.clients.kubernetes import Pod
from clustergen.errors import UserError
from clustergen.package_data import payload
from clustergen.workloads.jobs import manifest
from clustergen.workloads.model import SETUP_CONTAINER
from clustergen.workloads.sessions.task import Task

MOST_FAILURES = 5  # A running pod that refuses this many connections in a row is given up.

# The program comes on standard input, because an exec's arguments are a part of its URL.
_LOADER = "import json; r = json.loads(input()); exec(r['program']); run_beside_the_job(r)"


def execute(task: Task, pod: Pod, command: Sequence[str], streams: Channel, is_plain: bool) -> int:
    """Run the command, or a shell, and return its status. `is_plain` rules a terminal out."""
    size = None if is_plain else channel.terminal_size()
    if not pod.has_init_container(SETUP_CONTAINER):
        if is_plain:
            raise UserError(
                f"{task.job.name} was not made by `job submit`, so its output cannot be collected",
                "leave --format json out",
            )
        flags = ["--stdin", "--quiet", *(["--tty"] if size else [])]
        words = [*flags, "--", *(command or ["sh"])]
        return task.kubectl.spawn("exec", pod.raw, words).wait()
    request = {"command": command, "size": size, "settings": manifest.SETTINGS}
    request["program"] = payload("session/channel.py")
    try:
        ending = streams.run(task.kubectl, pod.raw, [*manifest.PYTHON, "-c", _LOADER], request)
    except KubectlError as error:
        if not streams.connections:
            raise
        hint = f"`clustergen job show {task.job.name}` says whether the job still runs"
        raise UserError(f"the command was cut off: {error.message}", hint) from None
    return status_of(ending)


def status_of(ending: Ending) -> int:
    if ending.error:
        raise failure(ending.error, "check the command's name and the image", ending.status)
    if ending.cut:
        message = "the command got only a part of its input, because the connection was down"
        raise failure(message, "run it again", ending.status)
    return ending.status or 0


def failure(message: str, hint: str, status: int | None) -> UserError:
    error = UserError(message, hint)
    error.exit_status = status or 1
    return error


def forward(task: Task, pod: Pod, local: int, remote: int, ready: Callable[[], None]) -> None:
    """Forward the port until the task ends. `ready` is called once, when the port first listens."""
    ready, failures = cache(ready), 0
    refused = cache(lambda: task.note(f"Nothing listens on the port {remote} in the job yet."))
    while True:
        try:
            with port_forward.forwarding(task.kubectl, pod.raw, local, remote, refused) as dropped:
                ready()
                failures = 0
                while not dropped.wait(polling.INTERVAL * 3) and _still_runs(task, pod):
                    pass
                if dropped.is_set():
                    continue  # kubectl ends when one connection fails, so start it again at once.
        except ForbiddenError:
            raise
        except KubectlError:
            port_forward.free_port(local, "run this again with another port")
            if (failures := failures + 1) > MOST_FAILURES:
                raise
            time.sleep(polling.INTERVAL)
        if (found := task.wait_for_pod()) is None:
            return
        if found.uid != pod.uid:
            task.note(f"{task.job.name} has started again, and the port leads to its new attempt.")
        pod = found


def _still_runs(task: Task, pod: Pod) -> bool:
    now = task.latest_pod()
    return bool(now and now.uid == pod.uid and now.phase == "Running")
