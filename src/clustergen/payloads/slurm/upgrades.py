"""Keeps unattended upgrades from breaking one's own hosts. `apt upgrade` still upgrades all."""

from pathlib import Path

from . import host
from .cluster import Node

# Each is a regular expression for the start of a package's name.
_SLURM = ("slurm", "libslurm")
# New libraries refuse the driver that is loaded, so no job could use a GPU until a reboot.
_DRIVER = (".*nvidia", "cuda-drivers", "cuda-compat", "libcuda", "libnvcuvid", "libnvoptix")
_KERNEL = ("linux-image-", "linux-modules-", "linux-headers-")

_HELD = Path("/etc/apt/apt.conf.d/52clustergen")
_NEEDRESTART = Path("/etc/needrestart/conf.d/clustergen.conf")
_NO_RESTARTS = """\
# clustergen wrote this. The upgrade of a library does not restart Slurm under its jobs.
$nrconf{override_rc}{qr(^(slurm|munge))} = 0;
"""


def hold(me: Node | None) -> None:
    held = {"Slurm": _SLURM, **_of_gpus(me)}
    text = "// clustergen wrote this. Upgrade these yourself, while the host has no jobs.\n"
    text += "".join(
        f'Unattended-Upgrade::Package-Blacklist:: "{pattern}";\n'
        for patterns in held.values()
        for pattern in patterns
    )
    if host.write(_HELD, text):
        names = " and ".join(held).replace(" and ", ", ", max(len(held) - 2, 0))
        host.say(f"note: unattended upgrades now leave out {names}, so run `apt upgrade` yourself")
    host.write(_NEEDRESTART, _NO_RESTARTS)


def _of_gpus(me: Node | None) -> dict[str, tuple[str, ...]]:
    if not (me and me.group.gpus):
        return {}
    # Unless DKMS builds the driver for it, a new kernel would boot with none.
    is_rebuilt = "nvidia" in host.attempt("dkms", "status").stdout
    return {"NVIDIA's driver": _DRIVER} | ({} if is_rebuilt else {"the kernel": _KERNEL})
