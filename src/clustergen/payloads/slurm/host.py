"""This machine: its programs, packages, files and services."""

import fcntl
import hashlib
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
UNITS = Path("/etc/systemd/system")
APT_INSTALL = (
    *("apt-get", "install", "-qy", "--no-remove", "--no-install-recommends"),
    *("-oDPkg::Lock::Timeout=300", "-oDpkg::Options::=--force-confold", "-oAcquire::Retries=3"),
    "-oAPT::Cmd::Pattern-Only=true",  # Or a mistyped name with a dot would be a regular expression.
)

_BACKUPS = Path("/var/backups/clustergen")
_STARTED = Path("/var/lib/clustergen/started")

changes: list[str] = []


class RefusalError(Exception):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__(f"{message}\n  hint: {hint}")
        self.message = message


def say(text: str) -> None:
    with suppress(OSError):
        print(text, flush=True)


def changed(text: str) -> None:
    changes.append(text)
    say(text)


def name() -> str:
    return socket.gethostname().partition(".")[0]


def attempt(*command: str, given: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, input=given, capture_output=True, encoding="utf-8", errors="replace"
        )
    except FileNotFoundError:
        return subprocess.CompletedProcess(command, 127, "", f"{command[0]} is not installed")


def works(*command: str) -> bool:
    return attempt(*command).returncode == 0


def run(*command: str, hint: str = "fix the error above, then run this again") -> str:
    done = attempt(*command)
    if done.returncode:
        said = "\n".join((done.stdout + done.stderr).strip().splitlines()[-8:])
        raise RefusalError(f"`{' '.join(command)}` failed: {said}", hint)
    return done.stdout


def comes_about(condition: Callable[[], object], seconds: float) -> bool:
    give_up = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > give_up:
            return False
        time.sleep(0.25)
    return True


@contextmanager
def alone() -> Iterator[None]:
    with Path("/run/clustergen-slurm.lock").open("w") as lock:
        os.fchmod(lock.fileno(), 0o600)  # whoever can open it can hold it
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def is_installed(package: str) -> bool:
    return attempt("dpkg-query", "-W", "-f=${db:Status-Status}", package).stdout == "installed"


def install(*packages: str) -> None:
    if lacking := [package for package in packages if not is_installed(package)]:
        changed(f"installing {', '.join(lacking)}")
        refresh_packages()
        run(*APT_INSTALL, *lacking)


def refresh_packages() -> None:
    attempt("dpkg", "--configure", "--pending")
    attempt("apt-get", "update", "-q")  # One broken repository fails it.


def read(path: Path) -> str:
    """Empty if it is not there."""
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


@cache
def _backup_folder() -> Path:
    _BACKUPS.mkdir(mode=0o700, parents=True, exist_ok=True)
    stamp = time.strftime("%Y%m%d-%H%M%S")
    return _BACKUPS / (f"{stamp}-{os.getpid()}" if (_BACKUPS / stamp).exists() else stamp)


def back_up(path: Path) -> str:
    copy = _backup_folder() / path.relative_to("/")
    if not copy.exists():  # what this run found, not what it has made of that
        copy.parent.mkdir(parents=True, exist_ok=True)
        run("cp", "-aL", str(path), str(copy))
    return f"the old one is in {copy}"


def store(path: Path, content: bytes, mode: int = 0o644, owner: str = "root") -> None:
    """Whole or not at all, and never readable by others on the way."""
    path.parent.mkdir(parents=True, exist_ok=True)
    new = path.with_name(f".{path.name}.new")
    new.unlink(missing_ok=True)
    with os.fdopen(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if owner != "root":
        shutil.chown(new, owner, owner)
    new.replace(path)


def write(path: Path, content: str | bytes, mode: int = 0o644, owner: str = "root") -> bool:
    """Whether it had to change."""
    content = content.encode() if isinstance(content, str) else content
    is_same = path.exists() and path.read_bytes() == content
    if is_same and (path.stat().st_mode & 0o777, path.owner()) == (mode, owner):
        return False
    backup = f" ({back_up(path)})" if path.exists() else ""
    store(path, content, mode, owner)
    changed(f"wrote {path}{backup}")
    return True


def remove(path: Path) -> None:
    if path.exists():
        backup = back_up(path)
        path.unlink()
        changed(f"removed {path} ({backup})")


def write_unit(file: str, text: str) -> Path:
    if write(UNITS / file, text):
        run("systemctl", "daemon-reload")
    return UNITS / file


def amend_unit(service: str, text: str) -> Path:
    return write_unit(f"{service}.service.d/clustergen.conf", text)


def is_active(service: str) -> bool:
    return works("systemctl", "is-active", "--quiet", service)


def keep_running(service: str, *files: Path) -> bool:
    """Restarts it unless it was started with these very files, and says whether it did."""
    digest = hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()
    if attempt("systemctl", "is-enabled", service).stdout.strip() == "disabled":
        changed(f"enabling {service}")
        run("systemctl", "enable", service)
    if is_active(service) and (not files or read(_STARTED / service) == digest):
        return False
    changed(f"starting {service}")
    attempt("systemctl", "reset-failed", service)
    run("systemctl", "restart", service, hint=log_of(service))
    store(_STARTED / service, digest.encode(), 0o600)
    return True


def await_service(service: str, answers: Callable[[], object], seconds: float = 120) -> None:
    comes_about(lambda: not is_active(service) or answers(), seconds)
    if not is_active(service) or not answers():
        raise RefusalError(f"{service} has not come up{last_errors(service)}", log_of(service))


def last_errors(service: str) -> str:
    """Debian's Slurm always complains of MPI's plugins."""
    log = read(Path(f"/var/log/slurm/{service}.log")).splitlines()[-200:]
    errors = (re.search(r"(?:error|fatal): (?!.*(?i:mpi)).*", line) for line in log)
    distinct = dict.fromkeys(error[0] for error in errors if error)
    return "".join(f"\n  {line}" for line in list(distinct)[-3:])


def log_of(service: str) -> str:
    return f"`journalctl -u {service}` tells why. Then run this again"
