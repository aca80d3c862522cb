"""Installs what people's work needs."""

import re
import time
from pathlib import Path

from . import host
from .cluster import Cluster

_TOOLS = ("build-essential", "python3-dev", "python3-pip", "python3-venv", "python-is-python3")
_LAST_FAILURE = Path("/run/clustergen-packages-failed")
_RETRY_SECONDS = 600
_SEARCH_SECONDS = 300  # A node has 20 minutes in all to join.


class PackageError(host.RefusalError):
    def __init__(self, message: str) -> None:
        hint = "correct `packages` if a name is wrong, and run `clustergen apply` again"
        super().__init__(message, hint)


def install(cluster: Cluster) -> None:
    """Install `cluster.packages`, and on Google Cloud pip, venv and a compiler.

    One bad name does not hold the others back. A node on Google Cloud only logs the failure, since
    it is billed and a job waits for it.
    """
    wanted = [*(_TOOLS if cluster.google else ()), *cluster.packages]
    if not (lacking := _lacking(wanted)):
        return
    failure = _recent_failure(lacking) if cluster.google else ""
    if not failure:
        host.changed(f"installing {', '.join(lacking)}")
        host.refresh_packages()
        failure = "; ".join(_install(lacking, time.monotonic() + _SEARCH_SECONDS))
        if failure and cluster.google:
            host.store(_LAST_FAILURE, f"{' '.join(_lacking(wanted))}\n{failure}".encode())
    if failure and cluster.google and cluster.node_named(host.name()):
        host.say(f"warning: {failure}")
    elif failure:
        raise PackageError(failure)


def _lacking(wanted: list[str]) -> list[str]:
    """A virtual package is there if an installed one provides it."""
    if not wanted:
        return []
    listed = host.run("dpkg-query", "-W", "-f=${db:Status-Status} ${Package}, ${Provides}\n")
    lines = re.findall(r"(?m)^installed (.*)", listed)
    there = {item.partition(" ")[0] for line in lines for item in line.split(", ")}
    return [name for name in dict.fromkeys(wanted) if name not in there]


def _recent_failure(lacking: list[str]) -> str:
    """The login VM comes here each minute, and need not ask the mirrors so often."""
    names, _, failure = host.read(_LAST_FAILURE).partition("\n")
    is_same = names.split() == lacking
    is_recent = is_same and time.time() - _LAST_FAILURE.stat().st_mtime < _RETRY_SECONDS
    return failure if is_recent else ""


def _install(names: list[str], give_up: float) -> list[str]:
    """Return the failures. apt installs all or nothing, so a list that fails is halved."""
    done = host.attempt(*host.APT_INSTALL, *names)
    if not done.returncode:  # apt reads a name with a stray + at its end as another package's.
        return [f"there is no package named {name}" for name in _lacking(names)]
    if len(names) > 1 and time.monotonic() < give_up:
        half = len(names) // 2
        return _install(names[:half], give_up) + _install(names[half:], give_up)
    why = next(iter(re.findall(r"(?m)^E: (.*)", done.stderr)), "apt-get failed")
    return [f"{', '.join(names)} could not be installed: {why}"]
