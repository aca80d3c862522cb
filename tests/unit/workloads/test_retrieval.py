"""The temporary volume suits the cluster, and the fake Google accepts its request."""

from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from clustergen import pipeline
from clustergen.clients.workspace import Workspace
from clustergen.deploy.deployment import connect
from clustergen.deploy.snapshots.inventory import Inventory
from clustergen.terraform.records import State
from clustergen.workloads import retrieval

from support.backups import add_filestore_backup
from support.data import add_share, add_snapshot, days_ago
from support.specs import TODAY, spec

QUIET = SimpleNamespace(progress=lambda _: nullcontext(), info=print, command=str)


@pytest.fixture
def make(folder, google):
    def volume_for(name, **keys):
        validated = pipeline.check(spec(**{"nfs": {}} | keys), TODAY)
        config = validated.rendered_config()
        found = Inventory(connect(Workspace(Path("cluster.yaml")), config), config, State())
        requests = retrieval._requests(retrieval._find(found, name, QUIET), validated.spec, found)
        return retrieval._create(found, requests, QUIET)

    google.establish()
    return volume_for


def test_a_disk_suits_the_default_pool_and_the_quota(make, google):
    for name, age in (("old", 9), ("monday", 3), ("today", 0)):
        add_snapshot(google, name, age, id=name)
    disk = make(days_ago(2)[:10], default_pool={"machine_type": "n4-standard-2"})
    assert disk.body["sourceSnapshot"].endswith("/monday")
    assert disk.body["type"].endswith("/hyperdisk-balanced")
    assert make("old", default_pool={"zones": ["us-central1-b"]}).values["zone"] == "us-central1-b"
    google.fail_operation("POST", "disks/", "Quota 'SSD_TOTAL_GB' exceeded", "QUOTA_EXCEEDED")
    assert make("old").body["type"].endswith("/pd-standard")


def test_a_small_zonal_instance_gets_a_range_of_its_own_and_is_read_only(make, google):
    add_share(google, networks=[{"network": "lab-net", "reservedIpRange": "172.31.192.0/26"}])
    google.add_subnet("my-project-123", "lab-net", "us-central1", "lab", "10.0.0.0/20")
    add_filestore_backup(google, "monday", sourceInstanceTier="ZONAL", capacityGb="100")
    made = make("monday", nfs={"type": "filestore", "tier": "zonal"}).body
    assert made["networks"][0]["reservedIpRange"] == "172.31.192.64/26"
    assert made["fileShares"][0]["nfsExportOptions"][0]["accessMode"] == "READ_ONLY"
    assert "performanceConfig" in made


def test_on_a_shared_vpc_the_host_allots_the_range(make, google):
    add_share(google)
    google.add_subnet("host-project", "net", "us-central1", "sub", "10.0.0.0/20")
    add_filestore_backup(google, "monday")
    existing = {"network": "net", "subnetwork": "sub", "project": "host-project", "has_nat": True}
    existing |= {"pods_range": "pods", "services_range": "services"}
    network = {"existing": existing, "nodes_cidr": "10.0.0.0/20", "pods_cidr": "10.64.0.0/14"}
    (joined,) = make("monday", nfs={"type": "filestore"}, network=network).body["networks"]
    assert joined["network"] == "projects/host-project/global/networks/net"
    assert joined["connectMode"] == "PRIVATE_SERVICE_ACCESS"
