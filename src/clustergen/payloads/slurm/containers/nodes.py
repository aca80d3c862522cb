"""This module runs a slurmd for each node, all in one container.

It follows slurm.conf by restarting them, which running jobs outlive.
"""

import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

from .. import checks, conf, host, live
from ..cluster import Group
from . import cgroups, daemons, users
from .daemons import ETC, Daemon

FOLLOWED = ETC / "followed-by-nodes"  # Once it equals `configuration`, no older slurmd is running.

_OWN = Path("/run/slurm")  # These copies of the files say how this container can confine jobs.
_SPOOL = Path("/var/lib/slurm/slurmd")
_SECONDS_TO_SAVE = 25
_SECONDS_BETWEEN_STARTS = 5


def configuration() -> str:
    return "\0".join(host.read(ETC / name) for name in ("slurm.conf", "gres.conf"))


def run(server: Group | None) -> None:
    """`server` describes the spec's only host, if it has one. Other nodes are all stand-ins."""
    has_gpus = Path("/dev/nvidiactl").exists()
    if server and has_gpus and (faults := [fault for fault, _ in checks.hardware(server)]):
        raise host.RefusalError(
            "; ".join(faults),
            "correct `nodes` in the spec; or, to try it with stand-in GPUs, put "
            "CLUSTERGEN_GPUS=void in the file .env beside compose.yaml",
        )
    confinement = cgroups.prepare(server, has_gpus) if server else None
    if not has_gpus and any(Path("/proc/driver/nvidia/gpus").glob("*")):
        host.say(
            "note: this host has GPUs, but jobs get stand-ins. Install NVIDIA's container toolkit, "
            "and put CLUSTERGEN_RUNTIME=nvidia in the file .env beside compose.yaml"
        )
    daemons.report_ready(f"jobs get {'real' if has_gpus else 'only stand-in'} GPUs")
    slurmds: dict[str, Daemon] = {}
    with daemons.start_munge() as munge:
        try:
            _supervise(slurmds, munge, confinement)
        finally:
            _end_jobs(slurmds)


def _supervise(slurmds: dict[str, Daemon], munge: Daemon, confinement: str | None) -> None:
    in_force, is_fresh, next_start = "\0", True, 0.0
    while True:
        users.synchronise()
        if (wanted := configuration()) != in_force:
            for slurmd in slurmds.values():
                slurmd.ask_to_stop()
            while slurmds:
                slurmds.popitem()[1].stop()
            slurm, gres = wanted.split("\0")
            slurmds.update(_configure(slurm, gres, confinement))
            host.store(FOLLOWED, wanted.encode())
            in_force, next_start = wanted, 0.0
        is_fresh = is_fresh and not _requeue_lost_jobs()
        if not is_fresh and time.monotonic() > next_start:
            for slurmd in (slurmd for slurmd in slurmds.values() if not slurmd.is_running):
                slurmd.start()
            next_start = time.monotonic() + _SECONDS_BETWEEN_STARTS
        munge.require_running()
        time.sleep(daemons.TICK)


def _configure(slurm: str, gres: str, confinement: str | None) -> dict[str, Daemon]:
    for name, text in {**cgroups.files(slurm, confinement), "gres.conf": gres}.items():
        host.store(_OWN / name, text.encode())
    for files in re.findall(r" File=(\S+)", gres):
        for device in map(Path, conf.expand(files)):
            if not device.exists():
                device.symlink_to(os.devnull)  # Slurm hands out nothing but a device.
    for name in conf.nodes(slurm):
        (_SPOOL / name).mkdir(parents=True, exist_ok=True)
    apart = cgroups.APART if confinement else ()
    command = (*apart, "slurmd", "-D", "-f", str(_OWN / "slurm.conf"), "-N")
    return {name: Daemon(*command, name) for name in conf.nodes(slurm)}


def _requeue_lost_jobs() -> bool:
    """Tell slurmctld that no job outlived the last container. Return whether it could be told.

    In its first seconds, slurmctld would overlook that a node has lost its jobs.
    """
    if not daemons.listens("slurmctld", 6817) or not live.answers():
        return False
    states = "--states=RUNNING,SUSPENDED,STOPPED"
    listed = host.attempt("squeue", "--all", "--noheader", states, "--format=%i")
    for job in listed.stdout.split():
        if not host.works("scontrol", "requeue", job):
            host.attempt("scancel", job)
    return listed.returncode == 0


def _end_jobs(slurmds: dict[str, Daemon]) -> None:
    """Give jobs a signal and time to save. Slurm must not see them end, or it would not requeue."""
    for slurmd in slurmds.values():
        slurmd.kill()
    host.attempt("pkill", "-KILL", "-x", "slurmstepd")
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGTERM)  # It reaches all but this process and the container's first.
    others = ("pgrep", "--parent", "1", "--runstates", "D,R,S")
    me = [str(os.getpid())]
    host.comes_about(lambda: host.attempt(*others).stdout.split() in (me, []), _SECONDS_TO_SAVE)
