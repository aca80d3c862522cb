"""These tests run `diff`, `doctor` and `status` on a Slurm cluster, with no Terraform."""

import json
from pathlib import Path

import pytest

from support import slurm
from support.google.compute.resources import add
from support.lab import words
from support.slurm import LATTE, OWN, add_node
from support.specs import TODAY

ADA = {"name": "ada", "email": "ada@example.org"}


@pytest.fixture
def cloud_spec(folder, google, set_today):
    set_today(TODAY)
    google.establish()
    slurm.write()


def diff(cli, old, new, *flags):
    Path("old.yaml").write_text(old)
    Path("new.yaml").write_text(new)
    return cli("diff", "old.yaml", "new.yaml", *flags)


def changes(cli, old, new):
    return diff(cli, old, new, "--format", "json").json["changes"]


def test_renaming_a_member_keeps_the_queue_and_names_who_loses_access(cli):
    old, new = slurm.text(members=[ADA]), slurm.text(members=[{**ADA, "name": "a2"}])
    assert not any(change["loses_data"] or change["ends_jobs"] for change in changes(cli, old, new))
    said = words(diff(cli, old, new).out)
    assert "the queue" in said
    assert "ada can" in said


def test_a_move_to_another_zone_loses_the_data(cli):
    (change,) = changes(cli, slurm.text(), slurm.text(zone="us-central1-b"))
    assert (change["path"], change["action"], change["loses_data"]) == ("zone", "replace", True)


def test_diff_of_own_hosts_says_what_to_run(cli):
    (change,) = changes(cli, slurm.text(OWN), slurm.text(OWN, nodes=[LATTE | {"cpus": 4}]))
    assert change["path"] == "nodes[0].cpus"
    assert "clustergen apply" in json.dumps(change)


@pytest.mark.parametrize("keys", [{"name": "other"}, {"controller": {"host": "head"}}])
def test_diff_of_own_hosts_says_when_the_queue_is_lost(cli, keys):
    (change,) = changes(cli, slurm.text(OWN), slurm.text(OWN, **keys))
    assert (change["action"], change["loses_data"], change["ends_jobs"]) == ("replace", True, True)
    assert "queue is kept" not in json.dumps(change)


def test_diff_says_that_no_members_means_everyone(cli):
    said = words(diff(cli, slurm.text(members=[ADA]), slurm.text()).out)
    assert "can log in may run jobs" in said
    assert "${" not in said


def test_doctor_sums_the_quota_of_every_node_and_credits_those_that_are_on(cloud_spec, cli, google):
    def is_short():
        checks = cli("doctor", "--format", "json").json["checks"]
        return any(c["status"] != "ok" and "GPUS_ALL_REGIONS" in c["message"] for c in checks)

    google.global_quotas["GPUS_ALL_REGIONS"] = (2, 1)
    assert is_short()
    google.global_quotas["GPUS_ALL_REGIONS"] = (2, 0)
    add_node(google, "lab-node-l4-0")
    assert not is_short()


def test_status_names_nodes_that_have_outlived_their_controller(cloud_spec, cli, google):
    add_node(google, "lab-node-l4-0")
    add_node(google, "other-node-l4-0", cluster="other")
    status = cli("status", "--format", "json").json
    assert status["controller"]["state"] == "missing"
    assert [node["name"] for node in status["nodes"]] == ["lab-node-l4-0"]
    assert status["hourly"] == pytest.approx(status["nodes"][0]["hourly"])
    shown = words(cli("status").out)
    assert "`clustergen destroy`" in shown
    assert "l4 1 2 " in shown


def test_status_says_to_log_in_only_once_the_login_vm_is_ready(cloud_spec, cli, google):
    def add_vm(name):
        metadata = {"items": [{"key": "clustergen-revision", "value": "1"}]}
        key = f"compute/projects/my-project-123/zones/us-central1-a/instances/{name}"
        return google.things[add(google, key, {"status": "RUNNING", "metadata": metadata})]

    def publish(vm, error=""):
        report = json.dumps({"revision": "1", "error": error})
        google.guest_attributes[vm["id"], "clustergen/setup"] = report

    def login():
        status, shown = cli("status", "--format", "json").json, cli("status").out
        assert (status["controller"]["state"], status["login_vm"]["name"]) == ("ready", "lab-login")
        return status["login_vm"]["state"], status["login"] in shown

    publish(add_vm("lab-controller"))
    assert login() == ("missing", False)
    vm = add_vm("lab-login")
    assert login() == ("setting-up", False)
    publish(vm, "the share did not mount")
    assert login() == ("failed", False)
    assert "the share did not mount" in cli("status").out
    publish(vm)
    assert login() == ("ready", True)
    vm["status"] = "TERMINATED"
    assert login() == ("stopped", False)


@pytest.mark.parametrize(
    ("keys", "ends_jobs"),
    [
        ({"members": [{"name": "ada"}]}, False),
        ({"packages": ["jq"]}, True),
        ({"nodes": [LATTE | {"cpus": 4}]}, True),
    ],
)
def test_diff_of_containers_says_what_to_run_and_when_jobs_end(cli, keys, ends_jobs):
    old = OWN | {"runtime": "compose"}
    (change,) = changes(cli, slurm.text(old), slurm.text(old, **keys))
    assert (change["ends_jobs"], "docker compose up" in json.dumps(change)) == (ends_jobs, True)


def test_diff_says_that_containers_do_not_end_googles_bill(cli):
    assert "is billed" in words(diff(cli, slurm.text(), slurm.text(runtime="compose")).out)


def test_status_of_containers_points_to_compose(cli):
    slurm.write(OWN, runtime="compose")
    assert "docker compose ps" in cli("status").err


def test_containers_keep_their_made_up_hardware_whatever_slurm_conf_adds():
    files = slurm.files(runtime="compose", slurm_conf={"SlurmdParameters": "l3cache_as_socket"})
    assert "=config_overrides,l3cache_as_socket" in files["slurm/slurm.conf"]


def test_diff_of_one_partition_among_several(cli):
    old = slurm.text(slurm.example("institute"))
    (change,) = changes(cli, old, old.replace("max_hours: 3", "max_hours: 4"))
    assert change["path"].endswith("max_hours")


def test_diff_says_whom_a_new_group_admits(cli):
    members = [{"name": "ada"}, {"group": "staff"}, {"group": "ml2018"}]
    old, new = (slurm.text(OWN, members=members[:count]) for count in (2, 3))
    said = words(diff(cli, old, new).out)
    assert ("everyone in the Linux group ml2018" in said, "group staff" in said) == (True, False)


@pytest.mark.parametrize("keys", [{"packages": ["jq"]}, {"login": {"cpus": 4}}])
def test_diff_of_own_hosts_shows_packages_and_login_limits(cli, keys):
    (change,) = changes(cli, slurm.text(OWN), slurm.text(OWN, **keys))
    assert "clustergen apply" in json.dumps(change)
