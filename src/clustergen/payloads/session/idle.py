"""Tells whether anyone, or any program, is at work in the pod."""

import os
import termios
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

# An open editor, `top` or an idle Jupyter stays well under both.
BUSY_CPUS = 0.05
BUSY_BYTES_A_SECOND = 200_000
# An editor that is merely connected sends only a few small messages to keep its connection alive.
EDITING_BYTES_A_SECOND = 1000

_SHELLS = {"sh", "bash", "dash", "ash", "ksh", "zsh", "fish", "csh", "tcsh"}
_PTS_MAJOR = 136
# payloads/ssh/serve.py touches this file for each connection.
_LAST_SSH = Path("/dev/shm/.clustergen-ssh")


class Process(NamedTuple):
    name: str
    parent: int
    terminal: str
    is_in_foreground: bool
    seconds: float  # This and `moved` include those of its children that have ended.
    moved: int  # It has read and written this many bytes.
    has_arguments: bool

    @property
    def is_shell(self) -> bool:
        return self.name in _SHELLS

    @property
    def is_sshd(self) -> bool:
        return self.name.startswith("sshd")


def processes() -> dict[int, Process]:
    """Return the living processes, but for clustergen's own."""
    found = {}
    own = Path("/proc/self/cmdline").read_bytes().partition(b"\0")[0]
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            start, _, rest = (folder / "stat").read_text(errors="replace").rpartition(") ")
            program, _, arguments = (folder / "cmdline").read_bytes().partition(b"\0")
            if rest[:1] in "Z" or program == own:
                continue
            parent, group, _, device, foreground, *more = map(int, rest.split()[1:15])
            # Another container of the pod has terminals of its own.
            terminal = f"{folder}/root/dev/pts/{os.minor(device)}"
            found[int(folder.name)] = Process(
                name=start.partition("(")[2],
                parent=parent,
                terminal=terminal if os.major(device) == _PTS_MAJOR else "",
                is_in_foreground=group == foreground,
                seconds=sum(more[-4:]) / os.sysconf("SC_CLK_TCK"),
                moved=_bytes_moved(folder),
                has_arguments=bool(arguments),
            )
    return found


def started_programs(shell: int) -> list[Process]:
    """Return what runs in that shell, or through ssh, other than the shells themselves."""
    every = processes()
    pids = [pid for pid, each in every.items() if pid == shell or each.is_sshd]
    for parent in pids:
        pids += [child for child, each in every.items() if each.parent == parent]
    return [every[pid] for pid in pids if not (every[pid].is_shell or every[pid].is_sshd)]


def _bytes_moved(folder: Path) -> int:
    try:
        words = (folder / "io").read_text().split()
    except OSError:  # It runs as another user.
        return 0
    return int(words[1]) + int(words[3])


class Meter:
    """Each reading covers the time since the one before. `ignored` holds ids of processes."""

    def __init__(self, ignored: Collection[int] = ()) -> None:
        self._ignored = ignored
        self._before, self._when = processes(), time.monotonic()

    def is_busy(self) -> bool:
        before, elapsed = self._before, time.monotonic() - self._when
        self._before, self._when = processes(), time.monotonic()
        seconds = moved = tunnelled = 0.0
        with_terminal = {each.parent for each in self._before.values() if each.terminal}
        for pid, now in self._before.items():
            if pid not in self._ignored:
                then = before.get(pid, now._replace(seconds=0, moved=0))
                seconds += max(0, now.seconds - then.seconds)
                moved += max(0, now.moved - then.moved)
                if now.is_sshd and pid not in with_terminal:
                    tunnelled += max(0, now.moved - then.moved)
        is_computing = seconds > BUSY_CPUS * elapsed or moved > BUSY_BYTES_A_SECOND * elapsed
        is_editing = tunnelled > EDITING_BYTES_A_SECOND * elapsed
        every = self._before
        has_command = any(_is_awaited(each) or _is_called(each, every) for each in every.values())
        return is_computing or is_editing or has_command


def _is_called(process: Process, every: Mapping[int, Process]) -> bool:
    """Return whether ssh or `job exec` runs it as a command, with no terminal.

    A bare shell does not count, since that is how an editor stays connected.
    """
    is_bare_shell = process.is_shell and not process.has_arguments
    if process.terminal or is_bare_shell or process.is_sshd or process.name == "sftp-server":
        return False
    if process.parent in every:
        return every[process.parent].is_sshd
    with suppress(OSError):  # What `kubectl exec` starts has no parent in the container.
        return (
            process.parent > 1
            and "\nPPid:\t0\n" in Path(f"/proc/{process.parent}/status").read_text()
        )
    return False


def _is_awaited(process: Process) -> bool:
    """Return whether it is a command that a terminal waits for, even one that only sleeps.

    A program that waits for its user instead has turned the canonical mode off, as an editor does,
    or is reading a line, as a debugger does.
    """
    if process.terminal and process.is_in_foreground and not process.is_shell:
        with suppress(OSError, termios.error), _opened(process.terminal) as terminal:
            os.read(terminal, 0)  # This takes nothing, and fails while another process is reading.
            return bool(termios.tcgetattr(terminal)[3] & termios.ICANON)
    return False


def last_typing() -> float:
    """Return when a program last read from any terminal. The kernel notes it every 8 seconds."""
    return max((status.st_atime for _, status in _terminals()), default=0)


def last_ssh_connection() -> float:
    with suppress(OSError):
        return _LAST_SSH.stat().st_mtime
    return 0


def announce(text: str) -> None:
    """Print the text in the job's log and on every terminal."""
    print(f"clustergen: {text}", flush=True)
    for path, _ in _terminals():
        with suppress(OSError), _opened(path) as terminal:
            os.write(terminal, f"\r\nclustergen: {text}\r\n".encode())


def _terminals() -> list[tuple[str, os.stat_result]]:
    found = {}
    for path in filter(None, (each.terminal for each in processes().values())):
        with suppress(OSError):
            status = Path(path).stat()
            found[status.st_dev, status.st_ino] = path, status
    return list(found.values())


@contextmanager
def _opened(path: str) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
