"""The file server's start-up script, and disk images to give it."""

import hashlib
import json
import struct

from support import slurm
from support.specs import only
from support.tools import run

MIB = 1024 * 1024
GIB = 1024 * MIB


def startup_script(**nfs):
    """As the server gets it, once Terraform has undone the escapes."""
    return _script_of(only("compute_instance", nfs=nfs))


def quota_script(metadata_server, **nfs):
    """As the server of a Slurm cluster with `storage` gets it, but with this metadata server."""
    resources = json.loads(slurm.files(nfs=nfs, storage={})["lab.tf.json"])["resource"]
    script = _script_of(resources["google_compute_instance"]["nfs"])
    return script.replace("\n", f"\nGCE_METADATA_HOST={metadata_server}\n", 1)


def _script_of(server):
    script = server["metadata"]["startup-script"]
    return script.replace("$${", "${").replace("%%{", "%{")


def blank_image(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def put(disk, offset, data):
    with disk.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def digest(disk):
    return hashlib.sha256(disk.read_bytes()).digest()


def partition_table(disk):
    put(disk, 446, struct.pack("<B3xB3xII", 0, 0x83, 2048, 4096).ljust(64, b"\0") + b"\x55\xaa")


def lose_superblock(disk):
    put(disk, 1024, bytes(1024))


def damaged_ext4(disk):
    run("mkfs.ext4", "-q", disk)
    lose_superblock(disk)


# Ways to fill a disk of 64 MiB, after which it must be neither formatted nor served.
CONTENTS = {
    "another file system": lambda disk: run("mkfs.ext2", "-q", disk),
    "swap": lambda disk: run("mkswap", disk),
    "a partition table": partition_table,
    "ext4 with no superblock": damaged_ext4,
    "one byte at the start": lambda disk: put(disk, 0, b"x"),
    "one byte in the middle": lambda disk: put(disk, 33 * MIB, b"x"),
    "one byte at the end": lambda disk: put(disk, 64 * MIB - 1, b"x"),
}
