#!/usr/bin/env -S --ignore-signal=TERM /usr/bin/python3 -IS
"""slurmstepd runs this as the user when a task has ended, and then kills what the task has left.

Slurm sends SIGTERM only to the task, which is often a shell that dies of it at once. This passes
the signal on to the programs that the shell ran, and gives them time to save. It ignores that
signal itself, which can come while it runs.
"""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

SECONDS = 30  # The rendered file has the cluster's KillWait here.


def left_behind() -> dict[int, tuple[str, int]]:
    """Return the name and the parent of the user's other processes in this step's session."""
    found, ours = {}, (os.getpid(), os.getppid())
    for pid in (int(path.name) for path in Path("/proc").glob("[0-9]*")):
        with suppress(OSError):
            if pid in ours or os.getsid(pid) != os.getsid(0):
                continue
            stat = Path(f"/proc/{pid}/stat").read_text(errors="replace")
            name, _, rest = stat.partition("(")[2].rpartition(")")
            state, parent = rest.split()[:2]
            if state != "Z" and name != "slurmstepd":
                found[pid] = name, int(parent)
    return found


def stream(pid: int, number: int) -> str:
    with suppress(OSError):
        return str(Path(f"/proc/{pid}/fd/{number}").readlink())
    return ""


def reads_from_another(pid: int, pids: Iterable[int]) -> bool:
    """Return whether it is further down a pipeline, as `tee` is. It ends when its input does."""
    source = stream(pid, 0)
    return source.startswith("pipe:") and any(stream(other, 1) == source for other in pids)


def main() -> None:
    if os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1":  # The other tasks may still be at work.
        return
    signalled, give_up = set(), time.monotonic() + SECONDS
    while (left := left_behind()) and time.monotonic() < give_up:
        for pid, (name, parent) in left.items():
            # A program ends its own workers. srun would kill its tasks, which Slurm signals itself.
            if parent not in left and pid not in signalled and name != "srun":
                if reads_from_another(pid, left):
                    continue
                signalled.add(pid)
                with suppress(OSError):
                    os.kill(pid, signal.SIGTERM)
        time.sleep(0.2)


if __name__ == "__main__":
    main()
