"""The clusters that the user has logged in to are remembered in their configuration folder.

Each cluster has a folder of its own, with its kubeconfig, so a later login does not redirect a
command that is running or a kubeconfig that was exported.
"""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from clustergen.clients.workspace import Workspace, config_folder, failure, read_input
from clustergen.errors import UserError

AGAIN = "run `clustergen login PROJECT/NAME` again"

_FILE, _CURRENT = "login.json", "current"


class SavedLogin(NamedTuple):
    """A login reaches its cluster either through Google or through the user's own kubeconfig."""

    address: str  # This is PROJECT/LOCATION/NAME, or empty if there is a kubeconfig.
    kubeconfig: str  # This is an absolute path, or empty if there is an address.
    spec: dict[str, Any]  # The cluster held these keys when it was last asked.

    @property
    def workspace(self) -> Workspace:
        """Return the login's folder. Its file is not a spec, so nothing can be applied from it."""
        key = hashlib.sha256(os.fsencode(self.address or self.kubeconfig)).hexdigest()[:16]
        return Workspace(_root() / key / _FILE)

    def save(self) -> None:
        self.workspace.commit({_FILE: json.dumps(self._asdict())}, mode=0o600)

    def make_current(self) -> None:
        pointer = Workspace(_root() / _CURRENT)
        pointer.commit({_CURRENT: self.workspace.folder.name}, mode=0o600)


def current() -> SavedLogin | None:
    key = Workspace(_root() / _CURRENT).read(_CURRENT) if config_folder() else None
    return read(_root() / re.sub(r"\W", "", key.decode(errors="replace")) / _FILE) if key else None


def for_kubeconfig(path: Path) -> SavedLogin:
    """Return what is remembered about this kubeconfig. Its `spec` is empty if nothing is."""
    new = SavedLogin("", str(path.absolute()), {})
    try:
        return read(new.workspace.spec_path)
    except UserError:
        return new


def is_login_file(path: Path) -> bool:
    return path.name == _FILE and bool(config_folder()) and path.parent.parent == _root()


def read(path: Path) -> SavedLogin:
    try:
        login = SavedLogin(**json.loads(read_input(path, AGAIN)))
    except (ValueError, TypeError, RecursionError):
        login = None
    if login is None or list(map(type, login)) != [str, str, dict] or not _has_a_way(login):
        raise UserError(f"the saved login {path} is damaged", AGAIN)
    return login


def forget() -> None:
    """Delete every login, with the kubeconfigs that were written for them."""
    try:
        shutil.rmtree(_root())
    except FileNotFoundError:
        pass
    except OSError as error:
        raise failure("delete", _root(), error) from None


def _has_a_way(login: SavedLogin) -> bool:
    return bool(login.kubeconfig) or login.address.count("/") == 2


def _root() -> Path:
    if (folder := config_folder()) is None:
        raise UserError("you have no home folder to keep a login in", "set XDG_CONFIG_HOME")
    return folder / "logins"
