"""These give test hosts real disks, which can be filled, and loop devices of their own."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

from support.disks import blank_image
from support.tools import run

_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
_NODES = """\
[Unit]
DefaultDependencies=no
Before=var-lib-clustergen-state.mount
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=-/bin/sh -c 'mknod /dev/loop-control c 10 237; \\
    for n in $$(seq 0 127); do mknod /dev/loop$$n b 7 $$n; done'
[Install]
WantedBy=var-lib-clustergen-state.mount
"""
_FILL = """
cd "$0"; mkdir hoard; cd hoard
seq 100000 | xargs touch 2>/dev/null
for size in 1G 64M 4M 256K 4K; do
  while fallocate -o "$(stat -c %s 1)" -l $size 1 2>/dev/null; do :; done
done
"""


@contextmanager
def on_ext4(network, folder, image, size):
    """Make one of the network's folders a small ext4, with no blocks reserved for root."""
    mkfs = shutil.which("mkfs.ext4", path=_PATH)
    run(mkfs, "-q", "-m0", "-N4096", blank_image(image, size))
    run("mount", "-o", "loop", image, folder)
    try:
        network.file_server.mkdir(exist_ok=True)
        network.file_server.chmod(0o1777)
        yield
    finally:
        for host in list(network.hosts):
            host.unplug()
        run("umount", "--lazy", folder)
        image.unlink()


def give_loop_devices(host):
    """The host also borrows this machine's e2fsprogs, with the libraries that they need."""
    host.write("etc/systemd/system/loop-devices.service", _NODES)
    host.run("systemctl", "enable", "--now", "loop-devices")
    host.run("mkdir", "/opt/e2fsprogs")
    for name in ("mkfs.ext4", "dumpe2fs"):
        program = shutil.which(name, path=_PATH)
        files = [Path(each) for each in (program, *re.findall(r"/\S+", run("ldd", program)))]
        for file in files:
            shutil.copy(file, f"/proc/{host.pid}/root/opt/e2fsprogs/{file.name}")
        loader = next(file.name for file in files if file.name.startswith("ld-"))
        start = f"/opt/e2fsprogs/{loader} --library-path /opt/e2fsprogs /opt/e2fsprogs/{name}"
        host.write(f"usr/local/sbin/{name}", f'#!/bin/sh\nexec {start} "$@"\n', 0o755)


def fill(host, user, folder):
    """Use up the inodes and the blocks of a folder's file system, as that user."""
    host.attempt("sh", "-c", _FILL, folder, user=user)
    blocks, inodes = host.run("stat", "--file-system", "--format=%a %d", folder).split()
    assert (int(blocks) < 8, inodes) == (True, "0"), (blocks, inodes)
