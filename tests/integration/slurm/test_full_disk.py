"""A member fills a real ext4, and real Slurm still takes jobs and records them."""

from contextlib import closing

import pytest

from support import slurm
from support.disks import GIB
from support.google import hurry
from support.hosts import Host
from support.hosts.compute import Compute
from support.hosts.disks import fill, give_loop_devices, on_ext4
from support.hosts.slurm import Queue, add_users, becomes, for_the_rig
from support.specs import TODAY

pytestmark = pytest.mark.loop

ADA = "ada_example_org"
SERVER = {"name": "latte", "hosts": ["latte"], "cpus": 4, "memory_gb": 16}
PLACES = ("/var/lib/slurm/slurmctld", "/var/lib/mysql")


def sources(host):
    return [host.attempt("findmnt", "-no", "SOURCE", place).said for place in PLACES]


def assert_takes_and_records_a_job(head, user):
    queue = Queue(head)
    job = queue.submit(user, "--hold")
    head.run("systemctl", "restart", "mariadb", "slurmdbd", "slurmctld")
    becomes(lambda: head.attempt("squeue", "-hj", job, "-o%T").said, "PENDING\n")
    queue.cancel(job)
    becomes(lambda: head.attempt("sacct", "-naXPj", job, "-oState").said, "CANCELLED by 0\n")


@pytest.fixture
def latte(lan, tmp_path):
    with on_ext4(lan, lan.folder, tmp_path / "root.img", 2 * GIB):
        host = Host(lan, "latte").boot()
        add_users(host, ["ada"])
        for name, text in slurm.files(slurm.OWN, nodes=[SERVER]).items():
            host.write(f"root/{name}", for_the_rig(name, text))
        yield host


def set_up(host):
    return host.run("sh", "slurm/setup-controller.sh")


def test_a_running_server_gets_room_of_its_own_which_outlasts_a_full_disk(latte):
    assert "no loop devices" in set_up(latte)
    queue = Queue(latte)
    running = queue.submit("ada")
    queue.awaits(running, "RUNNING")

    # The database server was there before clustergen.
    give_loop_devices(latte)
    set_up(latte)
    assert ["/dev/loop" in source for source in sources(latte)] == [True, False]

    latte.write("etc/mysql/conf.d/clustergen.cnf", "# As if clustergen had installed it.\n")
    set_up(latte)
    assert set_up(latte) == "nothing had to change\n"
    assert (queue.state(running), queue.history(running)) == ("RUNNING", ["RUNNING"])
    queue.cancel(running)

    fill(latte, "ada", "/home/ada")
    assert_takes_and_records_a_job(latte, "ada")


@pytest.mark.long
def test_a_reboot_mounts_the_state_and_nothing_starts_without_it(latte):
    give_loop_devices(latte)
    latte.write("etc/mysql/conf.d/clustergen.cnf", "")
    set_up(latte)
    job = Queue(latte).submit("ada", "--hold")
    latte.shut_down()
    latte.boot()
    becomes(lambda: latte.attempt("sacct", "-naXj", job, "-oUser").said.strip(), "ada")
    becomes(lambda: latte.attempt("squeue", "-hj", job, "-o%T").said, "PENDING\n")

    latte.run("mv", "/var/lib/clustergen/state.img", "/root")
    latte.shut_down()
    latte.boot()
    refused = latte.attempt("sh", "slurm/setup-controller.sh")
    assert (refused.returncode, "state.img is missing" in refused.said) == (1, True)
    assert latte.attempt("systemctl", "is-active", "mariadb", "slurmctld").returncode != 0


@pytest.mark.long
def test_on_google_an_upgrade_moves_the_state_and_a_new_controller_finds_it(
    folder, released, cli, google, lan, set_today, tmp_path
):
    def ready(name="lab-controller"):
        becomes(lambda: bool(compute.host(name)), True)
        done = compute.host(name).attempt("systemctl", "start", "startup-script")
        assert done.returncode == 0, done.said
        return compute.host(name)

    set_today(TODAY)
    hurry(folder)
    google.establish()
    slurm.write(members=[{"name": "ada", "email": "ada@example.org"}])
    with (
        on_ext4(lan, lan.file_server, tmp_path / "share.img", 2 * GIB),
        closing(Compute(google, lan, [ADA], SuspendTimeout=3, ResumeTimeout=90)) as compute,
    ):
        compute.prepare = give_loop_devices
        released("apply", "--yes")
        head = ready()
        head.run("install", "-d", "-o", ADA, f"/home/{ADA}")
        queue = Queue(head)
        running = queue.submit(ADA, "--gres=gpu:1", script="echo on; sleep 600")
        becomes(lambda: queue.output(ADA, running), "on\n")

        assert cli("apply", "--yes").status == 0
        ready()
        assert (queue.state(running), queue.history(running)) == ("RUNNING", ["RUNNING"])
        queue.cancel(running)
        waiting = queue.submit(ADA, "--hold")

        fill(head, ADA, "/scratch")
        assert_takes_and_records_a_job(head, ADA)

        assert cli("destroy", "--yes").status == 0
        becomes(lambda: compute.running, {})
        assert cli("apply", "--yes").status == 0
        queue = Queue(ready())
        assert queue.state(waiting) == "PENDING JobHeldUser"
        assert queue.history(running, "User") == [ADA]
