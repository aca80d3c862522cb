"""`secret set` and `secret registry` read a value from a hidden prompt or standard input."""

import sys
from contextlib import suppress

from clustergen.cli import common
from clustergen.errors import UserError
from clustergen.workloads import secret_values


def read(name: str, question: str) -> str:
    if common.has_terminal():
        from clustergen.terminal import prompts

        return secret_values.single_value(name, prompts.hidden(question))
    if sys.stdin and sys.stdin.isatty():  # What was typed here would be echoed.
        hint = "leave standard error on the terminal, or pipe the value in"
        raise UserError("the prompt for the value cannot be shown", hint)
    data = b""
    with suppress(OSError):  # `nohup` leaves an input that cannot be read.
        data = sys.stdin.buffer.read(secret_values.MOST_BYTES + 1) if sys.stdin else b""
    return secret_values.single_value(name, secret_values.to_text(data, "standard input"))
