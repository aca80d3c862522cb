"""The user's own machine, whose real ssh can reach the test hosts and nothing else."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.specs import ROOT
from support.tools import run

# This is clustergen, except that it renders what the test hosts need.
_MAIN = """
import sys
from clustergen.cli import main
from clustergen.pipeline import ValidatedSpec
from support.hosts.slurm import for_the_rig
render = ValidatedSpec.render
ValidatedSpec.render = lambda spec: {k: for_the_rig(k, v) for k, v in render(spec).items()}
sys.exit(main())
"""


class Laptop:
    """It logs in as `admin`, who may use sudo without a password."""

    def __init__(self, network, folder, monkeypatch):
        self.network, self.folder = network, folder
        self.namespace = network.connect("laptop")
        self.key, self.known_hosts = folder / "key", folder / "known_hosts"
        self.config, self.calls = folder / "config", folder / "calls"
        (folder / "bin").mkdir(parents=True)
        run("ssh-keygen", "-q", "-ted25519", "-N", "", "-f", self.key)
        self.known_hosts.touch()
        self.config.write_text(
            f"User admin\nIdentityFile {self.key}\nIdentityAgent none\nCheckHostIP no\n"
            f"UserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile /dev/null\n"
            "KexAlgorithms curve25519-sha256\n"
        )
        wrapper = folder / "bin" / "ssh"
        real = f"nsenter --net={self.namespace.path} {shutil.which('ssh')} -F {self.config}"
        wrapper.write_text(f'#!/bin/sh\necho "$@" >>{self.calls}\nexec {real} "$@"\n')
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")

    def know(self, name, as_host=None):
        address = self.network.address_of(as_host or name)
        with self.config.open("a") as config:
            config.write(f"Host {name}\n  HostName {address}\n")

    def trust(self, host):
        key = host.read("/etc/ssh/ssh_host_ed25519_key.pub")
        with self.known_hosts.open("a") as known:
            known.write(f"{self.network.address_of(host.name)} {key}")

    def reach(self, host, is_trusted=True):
        """Start the host's sshd, and let this laptop in as anyone."""
        self.know(host.name)
        if is_trusted:
            self.trust(host)
        host.run("useradd", "-m", "--home-dir=/var/admin", "--shell=/bin/bash", "-u1500", "admin")
        host.write("etc/sudoers.d/admin", "admin ALL=(ALL) NOPASSWD: ALL\n", 0o440)
        host.write("etc/ssh/everyones_keys", Path(f"{self.key}.pub").read_text())
        host.write("etc/ssh/sshd_config.d/rig.conf", "AuthorizedKeysFile /etc/ssh/everyones_keys\n")
        host.run("systemctl", "start", "ssh")

    def start(self, host, user, command):
        """Open a session, which ends when its input is closed if its command reads that."""
        pipe, argv = subprocess.PIPE, ["ssh", "-oBatchMode=yes", f"{user}@{host.name}", command]
        return subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True)

    def ssh(self, host, user, command):
        session = self.start(host, user, command)
        said = session.communicate(timeout=300)[0]
        assert session.returncode == 0, said
        return said

    def start_clustergen(self, *args):
        return subprocess.Popen(
            [sys.executable, "-c", _MAIN, *args],
            env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def clustergen(self, *args):
        """Return its exit status, its output and its errors."""
        command = self.start_clustergen(*args)
        out, err = command.communicate(timeout=600)
        assert "Traceback" not in err, err
        return command.returncode, out, err
