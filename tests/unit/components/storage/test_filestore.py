"""These tests check what `nfs.type: filestore` renders."""

import json
from ipaddress import IPv4Network

import pytest
import yaml

from support.specs import EXISTING, diagnose, files, only, resources, terraform_json

FILESTORE = {"type": "filestore"}


def instance(nfs=None, **keys):
    return only("filestore_instance", nfs=FILESTORE | (nfs or {}), **keys)


@pytest.mark.parametrize(
    ("tier", "api_name", "size_gb", "prefix"),
    [
        ("basic-hdd", "BASIC_HDD", 1024, 29),
        ("basic-ssd", "BASIC_SSD", 2560, 29),
        ("zonal", "ZONAL", 1024, 26),
    ],
)
def test_each_tier_gets_its_least_size_and_its_kind_of_range(tier, api_name, size_gb, prefix):
    found = instance({"tier": tier})
    assert (found["tier"], found["file_shares"]["capacity_gb"]) == (api_name, size_gb)
    assert IPv4Network(found["networks"][0]["reserved_ip_range"]).prefixlen == prefix


@pytest.mark.parametrize("size_gb", [99, 100, 1023, 1024, 2000, 10_239, 10_241])
def test_a_zonal_share_starts_at_100_gb_and_a_small_one_has_custom_performance(size_gb):
    nfs = {"tier": "zonal", "size_gb": size_gb}
    codes = [found.code for found in diagnose(nfs=FILESTORE | nfs)]
    assert codes == ([] if 100 <= size_gb <= 10_239 else ["filestore-size"])
    if not codes:
        found, is_small = instance(nfs), size_gb < 1024
        assert ("performance_config" in found) == is_small
        assert ("performance_config" in found["lifecycle"]["ignore_changes"]) != is_small


def test_the_data_is_guarded_and_open_only_to_the_nodes():
    found = instance()
    assert (found["deletion_policy"], found["lifecycle"]["prevent_destroy"]) == ("PREVENT", True)
    (rule,) = found["file_shares"]["nfs_export_options"]
    assert rule["ip_ranges"] == ["10.0.0.0/20"]
    locks = resources("compute_firewall", nfs=FILESTORE)["nfs_locks"]
    assert locks["source_ranges"] == [found["networks"][0]["reserved_ip_range"]]


def test_a_new_name_or_project_counts_as_a_replacement_which_the_plan_refuses():
    made = terraform_json(nfs=FILESTORE | {"name": "mine"})["resource"]
    found = made["google_filestore_instance"]["nfs"]
    assert found["lifecycle"]["replace_triggered_by"] == ["terraform_data.nfs_name"]
    assert (made["terraform_data"]["nfs_name"], found["project"]) == (
        {"input": ["mine", "172.31.192.0/29"]},
        "my-project-123",
    )


def test_nothing_of_the_vm_is_made():
    keys = {"nfs": FILESTORE, "network": {"private_nodes": False}}
    for kind in ("instance", "disk", "address", "resource_policy", "router_nat"):
        assert resources(f"compute_{kind}", **keys) == {}
    assert "file" in resources("project_service", **keys)


@pytest.mark.parametrize(
    ("path", "share"),
    [
        ("/data", "data"),
        ("/mnt/Lab-Data/", "mnt_lab_data"),
        ("/2026", "share_2026"),
        ("/_", "share"),
        ("/fifteen_letters/more", "fifteen_letters"),
    ],
)
def test_any_path_gives_a_legal_share(path, share):
    assert instance({"path": path})["file_shares"]["name"] == share
    assert (
        terraform_json(nfs=FILESTORE | {"path": path})["output"]["nfs_path"]["value"] == f"/{share}"
    )


def test_its_range_keeps_clear_of_the_clusters_and_of_other_clusters():
    def reserved(**keys):
        return IPv4Network(instance(**keys)["networks"][0]["reserved_ip_range"])

    crowded = {"nodes_cidr": "192.168.0.0/16", "pods_cidr": "172.16.0.0/12"}
    assert reserved(network=crowded) == IPv4Network("10.127.192.0/29")
    assert reserved(name="one", network=EXISTING) != reserved(name="two", network=EXISTING)
    assert reserved(nfs={"cidr": "10.9.0.8/29"}) == IPv4Network("10.9.0.8/29")


def test_on_a_shared_vpc_it_connects_through_the_hosts_service_access():
    shared = EXISTING["existing"] | {"project": "host-project", "pods_range": "pods"}
    (link,) = instance(network=EXISTING | {"existing": shared})["networks"]
    assert link == {
        "modes": ["MODE_IPV4"],
        "network": "projects/host-project/global/networks/default",
        "connect_mode": "PRIVATE_SERVICE_ACCESS",
    }


def test_the_volume_comes_from_terraform_so_no_manifest_holds_a_made_up_address():
    rendered = files(nfs=FILESTORE)
    kinds = [item["kind"] for item in yaml.safe_load_all(rendered["k8s/nfs.yaml"])]
    assert kinds == ["PersistentVolumeClaim"]
    outputs = json.loads(rendered["lab.tf.json"])["output"]
    volume = json.loads(outputs["nfs_volume"]["value"])["items"][0]["spec"]
    assert volume["nfs"] == {"server": outputs["nfs_address"]["value"], "path": "/data"}
    assert "nfsvers=3" in volume["mountOptions"]
