"""Finds all of a job's processes, and asks them to stop in an order that lets the job save."""

import os
import signal
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# A process waits this long at most for those that it must outlive.
_SAVE_SECONDS = 1800
# A pool's step is short, and a parent that has saved may be waiting for its workers to end.
_STEP_SECONDS = 30


class Process(NamedTuple):
    name: str
    parent: int
    command: bytes
    threads: int
    handles_sigterm: bool
    reads: set[str]  # the pipe on its standard input
    writes: set[str]  # those on its standard output and error


def descendants() -> dict[int, Process]:
    """Return the job's processes. Orphans are children of process 1."""
    children: dict[int, dict[int, Process]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            process = _process(folder)
            children.setdefault(process.parent, {})[int(folder.name)] = process
    found: dict[int, Process] = {}
    for roots in ([os.getpid()], _ssh_servers(children)):
        parents = list(roots)
        while parents:
            own = children.pop(parents.pop(), {})
            found |= {pid: each for pid, each in own.items() if pid not in roots}
            parents += own
    return found


def _ssh_servers(children: Mapping[int, Mapping[int, Process]]) -> list[int]:
    """Return the container's sshds. What they run belongs to the job, and they must outlive it."""
    every = (item for own in children.values() for item in own.items())
    return [pid for pid, each in every if os.getpid() == 1 and each.name.startswith("sshd")]


def _process(folder: Path) -> Process:
    lines = (folder / "status").read_text(errors="replace").split("\n")
    status = dict(line.partition(":\t")[::2] for line in lines)
    handles_sigterm = bool(int(status["SigCgt"], 16) >> (signal.SIGTERM - 1) & 1)
    command = (folder / "cmdline").read_bytes()
    pipes = _pipes(folder, "0"), _pipes(folder, "1", "2")
    parent, threads = int(status["PPid"]), int(status["Threads"])
    return Process(status["Name"], parent, command, threads, handles_sigterm, *pipes)


def _pipes(folder: Path, *descriptors: str) -> set[str]:
    files = set()
    for descriptor in descriptors:
        with suppress(OSError):
            files.add(str((folder / "fd" / descriptor).readlink()))
    return {file for file in files if file.startswith("pipe:")}


def must_outlive(pid: int, job: Mapping[int, Process]) -> tuple[set[int], float]:
    """Return the processes whose save would break if this one ended, and how long it waits."""
    process, parent = job[pid], job.get(job[pid].parent)
    if process.name == "pt_elastic":  # torchrun kills its ranks 30 seconds after its own SIGTERM.
        return {other for other in job if job[other].parent == pid}, _SAVE_SECONDS
    if process.name == "pt_data_worker":  # Its death raises an exception in the training loop.
        return {process.parent}, _SAVE_SECONDS
    if parent and parent.handles_sigterm and not process.handles_sigterm:
        is_forked = process.command == parent.command and b"python" in process.command[:200]
        if is_forked or b"--multiprocessing-fork" in process.command:
            return {process.parent}, _STEP_SECONDS  # Its pool would break, or hang.
    # Without a filter such as `tee` or `grep`, the next `print` of what feeds it would fail.
    return {other for other in job if job[other].writes & process.reads}, _SAVE_SECONDS


def terminate_all() -> None:
    job = _pause()
    waits = {pid: must_outlive(pid, job) for pid in job}
    later = {pid: wait for pid, wait in waits.items() if wait[0]}
    for pid in job.keys() - later.keys():
        send(pid, signal.SIGTERM)
    for pid in job:
        send(pid, signal.SIGCONT)
    threading.Thread(target=_terminate_in_turn, args=(later,), daemon=True).start()


def kill_all() -> None:
    for pid in _pause():
        send(pid, signal.SIGKILL)


def _pause() -> dict[int, Process]:
    """Return the job's processes. A paused shell cannot start one that would be missed.

    One with several threads runs on. If it were paused, any of its threads could take the signal,
    and Python runs no handler while its main thread goes on sleeping.
    """
    paused: dict[int, Process] = {}
    while new := {pid: each for pid, each in descendants().items() if pid not in paused}:
        for pid in (pid for pid in new if new[pid].threads == 1):
            send(pid, signal.SIGSTOP)
        paused |= new
    return paused


def _terminate_in_turn(later: dict[int, tuple[set[int], float]]) -> None:
    began = time.monotonic()
    while later:
        # A process that has ended has no command, even before its parent has collected it.
        alive = {pid for pid, each in descendants().items() if each.command}
        waited = time.monotonic() - began
        due = [pid for pid, (first, most) in later.items() if not first & alive or waited > most]
        time.sleep(1)  # Most now end by themselves, and a filter has the last lines to write.
        for pid in due:
            del later[pid]
            if pid in alive:
                send(pid, signal.SIGTERM)


def send(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
