"""slurmd, which fetches its configuration from the controller."""

import sys
from pathlib import Path

from . import host, live, login
from .cluster import Cluster, Node, rendered

KEY = Path("/etc/munge/munge.key")
DEFAULTS = Path("/etc/default/slurmd")
PACKAGES = ("munge", "slurmd", "slurm-client", "dbus")  # slurmd asks dbus for its cgroup

_KEY_BYTES = range(32, 1025)
_JOINED = Path("/var/lib/clustergen/started/slurmd")
_REPORT_BOOT = "clustergen-report-boot.service"
_REPORT_BOOT_UNIT = """\
# In its first 20 seconds, slurmctld overlooks the jobs that a node has lost in its own boot.
[Unit]
After=slurmd.service slurmctld.service
[Service]
ExecStart=/bin/sh -c 'until scontrol ping | grep -q UP; do sleep 5; done; sleep 30; \\
    systemctl try-restart slurmd'
[Install]
WantedBy=multi-user.target
"""
_SEND_THE_KEY = (
    "run `clustergen apply`, which passes it on; or give the controller's /etc/munge/munge.key "
    "to --munge-key"
)


def read_key(source: str | None) -> bytes:
    """The package makes each host a key of its own, which the controller would refuse."""
    if source is None:
        if _JOINED.exists():
            return KEY.read_bytes()
        raise host.RefusalError("a new node needs the controller's munge key", _SEND_THE_KEY)
    with sys.stdin.buffer if source == "-" else Path(source).open("rb") as file:
        key = b"" if file.isatty() else file.read(_KEY_BYTES.stop)
    if len(key) not in _KEY_BYTES:
        raise host.RefusalError("that is no munge key. Nothing was changed", _SEND_THE_KEY)
    return key


def use_key(key: bytes) -> None:
    host.write(KEY, key, 0o400, "munge")
    host.keep_running("munge", KEY)


def set_up(cluster: Cluster, me: Node, key: bytes) -> None:
    host.install(*PACKAGES)
    login.keep_shared_memory()
    use_key(key)
    for name in ("slurm.conf", "gres.conf", "cgroup.conf"):  # they would hide the controller's
        host.remove(Path("/etc/slurm", name))
    host.write(Path("/etc/slurm/task_epilog.py"), rendered("task_epilog.py"), 0o755)
    start(cluster, me)


def start(cluster: Cluster, me: Node) -> None:
    host.install(*PACKAGES)
    options = f"-N {me.name}"
    if host.name() != cluster.controller:
        options += f" --conf-server {cluster.address}"
    host.write(DEFAULTS, f'SLURMD_OPTIONS="{options}"\n')
    # It must outwait a controller that boots later. The GPUs' devices come with their first use.
    unit = "[Unit]\nConditionPathExists=\n[Service]\nRestart=on-failure\nRestartSec=15\n"
    unit += "ExecStartPre=-/usr/bin/nvidia-smi -L\n" * bool(me.group.gpus)
    hardware = Path("/var/lib/clustergen/hardware")
    host.store(hardware, repr(me.group[1:6]).encode())
    host.keep_running("slurmd", DEFAULTS, host.amend_unit("slurmd", unit), hardware)
    if not cluster.google:
        host.write_unit(_REPORT_BOOT, _REPORT_BOOT_UNIT)
        host.run("systemctl", "enable", _REPORT_BOOT)
    if not host.comes_about(lambda: _has_joined(me), 45):
        raise host.RefusalError(
            f"{me.name} has not joined the controller, {cluster.address}"
            + host.last_errors("slurmd"),
            "see that the clocks agree, and that no firewall is between the hosts. `clustergen "
            "apply` sets the controller up first, and gives each node its munge key. "
            + host.log_of("slurmd"),
        )


def _has_joined(me: Node) -> bool:
    if not (Path("/etc/slurm/slurm.conf").exists() or Path("/run/slurm/conf").exists()):
        return False
    shown = host.attempt("scontrol", "show", "node", me.name).stdout
    return "SlurmdStartTime=2" in shown and live.answers()
