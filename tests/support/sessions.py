"""These helpers run sessions as their users do: as processes, on pipes or in a terminal."""

import json
import os
import shlex
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from support.jobs import SMALL
from support.terminal import Terminal


def _words(rig, line, command, user):
    return [*shlex.split(line), rig.flag(user), *(("--", *command) if command else ())]


@contextmanager
def in_terminal(rig, line, *command, user="ada"):
    terminal = Terminal(*_words(rig, line, command, user))
    try:
        yield terminal
    finally:
        terminal.child.close(force=True)


@contextmanager
def on_pipes(rig, line, *command, user="ada"):
    argv = [sys.executable, "-m", "clustergen", *_words(rig, line, command, user)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(argv, start_new_session=True, **pipes) as child:
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def first_report(child):
    """Return the JSON that a command prints while it goes on running."""
    text = b""
    while not text.endswith(b"\n}\n"):
        text += (line := child.stdout.readline())
        assert line, child.stderr.read().decode()
    report = json.loads(text)
    assert report["ok"], (report["error"], child.stderr.read().decode())
    return report


def kill_kubectl(parent, verb):
    """Drop a connection, by killing the kubectl that the process has started for that verb."""
    tasks = Path(f"/proc/{parent}/task").glob("*/children")
    for pid in (pid for task in tasks for pid in task.read_text().split()):
        with suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_text().split("\0")[1:2] == [verb]:
                return os.kill(int(pid), signal.SIGKILL)
    raise AssertionError(f"no `kubectl {verb}` is running")


def detached(rig, line, user="ada"):
    result = rig.run(user, f"{line} {SMALL} --detach --format json")
    assert result.status == 0, result.said
    return result.json


def get(link, opener=None, data=None):
    """Return the status and the body, or 0 and nothing if the connection fails."""
    try:
        with (opener or urllib.request.build_opener()).open(link, data, timeout=60) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()
    except OSError:
        return 0, b""
