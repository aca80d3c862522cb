"""The accounting: MariaDB or MySQL, and slurmdbd. The password is made here, and stays here."""

import secrets
import shutil
from pathlib import Path

from . import conf, host
from .cluster import rendered

FOLDER = Path("/var/lib/mysql")

_CONF = Path("/etc/slurm/slurmdbd.conf")
_TUNED = Path("/etc/mysql/conf.d/clustergen.cnf")
_USUAL = {"mysql", "performance_schema", "sys", "slurm_acct_db"}
_TUNING = "[mysqld]\ninnodb_buffer_pool_size=512M\ninnodb_lock_wait_timeout=900\n"
# Of an earlier slurmdbd's, so that its records are kept.
_WHEREABOUTS = ("StorageHost", "StoragePort", "StorageLoc", "StorageUser", "StoragePass")


def is_installed() -> bool:
    return bool(shutil.which("mariadbd") or shutil.which("mysqld"))


def is_ours() -> bool:
    """Return whether this program installed the server, and only Slurm has a database there."""
    return _TUNED.exists() and {each.name for each in FOLDER.iterdir() if each.is_dir()} <= _USUAL


def service() -> str:
    return "mariadb" if shutil.which("mariadbd") else "mysql"


def install() -> None:
    """MariaDB's package would push a MySQL out. A server that is there is not tuned either."""
    if not is_installed():
        host.write(_TUNED, _TUNING)
        host.install("mariadb-server")


def keep_temporary_files_in(folder: Path) -> None:
    """The server cannot start while it can make no file in /tmp."""
    folder.mkdir(mode=0o700, exist_ok=True)
    shutil.chown(folder, "mysql", "mysql")
    host.write(_TUNED.with_name("clustergen-tmp.cnf"), f"[mysqld]\ntmpdir={folder}\n")


def _ask(statements: str) -> bool:
    """Not as an argument, and not repeated in an error: they hold the password."""
    return host.attempt(shutil.which("mariadb") or "mysql", given=statements).returncode == 0


def answers() -> bool:
    return _ask("SELECT 1")


def set_up() -> None:
    host.keep_running(service())
    host.await_service(service(), answers)
    earlier = host.read(_CONF)
    storage = {key: value for key in _WHEREABOUTS if (value := conf.setting(earlier, key))}
    if "StoragePass" not in storage:
        storage = {"StoragePass": _new_password()}
    lines = rendered("slurmdbd.conf").splitlines()
    usual = dict(line.split("=", 1) for line in lines if "=" in line and line[0] != "#")
    comments = [line for line in lines if line.startswith("#")]
    settings = [f"{key}={value}" for key, value in (usual | storage).items()]
    host.write(_CONF, "\n".join([*comments, *settings, ""]), 0o600, "slurm")
    host.keep_running("slurmdbd", _CONF)


def _new_password() -> str:
    password = f"{secrets.token_hex(24)}-Aa"  # MySQL can insist on every kind of character
    user = "'slurm'@'localhost'"
    if not _ask(
        f"CREATE USER IF NOT EXISTS {user} IDENTIFIED BY '{password}';"
        f"ALTER USER {user} IDENTIFIED BY '{password}';"
        "CREATE DATABASE IF NOT EXISTS slurm_acct_db;"
        f"GRANT ALL ON slurm_acct_db.* TO {user};"
    ):
        raise host.RefusalError(
            "the database server would not make the user slurm",
            "see that root may create users and databases there",
        )
    host.changed("made a password for the accounting database")
    return password
