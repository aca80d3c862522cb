"""A member runs the daily commands on a cluster that Terraform has built in the fake Google."""

from contextlib import closing

import pytest

from support import slurm
from support.google import hurry
from support.hosts.compute import Compute
from support.hosts.slurm import Queue, becomes
from support.lab import words
from support.specs import TODAY
from support.ssh_login import Laptop, start_sshd

ADA = "ada_example_org"
NODE = "lab-node-l4-0"
SOLD_OUT = "The zone does not have enough resources"


@pytest.fixture
def compute(folder, google, lan, set_today):
    set_today(TODAY)
    hurry(folder)
    members = [{"name": "ada", "email": "ada@example.org"}]
    slurm.write(nodes=[slurm.L4 | {"max_nodes": 1}], members=members)
    timers = {"SuspendTime": 5, "SuspendTimeout": 3, "ResumeTimeout": 90}
    with closing(Compute(google, lan, [ADA], **timers)) as booting:
        yield booting


@pytest.mark.long
def test_a_stockout_is_explained_and_verify_boots_a_node(
    compute, google, cli, tmp_path, monkeypatch
):
    def tick():
        """Do what the timers do each minute."""
        for name in ("lab-controller", "lab-login"):
            if host := compute.host(name):
                host.attempt("systemctl", "start", "startup-script")

    def states():
        status = tick() or cli("status", "--format", "json").json
        return status["controller"]["state"], status["login_vm"]["state"]

    def cause(job):
        return [each["cause"] for each in cli("why", job, "--format", "json").json["pods"]]

    assert cli("apply", "--yes").status == 0
    becomes(states, ("ready", "ready"), 240)
    tick()
    login, laptop = compute.host("lab-login"), Laptop(tmp_path, monkeypatch)
    login.run("install", "-d", "-o", ADA, f"/home/{ADA}")  # A first login does this.
    start_sshd(login)
    laptop.sign_in(login, ADA)
    queue = Queue(login)

    google.fail_operation("POST", f"instances/{NODE}", SOLD_OUT)
    (check,) = cli("verify", "--yes", "--format", "json").json["checks"]
    assert (check["status"], SOLD_OUT in check["message"]) == ("failed", True), check

    job = queue.submit(ADA, "--gres=gpu:1")
    becomes(lambda: cause(job), ["stockout"])
    assert SOLD_OUT in words(cli("why").out)
    stalled = google.stall("POST", f"instances/{NODE}")
    becomes(lambda: tick() or queue.state(job), "CONFIGURING")
    assert cause(job) == ["scaling-up"]
    behind = queue.submit(ADA, "--gres=gpu:1")
    becomes(lambda: cause(behind), ["pool-at-max"], 30)  # A node that boots is not down.
    queue.cancel(behind)
    stalled.release()
    queue.awaits(job, "RUNNING")
    queue.cancel(job)

    passed = cli("verify", "--yes")
    assert (passed.status, "This costs about $" in passed.out) == (0, True), passed.said
    (row,) = cli("usage", "--by", "pool", "--format", "json").json["rows"]
    assert (row["name"], row["cost"] > 0) == ("l4", True)
