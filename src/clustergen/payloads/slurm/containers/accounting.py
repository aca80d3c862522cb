"""This module runs MariaDB and slurmdbd.

They share a socket, on which MariaDB knows slurmdbd by its uid. So there is no password.
"""

import shutil
import time
from pathlib import Path

from .. import host
from . import daemons, users
from .daemons import ETC, TICK, Daemon

CONF = ETC / "slurmdbd.conf"

_RESTART = ETC / "restart-slurmdbd"
_DATA = Path("/var/lib/mysql")
_INSTALLED = _DATA / "clustergen-installed"
_SOCKETS = Path("/run/mysqld")
_GRANT = (
    "CREATE USER IF NOT EXISTS slurm@localhost IDENTIFIED VIA unix_socket;"
    "CREATE DATABASE IF NOT EXISTS slurm_acct_db;"
    "GRANT ALL ON slurm_acct_db.* TO slurm@localhost;"
)
_TUNING = ("--innodb-buffer-pool-size=512M", "--innodb-lock-wait-timeout=900")


def run_database() -> None:
    host.run("chown", "-R", "mysql:mysql", str(_DATA), str(_SOCKETS))
    if not _INSTALLED.exists():
        shutil.rmtree(_DATA / "mysql", ignore_errors=True)  # An earlier start was cut short.
        host.run("mariadb-install-db", "--user=mysql", "--skip-test-db")
        _INSTALLED.touch()
    with Daemon("mariadbd", "--user=mysql", "--skip-networking", *_TUNING) as server:
        server.start(lambda: host.works("mariadb-admin", "status"))
        host.attempt("mariadb-upgrade")  # It does nothing unless the image has a newer MariaDB.
        host.run("mariadb", "--execute", _GRANT)
        daemons.report_ready("the database is ready")
        while True:
            server.require_running()
            time.sleep(TICK)


def _admits_slurmdbd() -> bool:
    return host.works("runuser", "-u", "slurm", "--", "mariadb", "slurm_acct_db", "-e", "SELECT 1")


def run_slurmdbd() -> None:
    daemons.make_munge_key()
    with daemons.start_munge() as munge, Daemon("slurmdbd", "-D", user="slurm") as slurmdbd:
        daemons.wait_for("the database", _admits_slurmdbd)
        daemons.wait_for("slurmdbd.conf, which slurmctld writes", CONF.exists)
        in_force = ""
        while True:
            users.synchronise()
            if (conf := host.read(CONF)) != in_force or _RESTART.exists():
                slurmdbd.stop()
                _RESTART.unlink(missing_ok=True)
                slurmdbd.start(lambda: daemons.listens("localhost", 6819))
                daemons.report_ready("slurmdbd is ready")
                in_force = conf
            munge.require_running()
            slurmdbd.require_running()
            time.sleep(TICK)


def restart_slurmdbd() -> None:
    """Ask for it from another container, and return once the old daemon has stopped."""
    _RESTART.touch()
    daemons.wait_for("slurmdbd to stop", lambda: not _RESTART.exists())
