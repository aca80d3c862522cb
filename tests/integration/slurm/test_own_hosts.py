"""These tests run the set-up scripts and real Slurm on the user's own hosts."""

import base64
import json
import re
from pathlib import Path

import pytest

from support import slurm
from support.hosts import Host
from support.hosts.slurm import Queue, add_users, becomes, place

P100 = "Tesla P100-PCIE-16GB"
GPU = "--gres=gpu:1"
INSTITUTE = slurm.example("institute")
SPEC = slurm.OWN | {
    "controller": {"host": "head"},
    "nodes": [slurm.LATTE, {"name": "cpu", "hosts": ["mocha"], "cpus": 4, "memory_gb": 16}],
    "partitions": [
        {"name": "gpu", "nodes": ["latte"], "default": True, "max_hours": 120},
        {"name": "cpu", "nodes": ["cpu"]},
        {"name": "interactive", "nodes": ["latte", "cpu"], "max_hours": 3},
    ],
    "qos": [qos | {"grace_seconds": 0} for qos in INSTITUTE["qos"]],
    "members": [
        {"name": "ada"},
        {"name": "student", "gpus": 1, "qos": ["normal", "nopreemption"]},
    ],
}
L40S_HOST = slurm.LATTE | {"cpus": 6, "memory_gb": 15.5, "gpu": {"type": "l40s", "count": 2}}
UBUNTU = 'ID=ubuntu\nVERSION_ID="24.04"\n'
LIST_FILES = ("find", "/etc", "/var/lib", "/var/backups", "-type", "f", "-printf", "%p %T@\\n")
USERS = ("ada", "student", "guest", "Mixed.Case")
# It ends once it has been started again.
TWICE = 'echo "start $SLURM_RESTART_COUNT"; [ "$SLURM_RESTART_COUNT" ] || sleep 600'


def copy_files(hosts, base=SPEC, /, **keys):
    for host in hosts:
        place(host, slurm.files(base, **keys))


def join(node, head):
    key = head.attempt("cat", "/etc/munge/munge.key").stdout
    return node.run("sh", "slurm/setup-node.sh", "--munge-key", "-", given=key)


def set_up(head):
    return head.run("sh", "slurm/setup-controller.sh")


@pytest.fixture
def cluster(lan, laptop, folder):
    hosts = [
        Host(lan, "head"),
        Host(lan, "latte", cpus=8, memory_gb=32, gpus=[P100] * 2),
        Host(lan, "mocha"),
    ]
    for host in hosts:
        for other in hosts:
            host.know(other.name)
        host.boot()
        host.run("mount", "--bind", "/srv/file-server", "/home")
        add_users(host, USERS)
    for host in hosts:
        laptop.reach(host)
    slurm.write(SPEC)
    status, out, err = laptop.clustergen("apply", "--yes")
    assert status == 0, out + err
    assert_the_key_was_only_piped(hosts, out + err + laptop.calls.read_text())
    copy_files(hosts)
    return hosts


def assert_the_key_was_only_piped(hosts, said):
    (key,) = {host.attempt("cat", "/etc/munge/munge.key").stdout for host in hosts}
    seen = [said.encode(), *(path.read_bytes() for path in Path().rglob("*") if path.is_file())]
    seen += [host.attempt("journalctl").stdout for host in hosts]
    for spelt in (key, key.hex().encode(), base64.b64encode(key)[:64]):
        assert not any(spelt in text for text in seen)


def check_that_a_second_apply_changes_nothing(laptop):
    status, out, _ = laptop.clustergen("apply", "--yes", "--format", "json", "--ssh-user", "root")
    assert (status, [host["state"] for host in json.loads(out)["hosts"]]) == (0, ["unchanged"] * 3)


