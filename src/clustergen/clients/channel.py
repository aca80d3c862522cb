"""This client joins this process's standard streams to a command in a pod.

payloads/session/channel.py is the other side, and describes the frames. `kubectl exec` alone
cannot resume, and may drop the end of the output when its reader is slow.
"""

import json
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

from clustergen.clients.kubectl import Kubectl, KubectlError, Object

WELCOME, STDIN, STDOUT, STDERR, END, ACK, RESIZE, REPLACED = (bytes([c]) for c in b"h012xawr")
SILENT_SECONDS = 30  # The other side sends something every few seconds.

_WINDOW = 64  # This many frames of input may be on their way.
# This undoes what an editor may have turned on: its screen, the mouse, pasting and colours.
_RESET = b"\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[?25h\x1b[0m\r\n"

Write = Callable[[bytes], None]


class Ending(NamedTuple):
    """`status` is None if the command runs on, because the user `left` or was `replaced`."""

    status: int | None
    cause: str = ""
    error: str = ""  # The command could not be started.
    cut: bool = False  # Its input was closed early, because the client was away.


def terminal_size() -> list[int] | None:
    """Return the rows and columns, if the three standard streams are all a POSIX terminal."""
    streams = (sys.stdin, sys.stdout, sys.stderr)
    if os.name == "nt" or not all(stream and stream.isatty() for stream in streams):
        return None
    with suppress(OSError):
        columns, rows = os.get_terminal_size(1)
        return [rows or 24, columns or 80]
    return None


