"""This module reads the state of a Slurm cluster's VMs from Google Cloud."""

import json
from contextlib import suppress
from typing import NamedTuple

from clustergen.catalog import prices
from clustergen.catalog.cost import FREE, Price
from clustergen.clients.google import GoogleError, IncompleteError, Json
from clustergen.clients.google_reader import GoogleReader, PartialReader
from clustergen.clients.workspace import Workspace
from clustergen.components.machine import cost
from clustergen.deploy.deployment import connect
from clustergen.kinds.slurm import instances
from clustergen.kinds.slurm.render import machines
from clustergen.kinds.slurm.spec import SlurmCluster
from clustergen.pipeline import ValidatedSpec

_SETUP_ATTRIBUTE = "clustergen/setup"
_OFF = ("TERMINATED", "STOPPED", "SUSPENDED")


class VmState(NamedTuple):
    name: str
    state: str  # It is missing, stopped, setting-up, failed, ready or unknown.
    detail: str = ""


class SlurmStatus(NamedTuple):
    controller: VmState
    login: VmState
    is_applied: bool  # The controller has been given the spec as it is now.
    nodes: list[tuple[instances.NodeInstance, Price]]  # The prices are hourly.
    hourly: Price
    gap: IncompleteError | None  # Google could not reach these zones of the region.


def read_status(workspace: Workspace, validated: ValidatedSpec[SlurmCluster]) -> SlurmStatus:
    cluster = validated.spec
    config, region = validated.rendered_config(), cluster.common.region
    reader = PartialReader(connect(workspace, config))
    vm = reader.find("compute", instances.path(cluster, cluster.controller_name))
    login = reader.find("compute", instances.path(cluster, cluster.login_name))
    nodes = [(node, _hourly_price(node, region)) for node in instances.nodes(cluster, reader)]
    wanted = config.resources[machines.CONTROLLER]["metadata"][machines.REVISION_KEY]
    hourly = sum((price for _, price in nodes), validated.bill().idle if vm or login else FREE)
    gap = reader.gap_near([cluster.common.zone])
    return SlurmStatus(
        VmState(cluster.controller_name, *_state(cluster, vm, reader)),
        VmState(cluster.login_name, *_state(cluster, login, reader)),
        _revision(vm) == wanted,
        nodes,
        Price(None, (gap.cause,)) if gap else hourly,
        gap,
    )


def _hourly_price(node: instances.NodeInstance, region: str) -> Price:
    known = prices.bundled()
    machine = FREE if node.status in _OFF else cost.machine_price(node.machine, region, known)
    return machine + cost.disks_price(node.machine, region, known)


def _revision(vm: Json | None) -> str | None:
    items = (vm or {}).get("metadata", {}).get("items", ())
    return {item["key"]: item.get("value") for item in items}.get(machines.REVISION_KEY)


def _state(cluster: SlurmCluster, vm: Json | None, reader: GoogleReader) -> tuple[str, str]:
    if vm is None or vm["status"] in _OFF:
        return "stopped" if vm else "missing", ""
    path = f"{instances.path(cluster, vm['name'])}/getGuestAttributes"
    try:
        attribute = reader.google.get("compute", path, variableKey=_SETUP_ATTRIBUTE)
    except GoogleError as error:
        return ("setting-up", "") if error.status == 404 else ("unknown", error.message)
    with suppress(ValueError, LookupError, TypeError):  # Anyone on the VM can write it.
        report = json.loads(attribute["variableValue"])
        if report["revision"] == _revision(vm):
            return ("failed", str(report["error"])) if report["error"] else ("ready", "")
    return "setting-up", ""
