"""This client runs kubectl in the background, to bring a pod's port to this computer's loopback."""

import errno
import os
import socket
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

from clustergen.clients.kubectl import Kubectl, Object
from clustergen.errors import UserError

LOOPBACK = "127.0.0.1"


def free_port(wanted: int, hint: str) -> int:
    """Return that port if it can be used, or any free one for 0."""
    try:
        with socket.create_server((LOOPBACK, wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        number = error.errno or errno.EADDRINUSE
        why = "another program uses it" if number == errno.EADDRINUSE else os.strerror(number)
        raise UserError(f"cannot listen on this computer's port {wanted}: {why}", hint) from None


@contextmanager
def in_background(
    kubectl: Kubectl, verb: str, pod: Object, args: Sequence[str], heed: Callable[[str], None]
) -> Iterator[threading.Event]:
    """Run kubectl until the block ends. `heed` gets each line, and the event is set at its end."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    child, ended = kubectl.spawn(verb, pod, args, **streams), threading.Event()

    def read() -> None:
        with child:
            for line in child.stdout or ():
                heed(line.decode(errors="replace").rstrip())
        ended.set()

    threading.Thread(target=read, daemon=True).start()
    try:
        yield ended
    finally:
        child.kill()
        ended.wait(5)


@contextmanager
def forwarding(
    kubectl: Kubectl, pod: Object, local: int, remote: int, refused: Callable[[], None]
) -> Iterator[threading.Event]:
    """Enter once the port listens. `refused` is called if nothing listens in the pod."""
    listening, said = threading.Event(), deque[str](maxlen=10)

    def heed(line: str) -> None:
        said.append(line)
        if line.startswith("Forwarding from"):
            listening.set()
        elif listening.is_set() and "connection refused" in line:
            refused()

    args = [f"--address={LOOPBACK}", f"{local}:{remote}"]
    with in_background(kubectl, "port-forward", pod, args, heed) as ended:
        for _ in range(600):
            if listening.wait(0.1) or ended.is_set():
                break
        if not listening.is_set():
            raise kubectl.explain("port-forward", "\n".join(said) or "no answer in 60 seconds")
        yield ended


@contextmanager
def connection(
    kubectl: Kubectl, pod: Object, remote: int, lifeline: IO[bytes]
) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Yield the streams to and from a pod's port. They are cut when `lifeline` ends.

    kubectl can leave a connection hanging after the program in the pod has gone.
    """
    local = free_port(0, "try again")
    with (
        forwarding(kubectl, pod, local, remote, lambda: None),
        socket.create_connection((LOOPBACK, local)) as link,
    ):

        def cut() -> None:
            with suppress(OSError, ValueError):
                lifeline.read(1)
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

        threading.Thread(target=cut, daemon=True).start()
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        streams: Any = link.makefile("wb", 1 << 18), link.makefile("rb", 1 << 18)
        try:
            yield streams
        finally:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)  # Closing would wait to send what is buffered.
            for stream in streams:
                with suppress(OSError):
                    stream.close()
