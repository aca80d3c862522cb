"""This package renders slurm/ and, on Google Cloud, a Terraform file that carries it there.

The Terraform file has no nodes, because Slurm creates them.
"""

from collections.abc import Mapping

from clustergen.components.names import derived
from clustergen.components.network.render import Vpc, node_tag, ssh_through_iap, vpc
from clustergen.components.project import render as project
from clustergen.components.storage import filestore, quotas, vm
from clustergen.kinds.slurm.render import compose, conf, identity, machines, program
from clustergen.kinds.slurm.spec import SlurmCluster
from clustergen.terraform import tfjson
from clustergen.terraform.tfjson import KIND_LOCAL, Body, Resource, after

FOLDER = "slurm/"


def files(cluster: SlurmCluster) -> dict[str, str]:
    own = conf.files(cluster) | program.files(cluster)
    in_folder = {FOLDER + name: text for name, text in own.items()}
    if cluster.in_containers:
        return compose.files(cluster, in_folder)
    if not cluster.on_google:
        return in_folder
    return {cluster.common.output: _terraform(cluster, own), **in_folder}


def _terraform(cluster: SlurmCluster, files: Mapping[str, str]) -> str:
    common, nfs = cluster.common, cluster.nfs
    apis = project.apis(_apis(cluster))
    compute = apis["compute"]
    # The controller has no external address, so it always needs the NAT.
    network = vpc(cluster.network, common, compute, needs_nat=True)
    parts = (nfs, common, cluster.network, network, node_tag(common), apis)
    if nfs.is_filestore:
        server = filestore.file_server(*parts)
    else:
        server = vm.file_server(*parts, quotas.build(cluster.given, nfs))
    accounts = identity.accounts(cluster, apis)
    address = machines.address(cluster, network, server, compute)
    templates = [
        machines.template(cluster, group, machine, network, accounts.nodes)
        for group, machine in cluster.rented
    ]
    for template in templates:
        template.body["depends_on"] = after(compute)
    before = [*network.resources, *_between_nodes(cluster, network, compute), *server.resources]
    before += [*accounts.resources, *templates]
    metadata = machines.metadata(cluster, files, server)
    controller = machines.controller(
        cluster, network, address, accounts.controller, metadata, before
    )
    login = machines.login(
        cluster, network, address, metadata, [*network.resources, *server.resources, address]
    )
    ssh = ssh_through_iap(common, network, cluster.controller_name, compute)
    ssh.body["target_tags"].append(cluster.login_name)
    resources = [
        *(*apis.values(), *before, address, controller, login, ssh),
        *identity.for_members(cluster, apis),
        *project.budget_alerts(common, apis),
    ]
    outputs: dict[str, Body] = {
        "login": {"description": "How members log in", "value": cluster.login_command},
        "service_account": {"description": "Who jobs act as", "value": accounts.nodes},
        **server.outputs,
        "nfs_mount_path": {"description": "Where each machine mounts it", "value": nfs.mount_path},
    }
    settings = project.settings(common) | {"locals": {KIND_LOCAL: "slurm"}}
    return tfjson.dump(settings, resources, outputs)


def _apis(cluster: SlurmCluster) -> list[str]:
    needed = {"file": cluster.nfs.is_filestore, "billingbudgets": cluster.common.billing_account}
    always = ("cloudresourcemanager", "compute", "iam", "iap", "oslogin")
    return [*always, *(name for name in needed if needed[name])]


def _between_nodes(cluster: SlurmCluster, network: Vpc, compute_api: Resource) -> list[Resource]:
    """Allow traffic between nodes on an existing network. A new network has such a rule already."""
    tags = [node_tag(cluster.common)]
    body = {
        "name": derived(cluster.common.name, "slurm"),
        "project": network.host_project,
        "network": network.network,
        "direction": "INGRESS",
        "source_tags": tags,
        "target_tags": tags,
        "allow": [{"protocol": protocol} for protocol in ("tcp", "udp", "icmp")],
        "depends_on": after(compute_api),
    }
    return [Resource("google_compute_firewall", "slurm", body)] if cluster.network.existing else []
