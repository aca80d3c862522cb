"""What is found out about one's own host before anything on it changes."""

import os
import re
import socket
from collections.abc import Iterator
from pathlib import Path

from . import conf, controller, database, host, live, login, node, processes
from .cluster import Cluster, Group, Node, rendered

Fault = tuple[str, str]  # what is wrong, and the remedy

_OLDEST = {"debian": 12, "ubuntu": 22.04}
_APPLY = "then run `clustergen apply`"
_DESKTOPS = re.compile(r"X(org|wayland)?|gnome-shell|kwin_\w+|cosmic-comp|Hyprland|sway|weston")


def of_controller(cluster: Cluster, me: Node | None) -> None:
    if host.name() != cluster.controller:
        hint = f"run it there; or use `controller: {{host: {host.name()}}}`, {_APPLY}"
        _refuse([(f"this host is {host.name()}, and the controller is {cluster.controller}", hint)])
    faults = [*_system(is_node=bool(me)), *_address(cluster), *_earlier_cluster(cluster)]
    _refuse([*faults, *_database(), *(hardware(me.group) if me else ()), *_sessions(cluster)])
    for line in re.findall(r"(?m)^NodeName=.*", rendered("slurm.conf")):
        address = re.findall(r"Node(?:Name|Addr)=(\S+)", line)[-1]
        if not _resolves(address):
            host.say(f"note: {address} has no address here, so it gets no job. See /etc/hosts")


def of_node(cluster: Cluster, me: Node | None) -> Node:
    if host.name() == cluster.controller:
        hint = "run `clustergen apply` or setup-controller.sh, which set it up as a node too"
        _refuse([("this host is the controller", hint)])
    if me is None:
        raise host.RefusalError(
            f"this host, {host.name()}, is not one of the spec's nodes. Nothing was changed",
            f"add it to `hosts`, {_APPLY}",
        )
    faults = [*_system(is_node=True), *_address(cluster), *_other_role(), *hardware(me.group)]
    _refuse([*faults, *_sessions(cluster)])
    other = _present_controller()
    if other and other.partition(".")[0].lower() != cluster.controller.lower():
        host.say(f"note: this host is a node of {other}. It leaves that cluster, and its jobs end")
    return me


def _refuse(faults: list[Fault]) -> None:
    if faults:
        *others, (message, hint) = faults
        before = "".join(f"{fault}\n  hint: {remedy}\nerror: " for fault, remedy in others)
        raise host.RefusalError(before + message, f"{hint}\nNothing was changed.")


def _release() -> tuple[str, ...]:
    text = host.read(Path("/etc/os-release"))
    return tuple(conf.setting(text, key).strip('"') for key in ("ID", "VERSION_ID"))


def _system(is_node: bool) -> Iterator[Fault]:
    system, version = _release()
    if system not in _OLDEST or float(version or "inf") < _OLDEST[system]:
        yield f"this host runs {system} {version}", "use Debian 12, Ubuntu 22.04, or a newer one"
    elif is_node and version == "22.04" and Path("/sys/fs/cgroup/cgroup.controllers").exists():
        yield (
            "Ubuntu 22.04's Slurm cannot confine jobs with the cgroups that this host has, v2",
            "upgrade to 24.04; or boot with systemd.unified_cgroup_hierarchy=0",
        )


def _address(cluster: Cluster) -> Iterator[Fault]:
    if not _resolves(cluster.address):
        yield f"{cluster.address} has no address here", "add it to your DNS, or to /etc/hosts"


def _resolves(name: str) -> bool:
    try:
        return bool(socket.getaddrinfo(name, None))
    except (OSError, UnicodeError):
        return False


def _earlier_cluster(cluster: Cluster) -> Iterator[Fault]:
    earlier = host.read(controller.STATE / "clustername").strip().partition("|")[0]
    if earlier and earlier != cluster.name:
        yield (
            f"this host holds the queue of a cluster named {earlier}",
            f"use `name: {earlier}`, {_APPLY}; or, to start afresh, stop slurmctld and move "
            f"what is in {controller.STATE} away",
        )
    if other := _present_controller():
        yield (
            f"this host is a node of {other}, which holds the queue and the accounting",
            f"use `controller: {{host: {other}}}`, {_APPLY}; or, to end its jobs and "
            f"start with neither, stop slurmctld there and remove {node.DEFAULTS} here",
        )
    if not controller.is_ours() and live.is_up() and (jobs := live.jobs()):
        yield (
            f"a Slurm that was set up in another way has {len(jobs)} in its queue of jobs",
            "let them end, or cancel them: this configuration could lose them",
        )


