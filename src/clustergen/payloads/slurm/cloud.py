"""The controller, the login VM and the nodes set themselves up on Compute Engine."""

import os
import platform
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import (
    admission,
    controller,
    firewall,
    google,
    host,
    live,
    login,
    node,
    power,
    share,
    software,
)
from .cluster import FOLDER, Cluster, rendered

_SHARE, _REVISION = "clustergen-share", "clustergen-revision"
_TIMER, _BACKUPS = "clustergen-slurm", "clustergen-backups"
_LEAVE, _WATCH = "clustergen-leave", "clustergen-watch"
_CONTROLLER_SECONDS = 900  # It boots at the same time as the login VM.
_DRIVER = "580-server"  # the last that serves the V100, the P100 and the P4


@contextmanager
def _reporting(told: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except (host.RefusalError, OSError) as error:
        google.report(revision=told[_REVISION], error=getattr(error, "message", str(error)))
        raise
    google.report(revision=told[_REVISION], error="")


def _command(name: str, words: str) -> Path:
    """Slurm and systemd pass no environment on."""
    given = [f"{key}={os.environ[key]}" for key in google.ADDRESSES if key in os.environ]
    start = shlex.join(["env", *given, "python3", "-B"])
    path = Path("/usr/local/sbin", name)
    text = f'#!/bin/sh\nPATH={host.PATH}\ncd {FOLDER} && exec {start} {words} "$@"\n'
    host.write(path, text, 0o755)
    return path


def _repeat(name: str, service: str, when: str) -> None:
    host.write_unit(f"{name}.service", f"[Service]\nType=oneshot\n{service}\n")
    host.keep_running(f"{name}.timer", host.write_unit(f"{name}.timer", f"[Timer]\n{when}\n"))


@contextmanager
def _each_minute() -> Iterator[dict[str, str]]:
    """Run now and then each minute, so that a failure is tried again and an apply is taken up."""
    told = google.attributes()
    with host.alone():
        again = f"ExecStart={_command(_TIMER, 'boot.py')}\nTimeoutStartSec=30min"
        _repeat(_TIMER, again, "OnCalendar=minutely\nAccuracySec=1s")
        yield told


def keep_controller(cluster: Cluster) -> None:
    with _each_minute() as told:
        try:
            with _reporting(told):
                _admit_only_by_os_login()
                firewall.keep_people_from_the_account()
                _set_up_controller(cluster, told[_SHARE])
        finally:
            if live.is_up():
                power.tend(cluster)
                _report_jobs()


def _admit_only_by_os_login() -> None:
    """Otherwise a key in a member's home, which is on the share, would let them in here too."""
    if host.write(Path("/etc/ssh/sshd_config.d/00-clustergen.conf"), "AuthorizedKeysFile none\n"):
        host.attempt("systemctl", "try-reload-or-restart", "ssh")


def keep_login(cluster: Cluster) -> None:
    with _each_minute() as told, _reporting(told):
        host.install("munge", "slurm-client")
        key = share.mount(cluster, told[_SHARE]) / node.KEY.name
        login.limit(cluster)
        host.write(Path("/etc/slurm/slurm.conf"), rendered("slurm.conf"))
        admission.admit_at_login()
        if not host.comes_about(key.exists, _CONTROLLER_SECONDS):
            raise host.RefusalError("the controller has not made its key", "see why it has not")
        node.use_key(key.read_bytes())
        software.install(cluster)


def _report_jobs() -> None:
    counts: dict[str, list[int]] = {}
    for job in live.jobs():
        counts.setdefault(job.user, [0, 0])[0 if job.nodes else 1] += 1
    google.report_jobs(counts)


def _set_up_controller(cluster: Cluster, source: str) -> None:
    controller.install()
    private = share.mount(cluster, source)
    share.keep_key(private)
    share.keep_records(cluster, private, source)
    for role in ("resume", "suspend", "fail"):
        _command(f"clustergen-{role}", f"-m program {role}")
    _schedule_backups(cluster.google["backups"])
    # Within a minute of its start, slurmctld would end a lost node's job for being over its time.
    there = None if live.is_up() else google.nodes(cluster)
    controller.set_up(cluster, None, lambda: power.free_the_lost(cluster, there) if there else None)


def _schedule_backups(settings: dict[str, str]) -> None:
    """Google schedules a disk's snapshots, but not Filestore's backups."""
    if settings:
        given = shlex.join(f"{key}={value}" for key, value in settings.items())
        path = Path("/usr/local/sbin", _BACKUPS)
        host.write(path, f"#!/bin/sh\nexec env {given} python3 -uB {FOLDER}/backup.py\n", 0o755)
        _repeat(_BACKUPS, f"ExecStart={path}\nTimeoutStartSec=23h", "OnCalendar=04:00 UTC")
    elif host.is_active(f"{_BACKUPS}.timer"):
        host.run("systemctl", "stop", f"{_BACKUPS}.timer")


def boot_node(cluster: Cluster) -> None:
    told, me = google.attributes(), cluster.node_named(host.name())
    with host.alone(), _reporting(told):
        if me is None:
            raise host.RefusalError(f"{host.name()} is not a node", "delete this VM")
        _repeat(_WATCH, f"ExecStart={_command(_WATCH, '-m program watch')}", "OnCalendar=*:0/5")
        # An upgrade under a running job would swap its driver, or restart its daemons.
        host.attempt("systemctl", "stop", "apt-daily.timer", "apt-daily-upgrade.timer")
        host.install(*node.PACKAGES, "nfs-common", "procps")
        if me.group.gpus:
            _load_driver(me.group.needs_driver)
        software.install(cluster)  # A package that fails halfway would fail the driver's install.
        _admit_only_by_os_login()
        private = share.mount(cluster, told[_SHARE])
        _mount_local_ssds()
        # What starts later is stopped sooner: here, before the jobs are.
        jobs = f"slurmstepd.scope {me.name}_slurmstepd.scope"  # Debian's builds add the name
        order = f"After=slurmd.service {jobs} munge.service network-online.target"
        leave = f"ExecStop={_command(_LEAVE, '-m program leave')}\nTimeoutStopSec=20"
        unit = f"[Unit]\n{order}\n[Service]\nType=oneshot\nRemainAfterExit=yes\n{leave}\n"
        host.write_unit(f"{_LEAVE}.service", unit)
        # After a reboot it must wait for this script, and so for the share.
        host.write_unit("slurmd.service.d/share.conf", "[Unit]\nConditionPathIsMountPoint=/home\n")
        node.set_up(cluster, me, (private / node.KEY.name).read_bytes())
        host.keep_running(_LEAVE)


def _load_driver(is_lacking: bool) -> None:
    if is_lacking:  # the image's own, open driver serves only Turing and newer
        kernel, tools = platform.release(), f"nvidia-utils-{_DRIVER}"
        try:
            built = f"linux-modules-nvidia-{_DRIVER}-{kernel}"
            host.install(built, f"nvidia-headless-no-dkms-{_DRIVER}", tools)
        except host.RefusalError:  # the driver has moved on, and this kernel's modules have not
            host.install(f"linux-headers-{kernel}", f"nvidia-headless-{_DRIVER}", tools)
        host.attempt("modprobe", "--remove", "nouveau")
    host.attempt("modprobe", "--all", "nvidia", "nvidia-uvm")
    host.comes_about(lambda: host.works("nvidia-smi", "-L"), 120)
    host.run("nvidia-smi", "-L")


def _mount_local_ssds() -> None:
    for device in sorted(Path("/dev/disk/by-id").glob("google-local-nvme-ssd-*")):
        number = device.name.rpartition("ssd-")[2]
        place = Path(f"/mnt/ssd{number}")
        if number.isdigit() and not place.is_mount():
            if host.attempt("blkid", "-p", str(device)).returncode == 2:  # nothing is on it
                host.run("mkfs.ext4", "-qF", "-m0", str(device))
            place.mkdir(parents=True, exist_ok=True)
            host.run("mount", str(device), str(place))
            place.chmod(0o1777)
