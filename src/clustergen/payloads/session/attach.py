"""Joins standard input and output to the session. usage: python -m session.attach SOCKET"""

import os
import socket
import sys
import threading
from contextlib import suppress


def pour_in(connection: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, 1 << 18):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)


def main() -> None:
    with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
        connection.connect(f"\0{sys.argv[1]}")  # It prints nothing if the session is not ready.
        threading.Thread(target=pour_in, args=(connection,), daemon=True).start()
        while data := connection.recv(1 << 18):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