def _present_controller() -> str:
    found = re.search(r'--conf-server ([^\s"]+)', host.read(node.DEFAULTS))
    return found[1] if found else ""


def _sessions(cluster: Cluster) -> Iterator[Fault]:
    if "usepam no" in host.attempt("sshd", "-T").stdout.splitlines():
        host.say("note: sshd has `UsePAM no`, so the limits of `login` do not reach its sessions")
    if not login.hides_gpus(cluster):
        return
    on_gpus = (each.name for each in processes.running() if each.has_gpu and not each.is_job)
    if desktop := next(filter(_DESKTOPS.fullmatch, on_gpus), None):
        yield (
            f"this host's desktop ({desktop}) runs on the GPUs, and would go black once only jobs "
            "can use them",
            f"use `login: {{hide_gpus: false}}`, {_APPLY}; or, if nobody needs the desktop, "
            "run `systemctl set-default multi-user.target` and `systemctl stop display-manager`",
        )


def _other_role() -> Iterator[Fault]:
    if host.is_active("slurmctld"):
        yield "this host runs a slurmctld", "if it is no longer a controller, disable that service"


def _database() -> Iterator[Fault]:
    if database.is_installed() and host.is_active(database.service()) and not database.answers():
        yield (
            "root cannot sign in to the database server on this host",
            "put its password in /root/.my.cnf, under [client]",
        )


def hardware(group: Group) -> Iterator[Fault]:
    """Slurm would drain a node that has less than it was told."""
    cpus = os.cpu_count() or 1
    if cpus < group.cpus:
        yield f"this host has {cpus} CPUs, not {group.cpus}", f"use `cpus: {cpus}`, {_APPLY}"
    memory_mb = int(Path("/proc/meminfo").read_text().split()[1]) // 1024
    if memory_mb < group.memory_mb:
        yield (
            f"this host has {memory_mb:,} MB of memory, and Slurm would hand out "
            f"{group.memory_mb:,}",
            f"use `memory_gb: {memory_mb // 256 / 4:g}`, {_APPLY}",
        )
    yield from _threads(group)
    yield from _gpus(group)


def _threads(group: Group) -> Iterator[Fault]:
    """Unless it is told of them, Ubuntu 24.04's Slurm uses only one thread of each core."""
    shown = re.search(r"Thread\(s\) per core: *(\d+)", host.attempt("lscpu").stdout)
    matters = group.threads > 1 or _release() == ("ubuntu", "24.04")
    if shown and matters and int(shown[1]) != group.threads:
        hint = f"use `threads_per_core: {shown[1]}`, {_APPLY}"
        yield f"this host has {shown[1]} threads on each core, not {group.threads}", hint


def _gpus(group: Group) -> Iterator[Fault]:
    asked = host.attempt("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
    names = [] if asked.returncode else asked.stdout.strip().splitlines()
    found = f"{len(names)} GPUs ({', '.join(dict.fromkeys(names))})"
    if not group.gpus:
        if names:
            host.say(f"note: the spec leaves out this host's {found}, so any job can use them")
    elif asked.returncode:
        said = (asked.stdout + asked.stderr).strip().partition("\n")[0]
        yield f"this host's GPUs do not answer: {said}", "install NVIDIA's driver, and reboot"
    elif len(names) != group.gpus or not all(_is_a(group.gpu, name) for name in names):
        hint = f"correct `gpu`, {_APPLY}. A host's GPUs must be alike"
        yield f"this host has {found}, not {group.gpus} of type {group.gpu}", hint
    elif absent := [n for n in range(group.gpus) if not Path(f"/dev/nvidia{n}").exists()]:
        yield f"there is no /dev/nvidia{absent[0]}", "see that the driver has every GPU"


def _is_a(kind: str, name: str) -> bool:
    """A p100 is a Tesla P100-PCIE-16GB, and an rtx4090 an RTX 4090; an l4 is no L40S."""
    words = re.findall("[a-z0-9]+", name.lower())
    runs = {"".join(words[a:b]) for a in range(len(words)) for b in range(a + 1, len(words) + 1)}
    return runs.issuperset(kind.split("-"))
