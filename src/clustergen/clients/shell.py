"""This client keeps one `sh` open, here or on another machine, and runs scripts in it.

One connection serves a whole command, so a password or a second factor is asked for only once.
"""

import secrets
import socket
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from clustergen.clients.process import Finished
from clustergen.errors import UserError

_CLOSING_SECONDS = 10
# The script's output, its errors and its status each end in the mark.
_FRAME = """\
{{ said=$( (
{script}
) 2>&1 >&3 3>&- </dev/null); status=$?; }} 3>&1
printf '{mark}%s{mark}%s{mark}\\n' "$said" "$status"
"""


def this_host() -> str:
    return socket.gethostname()


class Shell:
    """`argv` starts a shell that reads its standard input, and `prelude` sets that shell up.

    If it cannot start or it ends, `explain` makes the error from what the program said. The next
    script then starts it again.
    """

    def __init__(
        self, argv: Sequence[str], folder: Path, prelude: str, explain: Callable[[str], UserError]
    ) -> None:
        self._argv, self._folder, self._prelude, self._explain = argv, folder, prelude, explain
        self._mark = f"end{secrets.token_hex(12)}"
        self._child: subprocess.Popen[bytes] | None = None

    def run(self, script: str) -> Finished:
        try:
            if self._child is None:
                self._start()
                self._exchange(self._prelude, ":")  # This drops what a login script has printed.
            return self._exchange("", script)
        except BaseException:  # After Ctrl-C, the rest of an answer would pass for the next one.
            self.close()
            raise

    def _start(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        try:
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(
                self._argv, cwd=self._folder, stdin=pipe, stdout=pipe, stderr=self._errors
            )
        except OSError as error:
            self._errors.close()
            message = f"cannot run `{self._argv[0]}`: {error.strerror}"
            raise UserError(message, "install it, and put it on your PATH") from None
        self._input = cast(IO[bytes], self._child.stdin)
        self._output = cast(IO[bytes], self._child.stdout)

    def _exchange(self, before: str, script: str) -> Finished:
        framed = f"{before}\n{_FRAME.format(script=script, mark=self._mark)}"
        with suppress(OSError):  # If the shell has ended, its output says so.
            self._input.write(framed.encode(errors="replace"))
            self._input.flush()
        answer, marks = bytearray(), 0
        for line in self._output:
            answer += line
            if (marks := marks + line.count(self._mark.encode())) == 3:
                out, err, status, _ = answer.decode(errors="replace").split(self._mark)
                return Finished(int(status), out, err)
        self._wait()
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip() or "the connection ended"
        raise self._explain(" ".join(said.split())[-1500:])

    def _wait(self) -> None:
        with suppress(OSError):
            self._input.close()
        if self._child:
            self._output.close()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_CLOSING_SECONDS)
            self._child.kill()
            self._child.wait()

    def close(self) -> None:
        if self._child:
            self._wait()
            self._errors.close()
            self._child = None
