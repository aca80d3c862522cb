"""Slurm's power saving on Compute Engine: a node is a VM only while it is on."""

import json
import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from . import google, host, live
from .cluster import Cluster
from .conf import expand

ROLE = "clustergen-role"

_LOG = Path("/var/log/slurm/power.log")
_FAILURES = Path("/var/lib/slurm/slurmctld/failed-boots")  # a file for each node
_ZONES = Path("/var/lib/slurm/slurmctld/node-zones.json")  # where each node's VM was last seen
_MOST_FAILURES = 3  # a node that can never join would be billed for ever, boot after boot
_GIVEN_UP = f"left off after {_MOST_FAILURES} boots in a row without joining"
_NOT_FOR_NODES = re.compile(r"file-(accounts-json|epilog-sh|\w+-(conf|lua))")
_SLURMS_OWN_REASONS = ("ResumeTimeout", "Not responding", "Node unexpectedly rebooted")
_ALIVE = ("PROVISIONING", "STAGING", "RUNNING")
_AT_ONCE = 20
_LAST_NEEDED, _ORPHAN_SECONDS = Path("/run/clustergen-needed"), 3600


def _log(text: str) -> None:
    host.say(text)
    with suppress(OSError):
        if not _LOG.exists():
            host.store(_LOG, b"", owner="slurm")
        with _LOG.open("a") as file:
            file.write(f"{time.strftime('%Y-%m-%dT%H:%M:%S')} {text}\n")


def _each(action: Callable[[str], None], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(action, names))


def _free(name: str, why: str) -> None:
    """Requeues its jobs at once. Slurm then powers it down, after which it can be tried again."""
    _log(f"{name}: {why}")
    live.put([name], "DOWN", " ".join(why.replace('"', "'").split())[:200])
    live.put([name], "POWER_DOWN_FORCE")


def _last_seen() -> dict[str, str]:
    try:
        return dict(json.loads(host.read(_ZONES)))
    except ValueError:
        return {}


def _out_of_reach(there: google.Listing) -> dict[str, str]:
    """Return the nodes whose VM was last seen in a zone that is now unreachable, with that zone."""
    zones = _last_seen()
    return {name: z for name, z in zones.items() if there.lacks(z) and name not in there.vms}


def _is_lost(cluster: Cluster, name: str, there: google.Listing) -> bool:
    """Return whether Google has said that the node has no running VM."""
    if name in there.vms:
        return there.vms[name]["status"] not in _ALIVE
    node, seen_in = cluster.node_named(name), _last_seen().get(name)
    return not any(map(there.lacks, [seen_in] if seen_in else node.group.zones if node else ()))


def resume(cluster: Cluster, hostlist: str) -> None:
    try:
        there, own = google.nodes(cluster), google.attributes()
    except OSError as error:
        for name in expand(hostlist):
            _free(name, f"not made: {error}")
        return
    told = {key: text for key, text in own.items() if not _NOT_FOR_NODES.fullmatch(key)}
    vms, hidden = there.vms, _out_of_reach(there)

    def make(name: str) -> None:
        if vms.get(name, {}).get("status") in _ALIVE:
            return
        try:
            if name in hidden:  # two VMs would both answer as this node
                raise google.GoogleError(f"its last VM may still be in {hidden[name]}")
            if name in vms:
                google.delete(vms[name])
            _log(f"{name}: made in {_create(cluster, name, told | {ROLE: 'cloud-node'}, there)}")
        except OSError as error:
            _free(name, f"not made: {error}")

    _each(make, expand(hostlist))


def _create(cluster: Cluster, name: str, told: dict[str, str], there: google.Listing) -> str:
    """In the first of its zones that has room, so that nodes tend to be close."""
    node = cluster.node_named(name)
    if node is None:
        raise google.GoogleError("the spec no longer has it")
    reachable = [zone for zone in node.group.zones if not there.lacks(zone)]
    if not reachable:
        raise google.GoogleError(f"Google cannot reach {', '.join(node.group.zones)}")
    *others, last = reachable
    for zone in others:
        try:
            google.create(cluster, name, zone, node.group.template, told)
            return zone
        except google.GoogleError as error:
            _log(f"{name}: not made in {zone}: {error}")
    google.create(cluster, name, last, node.group.template, told)
    return last


