"""The queue and the accounting lie in a file system of their own, which no member can fill.

That file system is a file whose blocks are allocated in advance. Unlike reserved blocks it has its
own inodes too, and it works on any disk and over NFS.
"""

import shutil
import time
from pathlib import Path

from . import database, host

FOLDER = Path("/var/lib/clustergen/state")
QUEUE = Path("/var/lib/slurm/slurmctld")
SERVICES = {QUEUE: ("slurmctld",), database.FOLDER: ("slurmdbd", "mariadb")}

_OWN_IMAGE = Path("/var/lib/clustergen/state.img")
_OPEN_TO_MEMBERS = ("/home", "/tmp", "/var/tmp", "/scratch")
_NOTES = Path("/var/lib/clustergen/notes")
_STEP_MB = 1024
_GROW = "clustergen-state-space"
_GROW_SCRIPT = """\
#!/bin/sh
# Keeps half of the file system of Slurm's queue and accounting free, while there is room for that.
set -eu
PATH={path}
image={image} folder={folder} step={step}
device=$(findmnt --noheadings --output SOURCE --mountpoint $folder) || exit 0
size=$(dumpe2fs -h "$device" 2>/dev/null | awk '/^Block count:/ {{ print $3 / 256 }}')
# fstrim gives the unused blocks away.
[ $(($(stat --format='%b * %B' $image) >> 20)) -ge "$size" ] || fallocate -l "$size"M $image || true
[ "$(df --output=pcent $folder | tr -dc 0-9)" -ge 50 ] || exit 0
if ! fallocate -l $((size + step))M $image &&
  ! dd if=/dev/zero of=$image bs=1M seek="$size" count=$step conv=notrunc,fsync status=none; then
  truncate --size="$size"M $image
  exit 1
fi
losetup --set-capacity "$device"
resize2fs "$device"
"""


def reserve() -> None:
    """Move the state on the user's own controller. Run before the database and slurmctld start."""
    wanted = [place for place in SERVICES if _is_moved(place) or _is_exposed(place)]
    if database.FOLDER in wanted and not _is_moved(database.FOLDER) and not database.is_ours():
        wanted.remove(database.FOLDER)
        _note(
            "database",
            f"the database server is yours, so {database.FOLDER} stays on a file system that "
            "members can fill. While that is full, slurmctld holds the accounting records back",
        )
    if wanted and mount(_OWN_IMAGE, wanted, at_boot=True):
        for place in wanted:
            if not _is_moved(place):
                copy(place, FOLDER / place.name, place)
            bind(FOLDER / place.name, place, at_boot=True)
        if database.FOLDER in wanted:
            database.keep_temporary_files_in(FOLDER / "tmp")


def _is_exposed(place: Path) -> bool:
    """A link or a mount is the administrator's own choice of a place, and is left alone."""
    if not place.is_dir() or place.is_symlink() or is_mounted(place):
        return False
    writable = (folder for folder in map(Path, _OPEN_TO_MEMBERS) if folder.is_dir())
    return any(folder.stat().st_dev == place.stat().st_dev for folder in writable)


def _is_moved(place: Path) -> bool:
    return f"What={FOLDER}/" in host.read(host.UNITS / _unit(place))


def is_mounted(place: Path) -> bool:
    """`os.path.ismount` misses a folder that is bound within its own file system."""
    return host.works("mountpoint", "-q", str(place))


def mount(image: Path, holding: list[Path], at_boot: bool) -> bool:
    """Mount the image, and return False if there is none and none can be made.

    A new one has room for twice what the folders in `holding` hold.
    """
    if not image.exists():
        if any(map(_is_moved, SERVICES)):
            message = f"{image} is missing, and it holds the queue and the accounting"
            raise host.RefusalError(message, "put it back from a backup")
        if fault := _make(image, holding):
            _note("image", f"members can fill the disk of Slurm's queue and accounting: {fault}")
            return False
        host.changed(f"made {image}, for the queue and the accounting")
    _start_mount(image, FOLDER, "loop,errors=remount-ro", at_boot)
    _keep_growing(image)
    return True


