"""`doctor` checks these permissions, quotas, references and policies for a Slurm cluster.

They are derived from the rendered file, so the two cannot drift apart.
"""

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial

from clustergen.components import org_policies
from clustergen.components.machine import readback, requirements, reservation
from clustergen.components.machine.requirements import INSTANCE_ADMIN
from clustergen.components.members import requirements as members
from clustergen.components.members.render import is_for_members
from clustergen.components.network import requirements as network
from clustergen.components.project import requirements as project
from clustergen.components.project.spec import ProjectConfig
from clustergen.components.requirements import (
    Condition,
    Json,
    Mismatch,
    PolicyUse,
    ProjectReader,
    QuotaConsumer,
    QuotaHeld,
    Reference,
    RequiredPermission,
    Requirements,
    Scope,
    missing,
    permissions_to_manage,
)
from clustergen.components.storage import quotas
from clustergen.components.storage import requirements as storage
from clustergen.kinds.slurm import instances, render
from clustergen.kinds.slurm.render import identity, machines
from clustergen.kinds.slurm.spec import NodeGroup, SlurmCluster
from clustergen.terraform.policy import last


def for_cluster(cluster: SlurmCluster) -> Requirements:
    resources = json.loads(render.files(cluster)[cluster.common.output])["resource"]
    is_new = missing("compute", instances.path(cluster, cluster.controller_name))
    return Requirements(
        apis=tuple(body["service"] for body in resources["google_project_service"].values()),
        permissions=tuple(_permissions(cluster, resources, is_new)),
        consumers=tuple(_consumers(cluster, resources)),
        quota_held=partial(_quota_held, cluster, resources),
        is_new=is_new,
        references=tuple(_references(cluster, resources, is_new)),
        uses_kubectl=False,
        policies=tuple(_policy_uses(cluster, resources, is_new)),
    )


def _permissions(
    cluster: SlurmCluster, resources: Json, is_new: Condition
) -> Iterator[RequiredPermission]:
    common, home = cluster.common, Scope("project", cluster.common.project)
    others = {
        kind: {key: body for key, body in bodies.items() if not is_for_members(kind, key)}
        for kind, bodies in resources.items()
    }
    rules = project.RULES | network.RULES | storage.RULES | {machines.TEMPLATES: _template}
    yield from project.required_permissions(others, rules, common)
    if cluster.members:
        yield from members.required_permissions(cluster.members, common)
    yield RequiredPermission(home, INSTANCE_ADMIN, ("compute.instances.setServiceAccount",), is_new)
    yield project.for_later(home, INSTANCE_ADMIN, "compute.instances", "getGuestAttributes")
    yield project.to_act_as(common.account_email(identity.CONTROLLER), common, is_new)
    nodes = common.service_account or common.account_email(identity.NODES)
    yield project.to_act_as(nodes, common, is_new)


def _template(body: Json, common: ProjectConfig) -> list[RequiredPermission]:
    absent = missing(
        "compute", f"projects/{common.project}/global/instanceTemplates/{body['name']}"
    )
    owner, role = project.owner(body, common), INSTANCE_ADMIN
    # A template is global, whatever its region.
    waiting = project.to_wait({}, common, role, absent)
    return [*permissions_to_manage(owner, role, "compute.instanceTemplates", absent), waiting]


def _consumers(cluster: SlurmCluster, resources: Json) -> Iterator[QuotaConsumer]:
    for vm in instances.always_on(cluster):
        yield QuotaConsumer(vm.title, tuple(requirements.quota_usage(vm.machine)))
    for group, machine in cluster.rented:
        usage = requirements.node_quota_usage(machine, cluster.network.private_nodes)
        yield QuotaConsumer(f"group {group.name}", usage, 0, group.max_nodes, 0)
    yield from storage.consumers(cluster.nfs)
    if wanted := quotas.build(cluster.given, cluster.nfs):
        yield storage.scratch_consumer(wanted, cluster.nfs)
    yield from (consumer for consumer, _ in network.consumers(resources, cluster.common))


def _quota_held(cluster: SlurmCluster, resources: Json, reader: ProjectReader) -> QuotaHeld:
    held = storage.quota_held(cluster.nfs, cluster.common, reader)
    if wanted := quotas.build(cluster.given, cluster.nfs):
        held |= storage.scratch_quota_held(wanted, cluster.common, reader)
    held |= network.quota_held(resources, cluster.common, reader)
    for vm in instances.always_on(cluster):
        if found := reader.find("compute", instances.path(cluster, vm.name)):
            held[vm.title] = requirements.quota_usage(
                readback.from_api(found, vm.machine.disk.type)
            )
    for node in instances.nodes(cluster, reader):
        usage = requirements.node_quota_usage(node.machine, cluster.network.private_nodes)
        held.setdefault(f"group {node.group}", []).extend(usage)
    return held


def _references(cluster: SlurmCluster, resources: Json, is_new: Condition) -> Iterator[Reference]:
    common, share = cluster.common, cluster.nfs
    server = "" if share.is_filestore else share.address
    yield from network.references(cluster.network, common, resources, server, is_new)
    yield from project.references(common)
    if source := share.from_snapshot:
        yield Reference(
            f"snapshot {last(source)}", partial(storage.source_mismatches, share, common)
        )
    for name in dict.fromkeys(machine.reservation for _, machine in cluster.rented):
        if name:
            yield Reference(f"reservation {name}", partial(_reservation, name, cluster))


def _policy_uses(cluster: SlurmCluster, resources: Json, is_new: Condition) -> Iterator[PolicyUse]:
    common = cluster.common
    yield from org_policies.shared_resource_uses(resources, common, cluster.network, is_new)
    for vm in instances.always_on(cluster):
        body = resources["google_compute_instance"][vm.key]
        absent = missing("compute", instances.path(cluster, vm.name))
        yield from org_policies.vm_uses(
            org_policies.describe_instance(body, vm.title, absent), common
        )
    for group, _ in cluster.rented:
        template = resources[machines.TEMPLATES][group.name]
        absent = missing("compute", _template_path(group, cluster))
        nodes = org_policies.describe_instance(template, f"group {group.name}", absent)
        nodes = nodes._replace(names=f"{cluster.node_prefix}*", zones=group.zones, later=True)
        yield from org_policies.vm_uses(nodes, common)


def _template_path(group: NodeGroup, cluster: SlurmCluster) -> str:
    name = cluster.template_name(group)
    return f"projects/{cluster.common.project}/global/instanceTemplates/{name}"


def _template_uses(
    name: str, group: NodeGroup, cluster: SlurmCluster, reader: ProjectReader
) -> bool:
    template = reader.find("compute", _template_path(group, cluster)) or {}
    return reservation.is_used_by(name, template.get("properties", {}))


def _reservation(name: str, cluster: SlurmCluster, reader: ProjectReader) -> Iterator[Mismatch]:
    claims = [
        reservation.Claim(
            holder=f"group {group.name}",
            machine=machine,
            zones=group.zones,
            is_new=not _template_uses(name, group, cluster, reader),
            needed={},  # Slurm creates nodes only for jobs.
            most=group.max_nodes,
        )
        for group, machine in cluster.rented
        if machine.reservation == name
    ]
    nodes = f"labels.{machines.NODE_LABEL}={cluster.common.name}"
    listed = reader.in_region("instances", cluster.common.region, filter=nodes)
    held = Counter(zone for zone, vm in listed if reservation.is_used_by(name, vm))
    return reservation.mismatches(claims, held, cluster.common, reader)