def _delete(vms: dict[str, google.Json]) -> None:
    def delete(name: str) -> None:
        try:
            google.delete(vms[name])
            _log(f"{name}: deleted")
        except OSError as error:
            _log(f"{name}: not deleted, and tried again within minutes: {error}")

    _each(delete, vms)


def _vms_of(cluster: Cluster, hostlist: str) -> dict[str, google.Json]:
    """Return the VMs to delete, and take each node whose VM is out of reach out of service."""
    names, there = set(expand(hostlist)), google.nodes(cluster)
    for name, zone in _out_of_reach(there).items():
        if name in names:
            why = f"not deleted until Google can reach {zone} again"
            _log(f"{name}: {why}")
            live.put([name], "DOWN", why)  # so that jobs go to other nodes; `tend` resumes it
    return {name: vm for name, vm in there.vms.items() if name in names}


def suspend(cluster: Cluster, hostlist: str) -> None:
    _delete(_vms_of(cluster, hostlist))


def fail(cluster: Cluster, hostlist: str) -> None:
    """Slurm has given up waiting, and will not call `suspend`."""
    vms = _vms_of(cluster, hostlist)
    for name in (name for name in vms if vms[name]["status"] == "RUNNING"):
        failures = int(host.read(_FAILURES / name) or 0) + 1
        host.store(_FAILURES / name, str(failures).encode())
        _log(f"{name}: booted, and did not join: {_last_words(vms[name])}")
        if failures >= _MOST_FAILURES:
            live.put([name], "DOWN", _GIVEN_UP)
    _delete(vms)


def _last_words(vm: google.Json) -> str:
    with suppress(OSError, LookupError, ValueError):
        if error := google.report_of(vm)["error"]:
            return " ".join(error.split())[:1000]
    return "it gave no reason"


def free_the_lost(cluster: Cluster, there: google.Listing) -> None:
    for name, state in live.states().items():
        if state.is_on and _is_lost(cluster, name, there):
            _free(name, "its VM went while there was no controller")


def tend(cluster: Cluster) -> None:
    """Mends what Slurm and Google disagree on, such as after a preemption or a restart."""
    before, there, states = live.states(), google.nodes(cluster), live.states()
    vms, hidden = there.vms, _out_of_reach(there)
    steady = {name: state for name, state in states.items() if before.get(name) == state}
    for name, state in steady.items():
        is_ours = state.reason.startswith((live.MARK, *_SLURMS_OWN_REASONS))
        is_down = "DOWN" in state.flags and is_ours and _GIVEN_UP not in state.reason
        if state.is_on and _is_lost(cluster, name, there):
            _free(name, "its VM is gone, as after a preemption")
        elif state.is_on and is_down:
            live.put([name], "POWER_DOWN_FORCE")
        elif state.is_off and is_down and name not in hidden:
            live.put([name], "RESUME")
        elif state.is_on:
            (_FAILURES / name).unlink(missing_ok=True)
    zones = hidden | {name: vm["zone"].rpartition("/")[2] for name, vm in vms.items()}
    with suppress(OSError):  # a full share must not keep VMs from being deleted
        host.store(_ZONES, json.dumps(zones).encode())
    unknown = (name for name in vms if name not in states)
    off = (name for name in vms if name in steady and steady[name].is_off)
    _delete({name: vms[name] for name in (*unknown, *off)})


def leave(name: str) -> None:
    """On a node that is shutting down. Killed first, its jobs would count as failed."""
    if (state := live.states().get(name)) and state.is_on:
        _free(name, "its VM was preempted or stopped")


def stop_if_orphaned() -> None:
    """On a node. With no controller, nothing else would end its billing."""
    # A slurmstepd outlasts its job for as long as it cannot report the end.
    steps = ",".join(host.attempt("pgrep", "--full", r"^slurmstepd: \[[0-9]").stdout.split())
    has_jobs = steps and host.works("pgrep", "--parent", steps)
    if has_jobs or not _LAST_NEEDED.exists() or live.answers():
        _LAST_NEEDED.touch()
    elif time.time() - _LAST_NEEDED.stat().st_mtime > _ORPHAN_SECONDS:
        host.run("systemctl", "poweroff")
