"""This module gives a job its own copy of the folder that `--workdir` names."""

import os
from collections.abc import Callable
from pathlib import Path

from clustergen.clients import git
from clustergen.clients.workspace import bundle, expanded
from clustergen.errors import UserError
from clustergen.text import counted, printable, quoted, size_of
from clustergen.workloads.model import Code

LARGE_BYTES, LARGE_FILES = 200_000_000, 10_000


def read(typed: str, confirm: Callable[[str], bool]) -> Code:
    """Select what to send. If that is more than code usually is, `confirm` must agree."""
    folder = Path(os.path.realpath(expanded(typed)))
    if not typed or not os.path.isdir(folder):  # noqa: PTH112 (pathlib raises for some causes)
        problem = "is a file" if typed and os.path.lexists(folder) else "does not exist"
        hint = "give the folder that has your code, such as --workdir ."
        raise UserError(f"--workdir {quoted(typed)} {problem}", hint)
    listed = bundle.by_name(folder, git.not_ignored(folder))
    if listed.size > LARGE_BYTES or len(listed.sizes) > LARGE_FILES:
        amount = (
            f"{folder} has {counted(len(listed.sizes), 'file')} of {size_of(listed.size)} to send, "
            f"and the most is in {listed.largest_part(by_size=listed.size > LARGE_BYTES)}"
        )
        if not confirm(printable(f"{amount}. Each job keeps a copy on the share. Send it all?")):
            raise UserError(
                f"{amount}. That was not confirmed, so nothing was sent",
                "list what is not code in .gitignore, and put data on the share once with "
                "`clustergen cp`; or add --yes",
            )
    chosen = bundle.screened(listed, lambda _: False)
    if not chosen.sizes:
        hint = "check --workdir, and what .gitignore lists"
        raise UserError(f"{folder} has no file to send", hint)
    return Code(chosen, *git.head(folder))