def check_gpus_caps_preemption_and_accounting(head):
    queue = Queue(head)
    seen = head.run("srun", GPU, "sh", "-c", "hostname; echo $CUDA_VISIBLE_DEVICES", user="ada")
    assert seen.split() == ["latte", "0"]

    # A GPU is free, and the cap keeps the student from it.
    first, second = (queue.submit("student", GPU, "--qos=nopreemption") for _ in range(2))
    queue.awaits(first, "RUNNING")
    queue.awaits(second, "PENDING AssocGrpGRES")
    queue.cancel(second)

    normal = queue.submit("ada", GPU, script=TWICE)
    becomes(lambda: queue.output("ada", normal), "start \n")
    high = queue.submit("ada", GPU, "--qos=high", script="true")
    queue.awaits(high, "COMPLETED")
    queue.awaits(normal, "COMPLETED")
    assert queue.output("ada", normal).startswith("start \n")
    assert queue.output("ada", normal).endswith("start 1\n")

    needs_both = queue.submit("ada", "--gres=gpu:2", "--qos=high")
    queue.awaits(needs_both, "PENDING Resources")
    assert queue.state(first) == "RUNNING"
    queue.cancel(needs_both, first)

    assert "time limit is invalid" in queue.refusal("ada", "-p", "interactive", "--time=4:00:00")
    short = queue.submit("ada", "-p", "interactive", "--time=3:00:00", script="hostname")
    becomes(lambda: queue.output("ada", short), "mocha\n")  # it needs no GPU, so it takes none
    assert "Invalid qos" in queue.refusal("student", "--qos=high")
    assert "Invalid account" in queue.refusal("guest")

    becomes(lambda: queue.history(short, "Partition,Timelimit"), ["interactive|03:00:00"])
    assert queue.history(normal, "State,QOS") == ["PREEMPTED|normal", "COMPLETED|normal"]
    assert queue.history(first, "User,Account,QOS") == ["student|student|nopreemption"]
    assert "gres/gpu=1" in queue.history(high, "AllocTRES")[0]


def check_that_edits_keep_the_queue(head, latte, mocha):
    queue = Queue(head)
    assert join(latte, head) == "nothing had to change\n"
    assert head.run("sh", "slurm/load-accounts.sh") == "nothing had to change\n"

    running = queue.submit("student", GPU, "--qos=nopreemption")
    capped = queue.submit("student", GPU, "--qos=nopreemption")
    in_cpu = queue.submit("ada", "-p", "cpu", "-c4")
    behind_it = queue.submit("ada", "-p", "cpu", "-c4", script="true")
    queue.awaits(in_cpu, "RUNNING")
    queue.awaits(capped, "PENDING AssocGrpGRES")

    # The partition, the QoS and the member that those jobs use all go. `set` is sacctmgr's word.
    smaller = {"name": "cpu", "hosts": ["mocha"], "cpus": 2, "memory_gb": 16}
    edited = {
        "nodes": [slurm.LATTE | {"name": "renamed"}, smaller],
        "partitions": [{"name": "all", "nodes": ["renamed", "cpu"], "default": True}],
        "qos": [{"name": "normal", "priority": 50, "preempts": ["high"]}, {"name": "high"}],
        "members": [{"name": "student", "gpus": 2}, {"name": "set", "login": "Mixed.Case"}],
    }
    copy_files([head, latte, mocha], **edited)
    said = set_up(head)
    assert "jobs still use cpu, gpu, mocha as before" in said
    backup = re.search(r"wrote /etc/slurm/slurm.conf \(the old one is in (\S+)\)", said)[1]
    assert "PartitionName=interactive" in head.read(backup)
    queue.awaits(capped, "RUNNING")
    assert [queue.state(job).split()[0] for job in (running, in_cpu, behind_it)] == [
        *("RUNNING", "RUNNING", "PENDING")
    ]
    assert "not available" in queue.refusal("student", "-p", "gpu")
    assert "limit" in queue.refusal("ada").lower()
    newcomers = queue.submit("Mixed.Case", GPU, script="true")

    queue.cancel(running, capped, in_cpu, behind_it)
    queue.awaits(newcomers, "COMPLETED")
    assert "jobs still use" not in set_up(head)
    mocha.run("sh", "slurm/setup-node.sh")
    listed = lambda: head.run("sinfo", "-hN", "--format=%R %N %c %t").splitlines()  # noqa: E731
    becomes(listed, ["all latte 8 idle", "all mocha 2 idle"])
    assert "Invalid account" in queue.refusal("ada")
    qos = head.run("sacctmgr", "-nP", "list", "qos", "format=Name,Priority,Preempt,MaxTRESPU")
    assert qos.split() == ["normal|50|high|", "high|0||"]
    assert queue.history(in_cpu, "User,Partition") == ["ada|cpu"]
    assert set_up(head) == "nothing had to change\n"


def check_that_a_refused_configuration_is_rolled_back(head):
    queue, before = Queue(head), head.read("/etc/slurm/slurm.conf")
    job = queue.submit("student")
    queue.awaits(job, "RUNNING")
    head.write("root/slurm/slurm.conf", f"{before}NoSuchKey=1\n")
    refused = head.attempt("sh", "slurm/setup-controller.sh")
    assert (refused.returncode, "going back" in refused.said) == (1, True)
    assert (head.read("/etc/slurm/slurm.conf"), queue.state(job)) == (before, "RUNNING")


