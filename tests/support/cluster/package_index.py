"""This server has the packages for pip and apt in the tests' pods, which know no other source."""

import hashlib
import re
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.cluster.registry import NODES

WHEELS, DEBIAN = NODES / "packages" / "wheels", NODES / "packages" / "debian"


class PackageIndex(ThreadingHTTPServer):
    """It has JupyterLab, TensorBoard, the tiny cowsay, and Debian's sshd and rsync."""

    request_queue_size = 128

    def __init__(self, host):
        self.downloads = Counter()  # by the package's name
        self.is_down = False
        super().__init__((host, 80), _Handler)


def _package(file):
    if file.suffix == ".deb":
        return file.stem
    return re.sub(r"[_.]+", "-", file.name.partition("-")[0]).lower()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        folder, _, name = self.path.replace("/./", "/").strip("/").partition("/")
        if self.server.is_down:
            return self.send_error(503)
        if folder == "simple":
            return self._list(name)
        file = {"wheels": WHEELS, "debian": DEBIAN}.get(folder, WHEELS) / name
        if "/" in name or not file.is_file():
            return self.send_error(404)
        if file.suffix in (".whl", ".deb"):
            self.server.downloads[_package(file)] += 1
        forever = "max-age=365000000, immutable, public"
        return self._send(file.read_bytes(), "application/octet-stream", forever)

    def _list(self, package):
        links = [
            f'<a href="/wheels/{file.name}#sha256={hashlib.sha256(file.read_bytes()).hexdigest()}">'
            f"{file.name}</a>"
            for file in WHEELS.iterdir()
            if _package(file) == package
        ]
        if not links:
            return self.send_error(404)
        page = "\n".join(["<!DOCTYPE html>", *links])
        return self._send(page.encode(), "text/html", "max-age=600, public")

    def _send(self, content, kind, caching):
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        is_known = self.headers["If-None-Match"] == tag
        self.send_response(304 if is_known else 200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(content))
        self.send_header("Cache-Control", caching)
        self.send_header("ETag", tag)
        self.end_headers()
        # The pod may be deleted in the middle of a download.
        with suppress(OSError):
            self.wfile.write(b"" if is_known else content)

    def log_message(self, *_):
        pass
