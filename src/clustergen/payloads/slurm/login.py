"""Limits what people use outside jobs.

systemd puts all of a person's sessions in one slice, and Slurm's jobs run outside it.
"""

import pwd
import re
from pathlib import Path

from . import host, processes
from .cluster import Cluster

_TASKS = 4096
_LIMITS = "user-.slice.d/50-clustergen.conf"  # systemd reads this for each user-UID.slice.
# systemd can only allow devices. These are all but the drivers whose names begin with `nvi`.
_NO_GPUS = "DevicePolicy=closed\n" + "".join(
    f"DeviceAllow={drivers} rwm\n"
    for drivers in ("block-*", "char-[!n]*", "char-n[!v]*", "char-nv[!i]*")
)

_GENERATOR = Path("/etc/systemd/system-generators/clustergen-system-users")
_EXEMPT = """\
#!/bin/sh
# clustergen's limits outside jobs are for people. This lifts them for root and system users.
while IFS=: read -r _ _ uid _; do
  if [ "$uid" -lt {first_uid} ]; then
    mkdir -p "$2/user-$uid.slice.d"
    ln -sf /dev/null "$2/user-$uid.slice.d/50-clustergen.conf"
  fi
done </etc/passwd
"""

_PAM = Path("/etc/pam.d/common-session-noninteractive")
_SCHEDULED = """\
# clustergen: people's cron and at jobs have the same limits as their logins.
session [success=2 default=ignore] pam_succeed_if.so quiet service notin cron:atd
session [success=1 default=ignore] pam_succeed_if.so quiet uid < {first_uid}
session optional pam_systemd.so
"""


def limit(cluster: Cluster) -> None:
    """Apply `cluster.login` on this host. The login VM calls this each minute."""
    keep_shared_memory()
    host.install("libpam-systemd", "dbus")
    first_uid = _first_uid()
    host.write(_GENERATOR, _EXEMPT.format(first_uid=first_uid), 0o755)
    memory_bytes, hides = int(cluster.login.memory_gb * 1024) * 2**20, hides_gpus(cluster)
    limits = (
        "# clustergen wrote this from the spec's `login`. Each person has this much outside jobs.\n"
        f"[Slice]\nCPUQuota={cluster.login.cpus:.0%}\nMemoryMax={memory_bytes // 2**20}M\n"
        f"TasksMax={_TASKS}\n{_NO_GPUS if hides else ''}"
    )
    if host.read(host.UNITS / _LIMITS) != limits:
        _spare_running_work(first_uid, memory_bytes, hides)
    host.write_unit(_LIMITS, limits)
    if "# clustergen:" not in (stack := host.read(_PAM)):
        host.write(_PAM, f"{stack.rstrip()}\n{_SCHEDULED.format(first_uid=first_uid)}")


def hides_gpus(cluster: Cluster) -> bool:
    """GPUs that no job can get, such as those of the controller's screen, are left alone."""
    me = cluster.node_named(host.name())
    return bool(cluster.login.hide_gpus and me and me.group.gpus)


def keep_shared_memory() -> None:
    """By default logind clears a user's /dev/shm when they log out, even under their job."""
    settings = Path("/etc/systemd/logind.conf.d/clustergen.conf")
    if host.write(settings, "[Login]\nRemoveIPC=no\n"):
        # This makes it read its settings. A restart could end a desktop's session.
        host.attempt("systemctl", "kill", "--signal=HUP", "systemd-logind")


def _first_uid() -> int:
    found = re.search(r"(?m)^UID_MIN\s+(\d+)", host.read(Path("/etc/login.defs")))
    return int(found[1]) if found else 1000


def _spare_running_work(first_uid: int, memory_bytes: int, hides: bool) -> None:
    """Put off each limit that could break what somebody runs now, until they have logged out."""
    running = list(processes.running())
    for uid in sorted({each.uid for each in running if each.uid and each.uid >= first_uid}):
        own = [each for each in running if each.uid == uid]
        # systemd also counts files in memory, but only if its accounting is on.
        used = max(sum(each.memory_bytes for each in own), _number(uid, "MemoryCurrent") or 0)
        spared = {}
        for what, key, now, new in (
            ("memory", "MemoryMax", used, memory_bytes),
            ("processes", "TasksMax", sum(each.threads for each in own), _TASKS),
        ):
            old = _number(uid, key)
            if now > new / 2 and (old is None or old > new):
                spared[what] = f"{key}={old or 'infinity'}\n"
        if hides and any(each.has_gpu for each in own):
            spared["GPUs"] = "DevicePolicy=auto\nDeviceAllow=\n"
        _spare(uid, spared)


def _number(uid: int, key: str) -> int | None:
    shown = host.run("systemctl", "show", "--value", f"--property={key}", f"user-{uid}.slice")
    return int(shown) if shown.strip().isdigit() else None


def _spare(uid: int, spared: dict[str, str]) -> None:
    """The user's runtime folder goes with their last session, and takes the exception along."""
    exception = Path(f"/run/systemd/system/user-{uid}.slice.d/60-clustergen.conf")
    ending = Path(f"/run/systemd/system/user-runtime-dir@{uid}.service.d/clustergen.conf")
    if not spared:
        exception.unlink(missing_ok=True)
        return
    commands = (f"rm -f {exception} {ending}", "systemctl daemon-reload")
    host.store(ending, "\nExecStopPost=-".join(("[Service]", *commands)).encode())
    host.store(exception, "".join(("[Slice]\n", *spared.values())).encode())
    try:
        name = pwd.getpwuid(uid).pw_name
    except KeyError:
        name = f"user {uid}"
    host.say(
        f"note: {name} has work running outside jobs, so their limit on {' and '.join(spared)} "
        "starts once all their sessions have ended"
    )