def check_that_changes_by_hand_are_reported(head, latte):
    head.run("sacctmgr", "-i", "add", "account", "old")
    head.run("sacctmgr", "-i", "add", "user", "guest", "account=old")
    assert "the account old, which is not the spec's, guest" in head.run(
        "sh", "slurm/load-accounts.sh"
    )
    head.run("systemctl", "disable", "mariadb")
    assert set_up(head).startswith("enabling mariadb\n")
    copy_files([latte], controller={"host": "latte"})
    moved = latte.attempt("sh", "slurm/setup-controller.sh")
    assert (moved.returncode, "a node of head, which holds the queue" in moved.said) == (1, True)


def test_three_hosts_schedule_jobs_and_survive_edits(cluster, laptop):
    """The steps share one test, because a cluster is slow to set up and each step changes it."""
    check_gpus_caps_preemption_and_accounting(cluster[0])
    check_that_a_second_apply_changes_nothing(laptop)
    check_that_edits_keep_the_queue(*cluster)
    check_that_changes_by_hand_are_reported(*cluster[:2])
    check_that_a_refused_configuration_is_rolled_back(cluster[0])


@pytest.fixture
def latte(lan):
    return Host(lan, "latte", cpus=6, memory_gb=16, gpus=["NVIDIA L40S"] * 2).boot()


def refusal(host, script, *flags, **options):
    done = host.attempt("sh", f"/root/slurm/{script}.sh", *flags, **options)
    assert (done.returncode, "Traceback" in done.said) == (1, False)
    return done.said


def test_a_host_that_differs_from_the_spec_is_refused_untouched(latte):
    copy_files([latte], slurm.OWN)
    before = latte.run(*LIST_FILES)
    said = refusal(latte, "setup-controller")
    assert "has 6 CPUs, not 8\n  hint: use `cpus: 6`" in said
    assert "use `memory_gb: 15.5`" in said
    assert "2 GPUs (NVIDIA L40S), not 2 of type p100" in said
    assert "run `clustergen apply`" in refusal(latte, "load-accounts")
    assert "this host is the controller" in refusal(latte, "setup-node")
    assert latte.run(*LIST_FILES) == before


def test_a_matching_host_passes_the_check_unless_its_slurm_needs_the_threads(latte):
    copy_files([latte], slurm.OWN, nodes=[L40S_HOST])
    assert "as the spec says" in latte.run("sh", "slurm/setup-controller.sh", "--check")
    latte.write("usr/lib/os-release", UBUNTU)
    assert "use `threads_per_core: 2`" in refusal(latte, "setup-controller")


def test_a_node_with_no_controller_or_munge_key_is_refused_untouched(latte):
    latte.write("usr/lib/os-release", UBUNTU)
    group = L40S_HOST | {"threads_per_core": 2}
    copy_files([latte], slurm.OWN, nodes=[group], controller={"host": "head"})
    assert "head has no address here" in refusal(latte, "setup-node")
    latte.know("head")
    before = latte.run(*LIST_FILES)
    assert "as the spec says" in latte.run("sh", "slurm/setup-node.sh", "--check")
    assert "needs the controller's munge key" in refusal(latte, "setup-node")
    assert "that is no munge key" in refusal(latte, "setup-node", "--munge-key", "-", given=b"")
    assert latte.run(*LIST_FILES) == before


@pytest.mark.long
def test_the_societys_server_from_its_packages_through_a_reboot(lan):
    latte = Host(lan, "latte", cpus=32, memory_gb=256, gpus=[P100] * 8, image="bare").boot()
    add_users(latte, USERS)
    copy_files([latte], slurm.example("society"))
    assert "installing mariadb-server" in set_up(latte)
    queue = Queue(latte)
    first, second = (queue.submit("guest", "--gres=gpu:4", script=TWICE) for _ in range(2))
    queue.awaits(first, "RUNNING")
    queue.awaits(second, "PENDING QOSMaxGRESPerUser")
    assert "QOS" in queue.refusal("ada", "--gres=gpu:5")

    latte.run("systemctl", "restart", "slurmctld")  # which saves the queue
    latte.cut_the_power()
    latte.boot()
    becomes(lambda: latte.attempt("scontrol", "ping").returncode, 0)
    queue.awaits(second, "RUNNING")  # once the first, which the boot has ended, has let go
    queue.cancel(second)
    becomes(lambda: queue.output("guest", first).endswith("start 1\n"), True)
    assert set_up(latte) == "nothing had to change\n"
