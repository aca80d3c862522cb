"""Show the progress of a long step, redrawn in a terminal and as plain lines anywhere else."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TextIO

from clustergen.text import printable

if TYPE_CHECKING:
    from rich.live import Live

_VERBS = {
    "create": ("creating", "created"),
    "update": ("changing", "changed"),
    "delete": ("deleting", "deleted"),
    "read": ("reading", "read"),
}
_HEARTBEAT_SECONDS = 60  # CI ends a job that stays silent.
_SLOW_READ_SECONDS = 5
_REDRAW_SECONDS = 0.25
_SPINNER = "|/-\\"


@dataclass
class _Task:
    text: str
    started: float
    quiet_until: float


class Progress:
    """This class shows Terraform's events, as the `Watcher` of Terraform's client."""

    def __init__(
        self,
        doing: str | Callable[[], str],
        labels: Mapping[str, str],
        stream: TextIO,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._doing, self._labels, self._stream, self._clock = doing, labels, stream, clock
        self._started = self._last_line = clock()
        self._tasks: dict[str, _Task] = {}
        self._live: Live | None = None
        self._is_stopping = False

    def start(self) -> None:
        if not self._stream.isatty() or os.environ.get("TERM") == "dumb":
            self._print(f"{self._headline}...")
            return
        from rich.console import Console
        from rich.live import Live

        console = Console(file=self._stream, highlight=False, markup=False, emoji=False)
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._live.start()
        self.tick()

    def stop(self) -> None:
        if self._live:
            self._live.stop()

    def update(self, doing: str) -> None:
        self._doing = doing

    @property
    def _headline(self) -> str:
        return self._doing if isinstance(self._doing, str) else self._doing()

    def event(self, event: Mapping[str, Any]) -> None:
        hook, now = event.get("hook", {}), self._clock()
        if "resource" not in hook:
            return
        address, kind = hook["resource"]["addr"], event["type"]
        label = self._labels.get(address, address)
        doing, done = _VERBS.get(hook.get("action", "read"), _VERBS["update"])
        if kind == "refresh_start":
            self._tasks[address] = _Task(f"{doing} {label}", now, now + _SLOW_READ_SECONDS)
        elif kind == "apply_start":
            self._tasks[address] = _Task(f"{doing} {label}", now, now)
            if not self._live:
                self._print(f"  {doing} {label}")
        elif kind in ("refresh_complete", "apply_complete", "apply_errored"):
            self._tasks.pop(address, None)
            if kind != "refresh_complete":
                outcome = done if kind == "apply_complete" else f"FAILED {doing}"
                if self._is_stopping:
                    # Terraform may report success or failure, while Google continues.
                    outcome = "stopped waiting for"
                self._print(f"  {outcome} {label} ({elapsed(hook.get('elapsed_seconds', 0))})")

    def tick(self) -> None:
        now = self._clock()
        tasks = (task for task in list(self._tasks.values()) if now >= task.quiet_until)
        lines = [f"{task.text} ({elapsed(now - task.started)})" for task in tasks]
        overall = f"{self._headline} ({elapsed(now - self._started)})"
        if self._live:
            from rich.text import Text

            spinner = _SPINNER[int(now * 4) % len(_SPINNER)]
            text = "\n".join([f"{spinner} {overall}", *(f"  {line}" for line in lines)])
            self._live.update(Text(printable(text)), refresh=True)
        elif now - self._last_line >= _HEARTBEAT_SECONDS:
            for line in lines or [overall[0].lower() + overall[1:]]:
                self._print(f"  still {line}")

    def stopping(self, pid: int, times: int) -> None:
        self._is_stopping = True
        if times == 1:
            self._print(
                "Stopping once Terraform has saved its state. It must first finish any step that "
                "it cannot interrupt, which can take minutes."
            )
        else:
            self._print(f"Still saving. Killing process {pid} would lose track of what it made.")

    def _print(self, text: str) -> None:
        self._last_line = self._clock()
        if self._live:
            self._live.console.print(printable(text))
        else:
            print(printable(text), file=self._stream, flush=True)


@contextmanager
def display(
    doing: str | Callable[[], str], labels: Mapping[str, str], stream: TextIO
) -> Iterator[Progress]:
    """Show progress while the block runs. `labels` maps Terraform addresses to readable names."""
    progress = Progress(doing, labels, stream)
    done = threading.Event()

    def redraw() -> None:
        while not done.wait(_REDRAW_SECONDS):
            progress.tick()

    redrawer = threading.Thread(target=redraw, daemon=True)
    progress.start()
    redrawer.start()
    try:
        yield progress
    finally:
        done.set()
        redrawer.join()
        progress.stop()


def elapsed(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
