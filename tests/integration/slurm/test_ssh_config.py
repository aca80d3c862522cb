"""Real ssh and rsync reach a real sshd with the entry that `ssh-config` writes for Google Cloud."""

import os
import subprocess

from support import slurm
from support.hosts import Host
from support.hosts.slurm import add_users
from support.specs import TODAY
from support.ssh_login import Laptop, start_sshd

ADA = "ext_ada_example_org"


def test_ssh_and_rsync_work_and_only_a_new_vm_may_have_a_new_host_key(
    lan, cli, folder, tmp_path, monkeypatch, set_today
):
    set_today(TODAY)
    host, laptop = Host(lan, "lab-login").boot(), Laptop(tmp_path, monkeypatch)
    add_users(host, [ADA])
    start_sshd(host)
    laptop.sign_in(host, ADA)
    slurm.write(members=[{"name": "ada", "email": "ada@example.org"}])
    written = cli("ssh-config", "--yes", "--format", "json")
    assert (written.json["hosts"], written.json["included"]) == (["lab.clustergen"], True)
    assert written.err == ""
    (tmp_path / "config").write_text((laptop.home / ".ssh/config").read_text())
    (folder / "cluster.yaml").unlink()

    def as_an_editor(*command):
        """It has none of the shell's variables, and its own PATH has no gcloud that may run."""
        env = {"PATH": f"{laptop.bin}:/usr/bin:/bin", "HOME": str(laptop.home)}
        return subprocess.run(command, env=env, cwd="/", capture_output=True, text=True, input="")

    def whoami():
        return as_an_editor("ssh", "-F", tmp_path / "config", "lab.clustergen", "whoami")

    assert whoami().stdout == f"{ADA}\n"
    assert all(call.startswith(os.environ["CLOUDSDK_CONFIG"]) for call in laptop.gcloud_calls)
    (folder / "data").write_text("a data set")
    rsync = ("rsync", "-e", f"ssh -F {tmp_path}/config", folder / "data", "lab.clustergen:")
    subprocess.run(rsync, check=True)
    assert host.read(f"/home/{ADA}/data") == "a data set"

    start_sshd(host)
    assert "Host key verification failed" in whoami().stderr
    laptop.tell_gcloud(vm={"id": "2", "status": "RUNNING"}, refused=["describe"])
    assert "Host key verification failed" in whoami().stderr
    laptop.tell_gcloud(refused=[])
    assert whoami().stdout == f"{ADA}\n"

    laptop.tell_gcloud(vm={"id": "2", "status": "TERMINATED"})
    assert "the login VM is not running" in whoami().stderr
