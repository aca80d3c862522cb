"""These tests check what `nfs.type: vm` renders."""

import pytest
import yaml

from support.specs import EXISTING, files, only, resources


def test_there_is_no_server_unless_asked():
    assert not resources("compute_instance")
    assert list(files()) == ["lab.tf.json", "k8s/controller.yaml", "k8s/spec.yaml"]


def test_the_server_has_a_fixed_internal_address_and_no_other():
    address = only("compute_address", nfs={})
    assert (address["address"], address["address_type"]) == ("10.0.15.253", "INTERNAL")
    (interface,) = only("compute_instance", nfs={})["network_interface"]
    assert interface["network_ip"] == "${google_compute_address.nfs.address}"
    assert "access_config" not in interface


def test_the_volume_points_at_the_server():
    rendered = files(nfs={"address": "10.0.1.9", "path": "/srv/lab/", "size_gb": 500})
    volume, claim = yaml.safe_load_all(rendered["k8s/nfs.yaml"])
    assert volume["spec"]["nfs"] == {"server": "10.0.1.9", "path": "/srv/lab"}
    assert volume["metadata"]["name"] == claim["metadata"]["name"] == "nfs"
    assert "\\nDIR=/srv/lab\\nCLIENTS=10.0.0.0/20\\n" in rendered["lab.tf.json"]


def test_clusters_on_one_subnet_choose_different_addresses():
    chosen = (only("compute_address", name=name, network=EXISTING, nfs={}) for name in "abc")
    assert len({address["address"] for address in chosen}) == 3


def test_the_data_has_a_guarded_disk_of_its_own():
    disk = resources("compute_disk", nfs={"size_gb": 500})["nfs_data"]
    assert (disk["size"], disk["type"]) == (500, "pd-balanced")
    assert (disk["lifecycle"]["prevent_destroy"], disk["deletion_policy"]) == (True, "PREVENT")
    assert only("compute_instance", nfs={})["attached_disk"] == [
        {"source": "${google_compute_disk.nfs_data.self_link}", "device_name": "nfs-data"}
    ]


def test_a_rename_keeps_the_disks_address_so_that_the_guard_applies():
    assert list(resources("compute_disk", name="other", nfs={"name": "x"})) == ["nfs_data"]


def test_the_firewall_is_open_only_to_the_cluster():
    rule = resources("compute_firewall", nfs={})["nfs_nodes"]
    assert rule["source_ranges"] == ["10.0.0.0/20"]
    assert rule["allow"] == [{"protocol": "tcp", "ports": ["2049"]}]
    assert rule["target_tags"] == only("compute_instance", nfs={})["tags"]


def test_on_a_shared_subnet_the_firewall_shuts_out_the_neighbours():
    rules = resources("compute_firewall", network=EXISTING, nfs={})
    assert rules["nfs_nodes"]["source_tags"] == only("container_node_pool")["node_config"]["tags"]
    assert "source_ranges" not in rules["nfs_nodes"]
    assert rules["nfs_others"]["deny"] == [{"protocol": "all"}]
    assert rules["nfs_nodes"]["priority"] < rules["nfs_others"]["priority"] < 1000


def test_ssh_is_open_only_to_googles_proxy():
    rule = resources("compute_firewall", nfs={"ssh": True})["nfs_ssh"]
    assert rule["source_ranges"] == ["35.235.240.0/20"]


@pytest.mark.parametrize(("nfs", "days"), [({}, [14]), ({"snapshot_days": 0}, [])])
def test_daily_snapshots(nfs, days):
    policies = resources("compute_resource_policy", nfs=nfs).values()
    kept = [
        p["snapshot_schedule_policy"]["retention_policy"]["max_retention_days"] for p in policies
    ]
    assert kept == days
    assert len(resources("compute_disk_resource_policy_attachment", nfs=nfs)) == len(days)


def test_the_defaults_with_one_gpu_node_fit_a_new_projects_ssd_quota():
    keys = {"pools": [{"name": "l4", "gpu": {"type": "l4"}}], "nfs": {}}
    nodes = [pool["node_config"] for pool in resources("container_node_pool", **keys).values()]
    disks = [(node["disk_type"], node["disk_size_gb"]) for node in nodes]
    boot = only("compute_instance", **keys)["boot_disk"]["initialize_params"]
    disks += [(disk["type"], disk["size"]) for disk in (boot, only("compute_disk", **keys))]
    assert sum(size for kind, size in disks if kind != "pd-standard") == 250
