"""Real apt installs `packages` on a test host, and real unattended-upgrades holds some back."""

import pytest

from support import slurm
from support.hosts import Host
from support.hosts.packages import offer, versions

# The login VM and the nodes call this from their start-up scripts.
INSTALL = "from program import cluster, software; software.install(cluster.load())"
HOLD = "from program import cluster, upgrades; upgrades.hold(cluster.load().node_named('latte'))"
DRIVER = [
    *("cuda-drivers", "libcuda1", "libnvidia-compute-580", "linux-modules-nvidia-580-generic"),
    "nvidia-driver-580",
]


def install(host, packages):
    for name, text in slurm.files(packages=packages).items():
        host.write(f"root/{name}", text)
    return host.attempt("env", "-C", "slurm", "python3", "-Bc", INSTALL)


def test_a_mistyped_package_fails_the_login_vm_but_no_node_and_no_other_package(lan):
    host = Host(lan, "lab-login").boot()
    offer(host, "ffmpeg", "libfoo1")
    offer(host, "vim-tiny", Provides="some-editor (= 1)")
    good = ["ffmpeg", "some-editor"]

    failed = install(host, ["lib.oo1", *good])
    assert failed.returncode == 1
    assert "lib.oo1 could not be installed: Unable to locate package" in failed.said
    assert list(versions(host, "ffmpeg", "libfoo1", "vim-tiny")) == ["ffmpeg", "vim-tiny"]

    a_minute_on = install(host, ["lib.oo1", *good])
    assert (a_minute_on.returncode, a_minute_on.stdout) == (1, b"")
    corrected = install(host, good)
    assert (corrected.returncode, corrected.said) == (0, "")

    host.run("hostname", "lab-node-l4-0")
    on_a_node = install(host, ["fmpeg", "libfoo1", "ffmpeg+"])
    assert on_a_node.returncode == 0
    assert "warning: fmpeg could not be installed" in on_a_node.said
    assert "there is no package named ffmpeg+" in on_a_node.said
    assert versions(host, "libfoo1")


@pytest.mark.long
def test_a_cloud_node_gets_pip_venv_and_a_compiler(lan):
    host = Host(lan, "lab-node-l4-0", image="bare").boot()
    assert install(host, ["jq"]).returncode == 0
    host.write("root/a.c", "#include <Python.h>\nint main(void) { return 0; }\n")
    host.run("sh", "-ec", "cc $(python3-config --includes) a.c; python -m venv v; v/bin/pip -V")
    assert host.run("jq", "-n", "1") == "1\n"


def test_only_a_deliberate_upgrade_changes_the_driver_or_slurm(lan):
    host = Host(lan, "latte").boot()
    names = [*DRIVER, "linux-image-generic", "slurm-wlm-doc", "vim"]
    offer(host, *names)
    host.run("sh", "-c", f"apt-get update && apt-get install -y {' '.join(names)}")
    offer(host, *names, version="2")
    host.write("etc/apt/apt.conf.d/99rig", 'Unattended-Upgrade::Origins-Pattern:: "site=*";\n')
    for name, text in slurm.files(slurm.OWN).items():
        host.write(f"root/{name}", text)

    def upgraded_by(command):
        host.run("env", "-C", "slurm", "python3", "-Bc", HOLD)
        host.run("sh", "-c", f"apt-get update && {command}")
        return [name for name, version in versions(host, *names).items() if version == "2"]

    assert upgraded_by("unattended-upgrade") == ["vim"]
    host.write("usr/local/sbin/dkms", "#!/bin/sh\necho 'nvidia/580.95: installed'\n", 0o755)
    assert upgraded_by("unattended-upgrade") == ["linux-image-generic", "vim"]
    assert upgraded_by("apt-get upgrade -y") == sorted(names)
