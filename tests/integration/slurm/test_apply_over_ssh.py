"""`plan` and `apply` reach the user's own hosts through real ssh, sshd and sudo.

test_own_hosts.py sets a whole cluster up in this way.
"""

import json
import signal
import sysconfig
from pathlib import Path

import pytest

from support import slurm
from support.hosts import Host
from support.hosts.packages import offer, versions
from support.hosts.slurm import Queue, add_users, becomes, place
from support.lab import words
from support.specs import ROOT
from support.terminal import Terminal
from support.tools import run

PASSWORD = "it's $ecret"
LIST_FILES = ("find", "/etc", "/tmp", "/var/backups", "-type", "f", "-printf", "%p %T@\\n")


def write_spec(head, *others, **keys):
    nodes = [{"name": "cpu", "hosts": [head, *others], "cpus": 4, "memory_gb": 16}]
    slurm.write(slurm.OWN, nodes=nodes, controller={"host": head}, **keys)


def boot(lan, laptop, *names, is_trusted=True):
    hosts = [Host(lan, name) for name in names]
    for host in hosts:
        for name in names:
            host.know(name)
        laptop.reach(host.boot(), is_trusted)
    return hosts


def require_password(host, password=PASSWORD):
    host.write("etc/sudoers.d/admin", "admin ALL=(ALL) ALL\n", 0o440)
    host.run("chpasswd", "--crypt-method=SHA512", given=f"admin:{password}\n".encode())
    host.run("sed", "-i", "/^auth.*pam_unix/s/$/ nodelay/", "/etc/pam.d/common-auth")


def faults(result):
    return {
        host["name"]: " ".join(f"{each['message']} {each['hint']}" for each in host["faults"])
        for host in result.json["hosts"]
    }


def test_the_faults_of_all_hosts_are_reported_and_no_host_is_changed(lan, laptop, cli):
    _, small, locked = hosts = boot(lan, laptop, "head", "small", "locked")
    boot(lan, laptop, "stranger", is_trusted=False)
    small.write("usr/lib/python3/dist-packages/usercustomize.py", "import os\nos.cpu_count = int\n")
    small.write("usr/local/bin/date", "#!/bin/sh\n/bin/date -d '1 hour' \"$@\"\n", 0o755)
    require_password(locked)
    laptop.know("alias", as_host="head")
    write_spec("head", "small", "locked", "stranger", "alias", "nowhere")
    before = [host.run(*LIST_FILES) for host in hosts]

    refused = cli("apply", "--yes", "--format", "json")

    assert (refused.status, refused.json["ok"]) == (1, False)
    assert [host["state"] for host in refused.json["hosts"]] == ["ready", *["refused"] * 5]
    found = faults(refused)
    assert "use `cpus: 1`, then run `clustergen apply`" in found["small"]
    assert "its clock is 60 minutes from head's" in found["small"]
    assert "admin cannot use sudo there without a password" in found["locked"]
    assert "`ssh stranger` once" in found["stranger"]
    assert "a host that calls itself head" in found["alias"]
    assert "Could not resolve hostname nowhere" in found["nowhere"]

    write_spec("head", "locked", "nowhere")
    passed = cli("plan", "--ssh-user", "root", "--skip-host", "nowhere")
    assert (passed.status, "locked has no address here" in passed.out) == (0, False)
    assert "head: note: nowhere has no address here" in passed.out
    assert cli("plan", "--skip-host", "head").status == 2
    write_spec("head", "locked")
    assert "give --ssh-user or add your key" in cli("plan", "--ssh-user", "no-such").err
    unconfirmed = cli("apply", "--ssh-user", "root")
    assert (unconfirmed.status, "add --yes" in unconfirmed.err) == (1, True)
    assert cli("generate", "--check").status == 0
    assert [host.run(*LIST_FILES) for host in hosts] == before

    laptop.known_hosts.write_text(
        f"{lan.address_of('head')} {Path(f'{laptop.key}.pub').read_text()}"
    )
    assert "its host key has changed" in faults(cli("plan", "--format", "json"))["head"]


def test_a_terminal_is_asked_once_for_each_host_key_and_password(lan, laptop, folder):
    head, mocha = boot(lan, laptop, "head", "mocha")
    (latte,) = boot(lan, laptop, "latte", is_trusted=False)
    latte.know("head")
    for host in (head, mocha, latte):
        require_password(host, "another" if host is latte else PASSWORD)
    latte.write("etc/ssh/everyones_keys", "")
    mocha.write("var/admin/.bashrc", "echo Welcome; printf 'no line break'\n")
    write_spec("head", "mocha", "latte")

    terminal = Terminal("apply")
    for typed in ("wrong", PASSWORD):
        terminal.asks("Password of admin, for sudo on head")
        terminal.type(f"{typed}\r")
        terminal.shows("incorrect password")
    terminal.shows("Are you sure you want to continue connecting")
    terminal.type("yes\r")
    terminal.shows("'s password:")
    terminal.type("another\r")
    terminal.asks("for sudo on latte")
    terminal.type("another\r")
    terminal.answer("Set up Slurm on 3 hosts?", "n")

    assert terminal.finish() == 1
    assert terminal.text.count("ready") == 3
    assert "sudo on mocha" not in terminal.text
    seen = terminal.text + laptop.calls.read_text() + head.run("journalctl")
    assert not any(password in seen for password in ("$ecret", "another"))
    becomes(lambda: latte.attempt("pgrep", "--full", "sshd.*admin").returncode, 1, seconds=20)


