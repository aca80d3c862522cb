"""`clustergen verify` runs this as a Slurm job, to check the home folder and the job's GPU.

usage: NAME GROUP GPUS. It writes its finding, and perhaps a hint, to ~/.NAME/GROUP. For root, whose
home is never shared, the folder is /home/.NAME.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

NOT_SHARED, NOT_WRITABLE = 10, 11
DRIVER_HINT = "check NVIDIA's driver on that node with `nvidia-smi`, and reboot it after an upgrade"


class CheckError(Exception):
    """Its arguments are the finding and a hint."""


def open_devices() -> int:
    """Count the GPUs that the kernel lets this job open, without touching other jobs' GPUs."""
    return sum(os.access(each, os.R_OK | os.W_OK) for each in Path("/dev").glob("nvidia[0-9]*"))


def gpu_name() -> str:
    try:
        done = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CheckError(f"nvidia-smi did not run: {error}", DRIVER_HINT) from None
    if done.returncode or not done.stdout.strip():
        said = " ".join((done.stdout + done.stderr).split()) or "it lists no GPU"
        raise CheckError(f"nvidia-smi failed: {said}", DRIVER_HINT)
    return done.stdout.splitlines()[0].partition(" (UUID")[0].rpartition(": ")[2]


def use_gpu(cuda: ctypes.CDLL) -> None:
    """Fill some of the GPU's memory and read it back, which needs only the driver."""

    def call(function: str, *arguments: object) -> None:
        if code := getattr(cuda, function)(*arguments):
            raise CheckError(f"CUDA's {function} failed with error {code}", DRIVER_HINT)

    count, device, context = ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
    memory, size, copy = ctypes.c_uint64(), ctypes.c_size_t(4096), (ctypes.c_ubyte * 4096)()
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.pointer(count))
    if count.value != 1:
        raise CheckError(f"CUDA sees {count.value} GPUs, not 1", DRIVER_HINT)
    call("cuDeviceGet", ctypes.pointer(device), 0)
    call("cuCtxCreate_v2", ctypes.pointer(context), 0, device)
    call("cuMemAlloc_v2", ctypes.pointer(memory), size)
    call("cuMemsetD8_v2", memory, ctypes.c_ubyte(42), size)
    call("cuMemcpyDtoH_v2", copy, memory, size)
    if set(copy) != {42}:
        raise CheckError("the GPU's memory did not keep what was written", DRIVER_HINT)


def check(gpus: int) -> tuple[str, str]:
    """Return what the job has found, and a hint about what it could not check."""
    given = os.getenv("CUDA_VISIBLE_DEVICES", "").replace("NoDevFiles", "")
    if gpus and len(given.replace(",", " ").split()) != gpus:
        hint = "check that /dev/nvidia0 exists there, and restart slurmd"
        raise CheckError(f"it asked for 1 GPU, and CUDA_VISIBLE_DEVICES is {given!r}", hint)
    if not gpus:
        return "it ran", ""
    if Path("/dev/nvidia0").resolve() == Path(os.devnull):  # Containers without GPUs have these.
        return "it got 1 GPU, which is only a stand-in", ""
    name, opened = gpu_name(), open_devices()
    if not opened:
        raise CheckError("it cannot open its GPU's device", DRIVER_HINT)
    if (
        opened > gpus and "step_batch" in Path("/proc/self/cgroup").read_text()
    ):  # Slurm confines it.
        hint = "keep ConstrainDevices=yes in cgroup.conf, and restart slurmd"
        raise CheckError(f"it asked for 1 GPU, and can open {opened}", hint)
    others = ", and nothing keeps it from the others" if opened > gpus else ""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        hint = "programs need the driver's libcuda.so.1, so install it on that node"
        return f"it got 1 GPU ({name}){others}; CUDA was not tried", hint
    use_gpu(cuda)
    return f"it used 1 GPU ({name}) through CUDA{others}", ""


def main(name: str, group: str, gpus: str) -> int:
    home = Path.home() if os.getuid() else Path("/home")
    folder, status = home / f".{name}", 0
    try:
        # Listing the home folder makes NFS look again for what it did not have before.
        if folder not in home.iterdir() or (folder / ".sent").read_text().strip() != name:
            return NOT_SHARED
    except OSError:
        return NOT_SHARED
    try:
        lines = check(int(gpus))
    except CheckError as error:
        lines, status = error.args, 1
    try:
        (folder / group).write_text("\n".join(lines), encoding="utf-8")
    except OSError:
        return NOT_WRITABLE
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
