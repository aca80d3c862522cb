"""Finds what runs in people's sessions, which is to say outside jobs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    name: str
    uid: int | None  # This is the owner of its session. A system service has none.
    is_job: bool
    memory_bytes: int
    threads: int
    has_gpu: bool


def running() -> Iterator[Process]:
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It may have ended meanwhile.
            yield _read(folder)


def _read(folder: Path) -> Process:
    cgroup, status = ((folder / name).read_text(errors="replace") for name in ("cgroup", "status"))
    fields = dict(re.findall(r"(?m)^(\w+):\s+(\S+)", status))
    session = re.search(r":/user\.slice/user-(\d+)\.slice/", cgroup)
    return Process(
        name=fields.get("Name", ""),
        uid=int(session[1]) if session else None,
        is_job=not session and "slurm" in cgroup,
        memory_bytes=int(fields.get("VmRSS", 0)) * 1024,
        threads=int(fields.get("Threads", 1)),
        has_gpu=any(map(_is_gpu, (folder / "fd").iterdir())),
    )


def _is_gpu(descriptor: Path) -> bool:
    with suppress(OSError):
        return str(descriptor.readlink()).startswith("/dev/nvidia")
    return False