def test_this_machine_needs_no_ssh(lan, folder):
    """clustergen runs on the host itself, where no sshd does."""
    for name, source in {"repository": ROOT, "libraries": sysconfig.get_path("purelib")}.items():
        run("mount", "--bind", "--read-only", "--mkdir", source, lan.file_server / name)
    host = Host(lan, "head").boot()
    host.run("useradd", "--create-home", "admin")
    host.write("etc/sudoers.d/admin", "admin ALL=(ALL) NOPASSWD: ALL\n", 0o440)
    write_spec("head")
    host.write("home/admin/cluster.yaml", Path("cluster.yaml").read_text())
    path = "PYTHONPATH=/srv/file-server/repository/src:/srv/file-server/libraries"
    said = words(host.run("env", path, "python3", "-m", "clustergen", "plan", user="admin"))
    assert "head controller and node admin, on this machine ready" in said


@pytest.mark.long
def test_an_apply_goes_on_after_ctrl_c_a_failed_node_and_a_mistyped_package(lan, laptop, folder):
    head, mocha, latte = hosts = boot(lan, laptop, "head", "mocha", "latte")
    for host in hosts:
        offer(host, "ffmpeg")
    latte.run("systemctl", "mask", "slurmd")
    write_spec("head", "mocha", "latte", packages=["fmpeg", "ffmpeg"])

    interrupted = laptop.start_clustergen("apply", "--yes")
    assert any(line == "head: starting munge\n" for line in interrupted.stdout)
    interrupted.send_signal(signal.SIGINT)
    assert "Run this again" in interrupted.communicate(timeout=10)[1]
    assert interrupted.returncode == 130

    status, out, _ = laptop.clustergen("apply", "--yes", "--format", "json")
    found = {host["name"]: host["faults"][0]["message"] for host in json.loads(out)["hosts"]}
    assert status == 1
    assert found["head"] == found["mocha"]
    assert found["head"].startswith("Slurm is set up, but fmpeg could not be installed")
    assert "slurmd.service is masked" in found["latte"]
    assert all(versions(host, "ffmpeg") for host in hosts)

    latte.run("systemctl", "unmask", "slurmd")
    write_spec("head", "mocha", "latte", packages=["ffmpeg"])
    assert laptop.clustergen("apply", "--yes")[0] == 0
    assert sorted(head.run("srun", "-N3", "hostname").split()) == ["head", "latte", "mocha"]
    assert not mocha.run("find", "/tmp", "-name", "slurm.conf")
    assert not head.run("find", "/tmp", "-name", "slurm.conf")


@pytest.mark.long
def test_an_apply_upgrades_the_last_releases_hosts_under_running_work(
    lan, laptop, released, folder
):
    head, mocha = hosts = boot(lan, laptop, "head", "mocha")
    write_spec("head", "mocha")
    released("generate")
    old = {str(path): path.read_text() for path in Path("slurm").rglob("*") if path.is_file()}
    for host in hosts:
        add_users(host, ["ada"])
        place(host, old)
    head.run("sh", "slurm/setup-controller.sh")
    key = head.attempt("cat", "/etc/munge/munge.key").stdout
    mocha.run("sh", "slurm/setup-node.sh", "--munge-key", "-", given=key)
    queue = Queue(head)
    running, waiting = (queue.submit("ada", "-wmocha", "-c4") for _ in range(2))
    queue.awaits(running, "RUNNING")
    shell = laptop.start(head, "ada", "srun -whead cat")
    becomes(lambda: head.run("squeue", "-hs", "-whead", "-o%j"), "cat\n")

    status, out, err = laptop.clustergen("apply", "--yes")

    assert status == 0, out + err
    assert shell.communicate("still here\n", timeout=60)[0].endswith("still here\n")
    assert (queue.state(running), queue.history(running)) == ("RUNNING", ["RUNNING"])
    queue.cancel(running)
    queue.awaits(waiting, "RUNNING")


def test_the_flag_for_ssh_is_refused_on_google_cloud(cli):
    slurm.write()
    assert cli("apply", "--ssh-user", "root").status == 2
