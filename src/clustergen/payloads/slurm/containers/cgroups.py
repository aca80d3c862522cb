"""This module lets Slurm confine jobs with the container's own cgroup, where the host allows it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from .. import host
from ..cluster import Group

_ROOT = Path("/sys/fs/cgroup")
_UNCONFINED = {"ProctrackType": "proctrack/linuxproc", "TaskPlugin": "task/none"}
# slurmd moves its cgroup's other processes aside. With process 1 among them, it would put jobs one
# level deeper at each start. So it starts in a new cgroup.
APART = (
    "sh",
    "-c",
    f'echo $$ >"$(mktemp -d {_ROOT}/system.slice/slurmd-XXXXXX)/cgroup.procs" && exec "$@"',
    "sh",
)


def prepare(server: Group, has_gpus: bool) -> str | None:
    """Return the text of cgroup.conf, or None if jobs cannot be confined."""
    is_own_v2 = host.read(Path("/proc/self/cgroup")) == "0::/\n"
    if not is_own_v2 or not host.works("mount", "-o", "remount,bind,rw", str(_ROOT)):
        host.say(
            "note: Slurm needs cgroup v2 to confine jobs, and this container has none to change. "
            "Only CUDA_VISIBLE_DEVICES keeps a job to its GPUs, and nothing to its CPUs and memory"
        )
        return None
    # A cgroup that has processes cannot hand its controllers on.
    (_ROOT / "init.scope").mkdir(exist_ok=True)
    controllers = (_ROOT / "cgroup.controllers").read_text().split()
    handed_on = " ".join(f"+{name}" for name in controllers)
    if not host.comes_about(lambda: _hand_on(handed_on), 10):
        raise host.RefusalError("the container's cgroup cannot be divided", "start it again")
    (_ROOT / "system.slice").mkdir(exist_ok=True)
    (_ROOT / "system.slice/cgroup.subtree_control").write_text(handed_on)
    limits = {
        "Cores": "cpuset" in controllers and server.cpus <= (os.cpu_count() or 1),
        "RAMSpace": "memory" in controllers,
        "Devices": has_gpus,  # A stand-in is /dev/null, which every job needs.
    }
    lines = [f"Constrain{what}={'yes' if is_on else 'no'}" for what, is_on in limits.items()]
    host.say(f"jobs are confined with {', '.join(lines)}")
    return "\n".join(["CgroupPlugin=cgroup/v2", "IgnoreSystemd=yes", *lines, ""])


def _hand_on(controllers: str) -> bool:
    """A health check can add a process at any moment, so this may take several tries."""
    with suppress(OSError):
        for process in (_ROOT / "cgroup.procs").read_text().split():
            (_ROOT / "init.scope/cgroup.procs").write_text(process)
        (_ROOT / "cgroup.subtree_control").write_text(controllers)
        return True
    return False


def files(slurm: str, confinement: str | None) -> dict[str, str]:
    if confinement:
        return {"slurm.conf": slurm, "cgroup.conf": confinement}
    for key, value in _UNCONFINED.items():
        slurm = re.sub(f"(?m)^{key}=.*cgroup.*", f"{key}={value}", slurm)
    # The plugin for v1 asks for nothing until it is used.
    return {"slurm.conf": slurm, "cgroup.conf": "CgroupPlugin=cgroup/v1\n"}
