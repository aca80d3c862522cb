"""The file server's share, which holds people's files and all that must outlast the controller."""

import os
import pwd
from pathlib import Path

from . import database, host, node, state_space
from .cluster import Cluster
from .state_space import is_mounted

_FOLDERS = {"home": 0o755, "scratch": 0o1777, "datasets": 0o1777}
_PRIVATE = ".clustergen"
_OPTIONS = "hard,retry=0"


def _mount(source: str, place: Path, *options: str) -> None:
    if not is_mounted(place):
        place.mkdir(parents=True, exist_ok=True)
        host.run("mount", *options, source, str(place), hint="see that the file server is running")
        host.changed(f"mounted {place}")


def _own_folder(path: Path, mode: int) -> Path:
    """Anyone may write in the share's top folder, and so could have got there first."""
    if not os.path.lexists(path):
        path.mkdir()
        path.chmod(mode)
    if path.is_symlink() or not path.is_dir() or path.stat().st_uid != 0:
        raise host.RefusalError(f"{path} is not a folder of root's", "move it away")
    return path


def mount(cluster: Cluster, source: str) -> Path:
    """Returns the folder that only root may enter."""
    host.install("nfs-common")
    top = Path(cluster.google["mount_path"])
    _mount(source, top, "-t", "nfs", "-o", _OPTIONS)
    for name, mode in _FOLDERS.items():
        _mount(str(_own_folder(top / name, mode)), Path("/", name), "--bind")
    has_quotas = Path("/scratch").stat().st_dev != top.stat().st_dev
    if has_quotas and not cluster.node_named(host.name()):
        host.install("quota")
    return _own_folder(top / _PRIVATE, 0o700)


def keep_key(private: Path) -> None:
    """Nodes read it there, so it passes through no metadata."""
    if not (private / node.KEY.name).exists():
        host.store(private / node.KEY.name, os.urandom(128), 0o400)
    node.use_key((private / node.KEY.name).read_bytes())


def keep_records(cluster: Cluster, private: Path, source: str) -> None:
    """Mount the queue and the accounting, from their own file system if there is room for one."""
    names = {state_space.QUEUE: f"queue-{cluster.name}", database.FOLDER: "accounting"}
    for place in names:
        state_space.guard(place)
        if not is_mounted(place):
            state_space.stop(place)
    loose = [private / name for name in names.values()]
    has_image = state_space.mount(private / "state.img", loose, at_boot=False)
    for place, name in names.items():
        folder = (state_space.FOLDER if has_image else private) / name
        if not folder.exists() or not any(folder.iterdir()):
            _fill(folder, private / name, place)
        owner = "slurm" if place == state_space.QUEUE else "mysql"
        if folder.stat().st_uid != pwd.getpwnam(owner).pw_uid:  # Each install picks its own.
            host.run("chown", "-R", f"{owner}:{owner}", str(folder))
        if has_image:
            state_space.bind(folder, place, at_boot=False)
        elif owner == "mysql" and cluster.google["filestore"]:
            # NFS 3 would keep the locks of a controller that has died.
            options = f"{_OPTIONS},nolock,nosharecache"
            _mount(f"{source}/{_PRIVATE}/{name}", place, "-t", "nfs", "-o", options)
        else:
            _mount(str(folder), place, "--bind")


def _fill(folder: Path, loose: Path, place: Path) -> None:
    """Start from what the share holds outside the image, or else from what the package made."""
    if loose.exists() and any(loose.iterdir()):
        state_space.copy(loose, folder, place)
        loose.rename(loose.with_name(f"{loose.name}.moved"))
    elif place == database.FOLDER:
        state_space.copy(place, folder, place)
    else:
        folder.mkdir(exist_ok=True)