def _make(image: Path, holding: list[Path]) -> str:
    """Return why the image could not be made, or nothing."""
    if not Path("/dev/loop-control").exists():
        return "this host has no loop devices"
    sizes = (host.attempt("du", "-sm", str(folder)).stdout.split() for folder in holding)
    size_mb = (2 * sum(int(words[0]) for words in sizes if words) // _STEP_MB + 1) * _STEP_MB
    new = image.with_name(f"{image.name}.new")
    new.parent.mkdir(parents=True, exist_ok=True)
    new.unlink(missing_ok=True)
    if shutil.disk_usage(new.parent).free < size_mb * 2**20:
        return f"{new.parent} needs {size_mb:,} MB free for a file system of their own"
    allocate = ("fallocate", f"--length={size_mb}M", str(new))
    layout = ("-b4096", "-i8192", "-m0", "-Enodiscard,lazy_itable_init=0,lazy_journal_init=0")
    try:
        if not shutil.which("mkfs.ext4"):
            host.install("e2fsprogs")
        new.touch(0o600)
        host.attempt("chattr", "+C", str(new))  # Otherwise btrfs needs new blocks for each write.
        if not host.works(*allocate):  # NFS 3 has no such call.
            host.run("dd", "if=/dev/zero", f"of={new}", "bs=1M", f"count={size_mb}", "conv=fsync")
        host.run("mkfs.ext4", "-qF", *layout, str(new))
        host.attempt(*allocate)  # mkfs makes holes where it wants zeros.
        host.run("losetup", "--detach", host.run("losetup", "--find", "--show", str(new)).strip())
    except (host.RefusalError, OSError) as error:
        new.unlink(missing_ok=True)
        return getattr(error, "message", str(error))
    new.replace(image)
    host.run("sync", "--file-system", str(image))
    return ""


def copy(source: Path, target: Path, place: Path) -> None:
    """Stop the services that use `place`, and copy their files, whole or not at all."""
    stop(place)
    new = target.with_name(f"{target.name}.new")
    shutil.rmtree(new, ignore_errors=True)
    host.run("cp", "-a", str(source), str(new))
    if target.exists():  # An interrupted run left it, and the services may have run since.
        target.rename(target.with_name(f"{target.name}.{time.time_ns()}"))
    host.run("sync", "--file-system", str(new))
    new.rename(target)
    host.run("sync", "--file-system", str(target))
    host.changed(f"copied {source} to {target}")


def stop(place: Path) -> None:
    for service in SERVICES[place]:
        if host.attempt("systemctl", "show", "-PLoadState", service).stdout.strip() == "loaded":
            host.run("systemctl", "stop", service)


def guard(place: Path) -> None:
    """Keep the services from starting on the folder that lies under the mount."""
    unit = f"[Unit]\nConditionPathIsMountPoint={place}\nRequiresMountsFor={place}\n"
    for service in SERVICES[place]:
        host.write_unit(f"{service}.service.d/state.conf", unit)


def bind(folder: Path, place: Path, at_boot: bool) -> None:
    if is_mounted(place) and not place.samefile(folder):
        stop(place)
        host.run("umount", "--lazy", str(place))
    guard(place)
    _start_mount(folder, place, "bind", at_boot)


def _unit(place: Path) -> str:
    return host.run("systemd-escape", "--path", "--suffix=mount", str(place)).strip()


def _start_mount(source: Path, place: Path, options: str, at_boot: bool) -> None:
    """Mount through a unit, so that a shutdown unmounts it before what it lies on."""
    options += ",nofail" if at_boot else ",_netdev"
    unit = f"[Unit]\nRequiresMountsFor={source}\nConditionPathExists={source}\n"
    host.write_unit(
        _unit(place), f"{unit}[Mount]\nWhat={source}\nWhere={place}\nOptions={options}\n"
    )
    if not is_mounted(place):
        host.run("systemctl", "restart", _unit(place), hint=host.log_of(_unit(place)))
        if not is_mounted(place):
            raise host.RefusalError(f"{source} is missing", "put it back from a backup")
        host.changed(f"mounted {place}")


def _keep_growing(image: Path) -> None:
    program = Path("/usr/local/sbin", _GROW)
    script = _GROW_SCRIPT.format(path=host.PATH, image=image, folder=FOLDER, step=_STEP_MB)
    host.write(program, script, 0o755)
    quiet = "SyslogLevel=notice\nLogLevelMax=notice"
    host.write_unit(f"{_GROW}.service", f"[Service]\nType=oneshot\nExecStart={program}\n{quiet}\n")
    timer = "[Timer]\nOnCalendar=minutely\n[Install]\nWantedBy=timers.target\n"
    host.keep_running(f"{_GROW}.timer", host.write_unit(f"{_GROW}.timer", timer))


def _note(subject: str, text: str) -> None:
    """Say it once, and not on each run."""
    if host.read(_NOTES / subject) != text:
        host.say(f"note: {text}")
        host.store(_NOTES / subject, text.encode())
