"""Real apt installs `packages` on a test host."""

import pytest

from support import slurm
from support.hosts import Host
from support.hosts.packages import offer, versions

# The login VM and the nodes call this from their start-up scripts.
INSTALL = "from program import cluster, software; software.install(cluster.load())"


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
    on_a_node = install(host, ["fmpeg", "libfoo1"])
    assert on_a_node.returncode == 0
    assert "warning: fmpeg could not be installed" in on_a_node.said
    assert versions(host, "libfoo1")


@pytest.mark.long
def test_a_cloud_node_gets_pip_venv_and_a_compiler(lan):
    host = Host(lan, "lab-node-l4-0", image="bare").boot()
    assert install(host, ["jq"]).returncode == 0
    host.write("root/a.c", "#include <Python.h>\nint main(void) { return 0; }\n")
    host.run("sh", "-ec", "cc $(python3-config --includes) a.c; python -m venv v; v/bin/pip -V")
    assert host.run("jq", "-n", "1") == "1\n"
