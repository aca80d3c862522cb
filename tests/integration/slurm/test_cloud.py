"""Real Terraform builds the cluster in the fake Google, whose VMs boot and run real Slurm."""

import base64
import re
from contextlib import closing
from pathlib import Path

import pytest

from support import lab, slurm
from support.google import hurry
from support.hosts.compute import Compute
from support.hosts.slurm import Queue, becomes
from support.lab import words
from support.specs import TODAY

ADA = "ada_example_org"
NODE = "lab-node-l4-0"
GPU = "--gres=gpu:1"
HEADERS = {"Metadata-Flavor": "Google"}
KEYS = {
    "nodes": [{**slurm.L4, "max_nodes": 1, "provisioning": "spot"}],
    "members": [{"name": "ada", "email": "ada@example.org"}],
}
TWICE = 'echo "on $CUDA_VISIBLE_DEVICES"; [ -e go ] || sleep 600'


@pytest.fixture
def compute(folder, google, lan, set_today):
    set_today(TODAY)
    hurry(folder)
    slurm.write(**KEYS)
    timers = {"SuspendTime": 5, "SuspendTimeout": 3, "ResumeTimeout": 90}
    with closing(Compute(google, lan, [ADA], **timers)) as booting:
        yield booting


def apply(cli, compute):
    applied = cli("apply", "--yes")
    assert applied.status == 0, applied.said
    return booted_controller(cli, compute)


def booted_controller(cli, compute):
    becomes(lambda: bool(compute.host("lab-controller")), True)
    head = compute.host("lab-controller")
    tick(head)
    assert cli("status", "--format", "json").json["controller"]["state"] == "ready"
    head.run("install", "-d", "-o", ADA, f"/home/{ADA}")  # as a first login does
    return head


def tick(head):
    """Do what the controller's timer does each minute."""
    head.run("systemctl", "start", "startup-script")


def booted_login(compute, google):
    becomes(lambda: bool(compute.host("lab-login")), True)
    login = compute.host("lab-login")
    tick(login)
    assert "serviceAccounts" not in lab.thing(google, "instances", "lab-login")
    return login


def nodes(google):
    return [name for name in google.names("instances") if "-node-" in name]


def assert_secrets_stay_on_the_hosts(head, google):
    key = head.attempt("cat", "/etc/munge/munge.key").stdout
    password = re.search("StoragePass=(.+)", head.read("/etc/slurm/slurmdbd.conf"))[1].encode()
    elsewhere = [
        path.read_bytes()
        for path in (*Path().glob("*.*"), *Path().glob("slurm/*.*"))
        if path.is_file()
    ]
    elsewhere += [repr((google.things, google.guest_attributes)).encode()]
    elsewhere += [head.attempt("sh", "-c", "journalctl; cat /var/log/slurm/*").stdout]
    for secret in (password, key, key.hex().encode(), base64.b64encode(key)):
        assert len(secret) > 32
        assert not any(secret in text for text in elsewhere)
    for path in ("/etc/munge/munge.key", "/etc/slurm/slurmdbd.conf", "/fs/.clustergen/munge.key"):
        assert "Permission denied" in head.attempt("cat", path, user=ADA).said


