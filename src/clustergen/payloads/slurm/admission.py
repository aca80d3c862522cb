"""These units admit a new user with no step by root.

They act when a user is added, when someone logs in, and each minute for a directory's changes.
"""

from pathlib import Path

from . import accounts, host, live, people
from .cluster import FOLDER, Cluster

_INSTALLED = Path("/opt/clustergen")
_UNIT = "clustergen-admit"
_COMMAND = f"/usr/bin/env -C {_INSTALLED} python3 -B -m program admit"
_SERVICE = f"""\
[Unit]
Description=Admit new users to Slurm
StartLimitIntervalSec=0
[Service]
Type=oneshot
ExecStart={_COMMAND}
SyslogLevel=notice
LogLevelMax=notice
"""
_TRIGGERS = {
    "path": "[Path]\nPathChanged=/etc/passwd\nPathChanged=/etc/group\n",
    "timer": "[Timer]\nOnCalendar=minutely\nAccuracySec=1s\n",
}


def set_up(cluster: Cluster) -> None:
    """Load the accounts, and keep them up to date. Google's controller has a timer already."""
    accounts.load()
    if cluster.google:
        return
    _install_program()
    host.write_unit(f"{_UNIT}.service", _SERVICE)
    for kind, text in _TRIGGERS.items():
        unit = host.write_unit(f"{_UNIT}.{kind}", f"{text}[Install]\nWantedBy=multi-user.target\n")
        host.keep_running(unit.name, unit)
    admit_at_login()


def admit_at_login() -> None:
    """Make a login wait briefly for the account, so that the very first `sbatch` works."""
    host.amend_unit("user@", f"[Service]\nExecStartPre=-+/usr/bin/timeout 10 {_COMMAND} %i\n")


def _install_program() -> None:
    """Copy it to a folder of root's, since this one may be a user's, or be deleted."""
    names = ("cluster.json", "accounts.json")
    for path in (*(FOLDER / name for name in names), *FOLDER.glob("program/*.py")):
        copy = _INSTALLED / path.relative_to(FOLDER)
        if not copy.exists() or copy.read_bytes() != path.read_bytes():
            host.store(copy, path.read_bytes())


def admit(uid: int | None) -> None:
    if uid is not None:
        for user in people.with_uids([uid]):
            accounts.add(user)
        return
    with host.alone():
        if live.is_up():
            accounts.load()