class Channel:
    """One channel lasts through any number of connections."""

    def __init__(self, stdout: Write, stderr: Write) -> None:
        self._outputs = {STDOUT: stdout, STDERR: stderr}
        self._id = secrets.token_hex(8)
        self._changed = threading.Condition()
        self._next: int | None = None  # This is the number of the next frame of output.
        self._input: dict[int, bytes] = {}
        self._count = 0  # This is the number of the next frame of input.
        self._is_raw = self._has_left = False
        self._silent_since: float | None = None
        self.connections = 0
        self.is_terminal = self.has_gap = False  # A gap is output that this client has missed.

    def run(
        self, kubectl: Kubectl, pod: Object, command: Sequence[str], request: Mapping[str, object]
    ) -> Ending:
        """Connect once. Raise KubectlError if the connection fails or drops."""
        own = {"ask": "join", "id": self._id, "next": self._next, "size": terminal_size()}
        try:
            with kubectl.attached(pod, command, ["--quiet"]) as (child, to, back):
                _in_background(self._kill_when_silent, child)
                to.write(json.dumps({**own, **request}).encode() + b"\n")
                to.flush()
                return self._converse(child, to, back)
        except KubectlError:
            if self._has_left:
                return Ending(None, "left")
            raise

    def _converse(self, child: "subprocess.Popen[bytes]", to: IO[bytes], back: IO[bytes]) -> Ending:
        kind, data = self._receive(back)
        if kind != WELCOME:
            return _ending(kind, data)
        welcome = json.loads(data)
        if self._next is None:
            self._count = welcome["received"]
            _in_background(self._read_input)
        elif welcome["next"] > self._next:
            self.has_gap = True
        self._next, self.connections = int(welcome["next"]), self.connections + 1
        self.is_terminal = welcome["terminal"]
        self._is_raw = bool(self.is_terminal and terminal_size())
        _in_background(self._send, child, to, welcome["received"])
        with _raw_terminal(self._is_raw) as finished:
            while (kind := (received := self._receive(back))[0]) not in (END, REPLACED):
                self._take(*received)
            if kind == END:
                finished.set()
                self._advance()
                with suppress(subprocess.TimeoutExpired):
                    # The other side ends once it knows that all has arrived.
                    child.wait(SILENT_SECONDS)
            return _ending(*received)

    def _receive(self, back: IO[bytes]) -> tuple[bytes, bytes]:
        self._silent_since = time.monotonic()
        head = back.read(5)
        data = back.read(size := int.from_bytes(head[1:], "big"))
        self._silent_since = None
        if len(head) < 5 or len(data) < size:
            raise EOFError
        return head[:1], data

    def _take(self, kind: bytes, data: bytes) -> None:
        if kind in self._outputs:
            self._outputs[kind](data)
            self._advance()
        elif kind == ACK:
            with self._changed:
                self._input = {n: each for n, each in self._input.items() if n >= int(data)}
                self._changed.notify_all()

    def _advance(self) -> None:
        with self._changed:
            self._next = (self._next or 0) + 1
            self._changed.notify_all()

    def _send(self, child: "subprocess.Popen[bytes]", to: IO[bytes], number: int) -> None:
        # A quick command may have ended before this thread runs, so it begins with an ACK.
        size, last = terminal_size(), time.monotonic()
        acknowledged: int | None = None
        with suppress(OSError, ValueError):  # The connection has ended.
            while child.poll() is None and not self._has_left:
                with self._changed:
                    if number >= self._count and acknowledged == self._next:
                        self._changed.wait(0.2)
                    frames = [(STDIN, self._input[n]) for n in range(number, self._count)]
                    number = self._count
                if size != (size := terminal_size()):
                    frames.insert(0, (RESIZE, json.dumps(size).encode()))
                if acknowledged != self._next or time.monotonic() - last > SILENT_SECONDS / 6:
                    acknowledged, last = self._next, time.monotonic()
                    frames.append((ACK, str(acknowledged).encode()))
                for kind, data in frames:
                    to.write(kind + len(data).to_bytes(4, "big") + data)
                to.flush()

    def _kill_when_silent(self, child: "subprocess.Popen[bytes]") -> None:
        while child.poll() is None:
            since = self._silent_since
            if self._has_left or (since and time.monotonic() - since > SILENT_SECONDS):
                child.kill()
            time.sleep(0.2)

    def _read_input(self) -> None:
        """As in ssh, `~.` at the start of a line leaves a terminal."""
        held, last = b"", b"\r"
        for data in _standard_input():
            data, held = held + data, b""
            if self._is_raw and (last + data).endswith(b"\r~."):
                self._queue(data[:-2])  # A terminal takes no empty frame for the end of input.
                with self._changed:
                    self._changed.wait_for(lambda: not self._input, 2)
                self._has_left = True
                return
            if self._is_raw and (last + data).endswith(b"\r~"):
                data, held = data[:-1], b"~"
            if data:
                last = data[-1:]
                self._queue(data)
        self._queue(b"")

    def _queue(self, data: bytes) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._input) < _WINDOW)
            self._input[self._count] = data
            self._count += 1
            self._changed.notify_all()


def _ending(kind: bytes, data: bytes) -> Ending:
    return Ending(**json.loads(data)) if kind == END else Ending(None, "replaced")


def _standard_input() -> Iterator[bytes]:
    if sys.stdin:
        # Python cannot exit while a thread waits in a buffered read.
        source = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        with suppress(OSError, ValueError):
            while (data := source.read(1 << 16)) != b"":
                if data is None:  # Another program has made the stream non-blocking.
                    time.sleep(0.02)
                else:
                    yield data


@contextmanager
def _raw_terminal(is_wanted: bool) -> Iterator[threading.Event]:
    """Pass every key on. The screen is reset afterwards, unless the event has been set."""
    finished = threading.Event()
    if not is_wanted:
        yield finished
        return
    import termios
    import tty

    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield finished
    finally:
        with suppress(OSError, termios.error):  # The terminal may have been closed.
            os.write(1, b"" if finished.is_set() else _RESET)
            termios.tcsetattr(0, termios.TCSADRAIN, before)


def _in_background(task: Callable[..., None], *args: Any) -> None:
    threading.Thread(target=task, args=args, daemon=True).start()