def test_nodes_come_and_go_and_the_records_outlive_a_destroy(compute, google, cli):
    head = apply(cli, compute)
    login = booted_login(compute, google)
    queue = Queue(login)
    assert (queue.node(NODE), nodes(google)) == ("idle~", [])

    google.fail_operation("POST", f"instances/{NODE}", "The zone does not have enough resources")
    job = queue.submit(ADA, GPU, script=TWICE)
    becomes(lambda: queue.history(job)[:1], ["NODE_FAIL"])
    assert "ZONE_RESOURCE_POOL_EXHAUSTED" in head.read("/var/log/slurm/power.log")
    becomes(lambda: tick(head) or queue.output(ADA, job), "on 0\n")
    assert nodes(google) == [NODE]
    assert [node["name"] for node in cli("status", "--format", "json").json["nodes"]] == [NODE]

    assert_secrets_stay_on_the_hosts(head, google)
    for vm, files in (
        (head, "none"),
        (compute.host(NODE), "none"),
        (login, ".ssh/authorized_keys"),
    ):
        assert f"authorizedkeysfile {files}" in vm.run("sh", "-c", "mkdir -p /run/sshd; sshd -T")
    assert "Permission denied" in login.attempt("cat", "/etc/munge/munge.key", user=ADA).said
    assert login.run("srun", f"--jobid={job}", "--overlap", "hostname", user=ADA) == f"{NODE}\n"
    for host in (login, compute.host(NODE)):
        assert "RemoveIPC=no" in host.run("loginctl", "show-session", "--all")
    assert "TasksMax=4096" in login.run("systemctl", "show", "user-2000.slice")

    # While Google cannot reach the node's zone, the node is not taken to be gone.
    google.unreachable.add("us-central1-a")
    tick(head)
    assert (queue.state(job), queue.history(job)) == ("RUNNING", ["NODE_FAIL", "RUNNING"])
    google.unreachable.clear()

    # Google takes the spot VM away.
    first = lab.thing(google, "instances", NODE)["id"]
    google.preempt(NODE)
    becomes(lambda: tick(head) or queue.output(ADA, job).count("on 0"), 2)
    assert lab.thing(google, "instances", NODE)["id"] != first

    tick(head)
    google.unreachable.add("us-central1-b")
    unsure = cli("destroy", "--yes")
    assert (unsure.status, nodes(google)) == (1, []), unsure.said
    assert f"Also deleted: 1 node ({NODE})" in words(unsure.said)
    assert f"{ADA} has 1 running and 0 waiting" in words(unsure.said)
    assert "nodes there may still be running" in words(unsure.said)
    google.unreachable = {"asia-east1-a"}  # no node can be there, so it holds nothing up
    assert "cannot reach asia-east1-a" in words(cli("destroy", "--yes").err)
    assert google.names("instances") == []
    google.unreachable.clear()

    destroyed = cli("destroy", "--yes")
    assert destroyed.status == 0, destroyed.said
    assert (google.names("instances"), google.names("disks")) == ([], ["lab-fs-data"])
    becomes(lambda: compute.running, {})

    (compute.network.file_server / "home" / ADA / "go").touch()
    head = apply(cli, compute)
    queue = Queue(head)
    becomes(lambda: tick(head) or queue.state(job), "COMPLETED")
    assert "while there was no controller" in head.read("/var/log/slurm/power.log")
    assert queue.history(job, "State,User")[0] == f"NODE_FAIL|{ADA}"
    becomes(lambda: (queue.node(NODE), nodes(google)), ("idle~", []))


def gets_a_token(host, user):
    server = re.search(r"GCE_METADATA_HOST=(\S+)", host.read("/usr/local/sbin/clustergen-resume"))[
        1
    ]
    url = f"http://{server}/computeMetadata/v1/instance/service-accounts/default/token"
    ask = f"import urllib.request as r; r.urlopen(r.Request({url!r}, None, {HEADERS}))"
    return host.attempt("setpriv", f"--reuid={user}", "python3", "-c", ask).returncode == 0


def may_act_as_an_account(google):
    of_accounts = (google.policies[key] for key in google.policies if "serviceAccounts" in key)
    return "user:ada@example.org" in repr(list(of_accounts))


def test_an_upgrade_from_the_last_release_keeps_the_queue(compute, released, google, cli):
    google.establish()
    released("apply", "--yes")
    head = booted_controller(cli, compute)
    queue = Queue(head)
    running, waiting = (queue.submit(ADA, GPU, script=TWICE) for _ in range(2))
    becomes(lambda: queue.output(ADA, running), "on 0\n")
    before = lab.identities(google)
    head.run("systemd-run", f"--uid={ADA}", "sleep", "600")  # as a session in tmux would stay
    assert gets_a_token(head, ADA)
    assert may_act_as_an_account(google)

    assert apply(cli, compute) is head

    assert lab.identities(google).items() >= before.items()
    assert (gets_a_token(head, ADA), gets_a_token(head, "slurm")) == (False, True)
    assert not may_act_as_an_account(google)
    queue = Queue(booted_login(compute, google))
    assert (queue.state(running), queue.history(running)) == ("RUNNING", ["RUNNING"])
    queue.cancel(running)
    becomes(lambda: tick(head) or queue.output(ADA, waiting), "on 0\n")


