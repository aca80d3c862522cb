"""`cp` and `--workdir` show their progress this way."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from clustergen.clients.workspace.tree_copy import Tally
from clustergen.terminal import progress
from clustergen.text import size_of


@contextmanager
def shown(doing: str) -> Iterator[Tally]:
    """Yield a tally, and show its counts on standard error while the block runs."""
    tally, began = Tally(), 0.0

    def describe() -> str:
        nonlocal began
        if not tally.wanted_bytes:
            began = time.monotonic()
            return f"{doing}: {tally.listed:,} files compared" if tally.listed else doing
        done, whole = tally.copied_bytes, max(tally.wanted_bytes, tally.copied_bytes)
        speed = done / max(time.monotonic() - began, 0.25) if began else 0
        return (
            f"{doing}: {100 * done // whole}% of {size_of(whole)}, "
            f"{tally.copied:,} of {tally.wanted:,} files, {size_of(speed)}/s"
        )

    with progress.display(describe, {}, sys.stderr):
        yield tally
