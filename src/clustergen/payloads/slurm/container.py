"""Each container of the Compose project runs this program, with the name of its role."""

import os
import resource
import signal
import sys

from . import host
from .cluster import Group
from .containers import accounting, login, nodes, scheduler

_MOST_OPEN_FILES = 131072  # Docker can allow a billion, and Slurm's daemons try to close each.


def main(role: str, *words: str) -> None:
    os.environ.update(PATH=host.PATH, LC_ALL="C.UTF-8")
    os.umask(0o022)
    most = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], _MOST_OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    signal.signal(signal.SIGTERM, _stop)
    match role, words:
        case "database", ():
            accounting.run_database()
        case "slurmdbd", ():
            accounting.run_slurmdbd()
        case "slurmctld", ():
            scheduler.run()
        case "nodes", ():
            nodes.run(None)
        case "server", (cpus, threads, memory_mb, gpus, gpu):
            nodes.run(Group("", int(cpus), int(memory_mb), gpu, int(gpus), int(threads)))
        case "login", ():
            login.run()
        case "admit", (name, *groups):
            login.admit(name, groups)
        case _:
            raise host.RefusalError(f"`{role}` is no role with these arguments", "see compose.yaml")


def _stop(*_: object) -> None:
    """Leave through each `finally`, which a second signal must not cut short."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit(0)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:] or [""])
    except (host.RefusalError, OSError) as error:
        sys.exit(f"error: {error}")