@pytest.mark.long
def test_an_apply_reaches_slurm_and_spares_the_job_on_a_changed_node(compute, google, cli):
    head = apply(cli, compute)
    queue = Queue(head)
    running, waiting = (queue.submit(ADA, GPU, script=TWICE) for _ in range(2))
    becomes(lambda: queue.output(ADA, running), "on 0\n")

    smaller = KEYS["nodes"][0] | {"machine_type": "g2-standard-4"}
    slurm.write(**KEYS | {"nodes": [smaller], "qos": [{"name": "normal"}, {"name": "high"}]})
    assert cli("apply", "--yes").status == 0
    # By its own timer.
    becomes(lambda: cli("status", "--format", "json").json["controller"]["state"], "ready")
    assert (queue.state(running), queue.node(NODE)) == ("RUNNING", "drng")
    assert queue.state(queue.submit(ADA, "--qos=high", "--hold")) == "PENDING JobHeldUser"

    head.shut_down()
    tick(head.boot())
    assert (queue.state(running), queue.history(running)) == ("RUNNING", ["RUNNING"])

    queue.cancel(running)
    becomes(lambda: tick(head) or queue.output(ADA, waiting), "on 0\n")
    assert lab.thing(google, "instances", NODE)["machineType"].endswith("g2-standard-4")

    # With no controller, the node stays on for its job, and then for an hour.
    node = compute.host(NODE)
    head.run("systemctl", "stop", "clustergen-slurm.timer", "clustergen-slurm", "slurmctld")
    an_hour_on = ("sh", "-c", "touch -d '-61 min' /run/clustergen-needed; clustergen-watch")
    node.run(*an_hour_on)
    node.run("pkill", "--euid", ADA)
    node.run("clustergen-watch")
    assert node.run("systemctl", "is-active", "clustergen-watch.timer") == "active\n"
    node.attempt(*an_hour_on)
    becomes(lambda: node.is_on, False)


@pytest.mark.long
def test_a_node_that_cannot_join_is_deleted_and_at_last_left_off(compute, google, cli):
    compute.image, compute.timers["ResumeTimeout"] = "bare", 20
    slurm.write(**KEYS, nfs={"type": "filestore", "size_gb": 1024})
    head = apply(cli, compute)
    assert head.run("systemctl", "is-active", "clustergen-backups.timer") == "active\n"
    compute.image = "installed"
    (compute.network.file_server / ".down").touch()
    queue = Queue(head)
    job = queue.submit(ADA, GPU)
    left_off = lambda: tick(head) or "left off after 3 boots" in head.run("sinfo", "-R", "-o%E")  # noqa: E731
    becomes(left_off, True, seconds=400)
    becomes(lambda: nodes(google), [])
    log = head.read("/var/log/slurm/power.log")
    assert (log.count("made in"), log.count("Connection timed out")) == (3, 3)
    assert queue.state(job).startswith("PENDING")


@pytest.mark.long
def test_a_node_whose_vm_is_out_of_reach_gets_no_second_one(compute, google, cli):
    zones = ["us-central1-a", "us-central1-b"]
    slurm.write(**KEYS | {"nodes": [KEYS["nodes"][0] | {"zones": zones}]})
    head = apply(cli, compute)
    queue = Queue(head)
    job = queue.submit(ADA, GPU, script=TWICE)
    becomes(lambda: queue.output(ADA, job), "on 0\n")
    tick(head)
    first = lab.thing(google, "instances", NODE)["id"]

    google.unreachable.add(zones[0])
    head.run("clustergen-resume", NODE)
    assert f"its last VM may still be in {zones[0]}" in head.read("/var/log/slurm/power.log")
    becomes(lambda: tick(head) or queue.node(NODE), "down~")
    tick(head)
    assert (queue.node(NODE), nodes(google)) == ("down~", [NODE])
    assert "not deleted until Google can reach" in head.run("sinfo", "-R", "-o%E")

    google.unreachable.clear()
    becomes(lambda: tick(head) or queue.output(ADA, job).count("on 0"), 2)
    assert lab.thing(google, "instances", NODE)["id"] != first


@pytest.mark.long
def test_a_job_spans_a_node_that_came_back_with_another_address(compute, google, cli, lan):
    compute.timers["SuspendTime"] = 600
    slurm.write(**KEYS | {"nodes": [slurm.L4]})
    head = apply(cli, compute)
    login, both = booted_login(compute, google), [NODE, "lab-node-l4-1"]
    queue = Queue(login)
    for recycled in (*both, None):
        job = queue.submit(ADA, GPU, "--nodes=2", script="srun hostname")
        queue.awaits(job, "COMPLETED")
        assert sorted(queue.output(ADA, job).split()) == both
        assert sorted(login.run("srun", GPU, "--nodes=2", "hostname", user=ADA).split()) == both
        if recycled:
            head.run("scontrol", "update", f"NodeName={recycled}", "State=POWER_DOWN_FORCE")
            becomes(lambda name=recycled: (queue.node(name), compute.host(name)), ("idle~", None))
            lan._addresses[f"was-{recycled}"] = lan._addresses.pop(recycled)
