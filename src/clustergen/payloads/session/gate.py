"""Puts a token in front of a web server that has no login, such as TensorBoard."""

import hmac
import re
import socket
import threading
import time
from contextlib import suppress

_REFUSAL = (
    b"HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
    b"Open the link that clustergen printed, with its token.\n"
)


class Gate:
    """The first request has the token in its query, and a cookie holds it from then on."""

    def __init__(self, token: str, inner_port: int) -> None:
        self._token, self._inner_port = token.encode(), inner_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.last_request = time.monotonic()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            threading.Thread(
                target=self._serve, args=self._listener.accept()[:1], daemon=True
            ).start()

    def _serve(self, outer: socket.socket) -> None:
        with outer, suppress(OSError):
            start = b""
            while b"\r\n\r\n" not in start and len(start) < 1 << 16 and (data := outer.recv(4096)):
                start += data
            head, _, body = start.partition(b"\r\n\r\n")
            # A browser sends a host's cookies to all of its ports, so each gate names its own.
            cookie = b"clustergen-%d" % self.port
            offered = re.findall(rb"(?:[?&]token|%s)=(\w+)" % cookie, head)
            if not any(hmac.compare_digest(each, self._token) for each in offered):
                outer.sendall(_REFUSAL)
                return
            self.last_request = time.monotonic()
            head = re.sub(rb"(?i)\r\nconnection:[^\r]*", b"", head) + b"\r\nConnection: close"
            with socket.socket() as inner:
                inner.connect(("127.0.0.1", self._inner_port))
                inner.sendall(head + b"\r\n\r\n" + body)
                threading.Thread(target=_pour, args=(outer, inner), daemon=True).start()
                with inner.makefile("rb") as answer:
                    header = b"Set-Cookie: %s=%s; Path=/; HttpOnly; SameSite=Lax\r\n"
                    outer.sendall(answer.readline() + header % (cookie, self._token))
                    while data := answer.read1(1 << 16):
                        outer.sendall(data)
                outer.shutdown(socket.SHUT_RDWR)


def _pour(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
