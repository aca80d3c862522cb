"""Real ssh reaches a test host's sshd, directly or through a stand-in for gcloud."""

import json
import os
import shutil
import sys
from pathlib import Path

from support.google import discovery
from support.hosts.slurm import becomes
from support.tools import run

# It answers only the three calls that clustergen may make, and `settings.json` tells it how.
GCLOUD = """\
import json, os, pathlib, socket, sys, threading

here, words = pathlib.Path(__file__).parent, sys.argv[1:]
told = json.loads((here / "settings.json").read_text())
with (here / "calls").open("a") as calls:
    print(os.getenv("CLOUDSDK_CONFIG"), *words, file=calls)
project, zone = "--project=my-project-123", "--zone=us-central1-a"
json_only = ["--format=json", "--quiet"]
if any(word in words for word in told["refused"]):
    sys.exit("ERROR: (gcloud.compute) You do not currently have an active account selected.")
if words[:4] + words[5:] == ["compute", "os-login", "ssh-keys", "add", project, *json_only]:
    key = pathlib.Path(words[4].removeprefix("--key-file=")).read_text()
    if told["keys"]:
        with open(told["keys"], "a") as keys:
            keys.write(key)
    print(told["profile"])
elif words == ["compute", "instances", "describe", "lab-login", project, zone, *json_only]:
    print(json.dumps(told["vm"]))
else:
    tunnel = ["compute", "start-iap-tunnel", "lab-login", "22", "--listen-on-stdin"]
    assert words == [*tunnel, project, zone, "--verbosity=warning"], words
    if os.stat("/proc/self/ns/net").st_ino != os.stat(told["network"]).st_ino:
        os.execvp("nsenter", ["nsenter", "--net=" + told["network"], *sys.argv])
    link = socket.create_connection(("127.0.0.1", 22))

    def send():
        while data := os.read(0, 65536):
            link.sendall(data)
        link.shutdown(socket.SHUT_WR)

    threading.Thread(target=send, daemon=True).start()
    while data := link.recv(65536):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
"""


def profile(*accounts):
    answer = {"loginProfile": {"name": "1234", "posixAccounts": list(accounts)}}
    assert discovery.problems_of(answer, "oslogin", "v1", "ImportSshPublicKeyResponse") == []
    return json.dumps(answer)


def start_sshd(host):
    """Start it with new host keys. Each user's keys are in /etc/ssh/keys, as if from OS Login."""
    settings = (
        "AuthorizedKeysFile /etc/ssh/keys/%u\nKexAlgorithms curve25519-sha256\n"  # It is quick.
    )
    host.write("etc/ssh/sshd_config.d/test.conf", settings)
    host.run("sh", "-c", "mkdir -p /etc/ssh/keys; rm -f /etc/ssh/ssh_host_* /run/nologin")
    host.run("ssh-keygen", "-qted25519", "-N", "", "-f", "/etc/ssh/ssh_host_ed25519_key")
    host.run("systemctl", "restart", "ssh")
    becomes(lambda: ":0016 " in host.read("/proc/net/tcp"), True)


class Laptop:
    """It has a home of its own. Its programs come first on the PATH, so no real gcloud runs."""

    def __init__(self, folder, monkeypatch):
        self.home, self.bin = folder / "o'neil 100%", folder / "google sdk"
        for each in (self.home, self.bin):
            each.mkdir()
        self._ssh, self._settings = shutil.which("ssh"), {}
        self.program("gcloud", f"#!{sys.executable} -I\n{GCLOUD}")
        self.tell_gcloud(refused=[], keys="", vm={"id": "1", "status": "RUNNING"})
        monkeypatch.setenv("HOME", str(self.home))
        monkeypatch.setenv("PATH", f"{self.bin}{os.pathsep}{os.environ['PATH']}")

    def program(self, name, text):
        (self.bin / name).write_text(text)
        (self.bin / name).chmod(0o755)

    def tell_gcloud(self, **settings):
        self._settings |= settings
        (self.bin / "settings.json").write_text(json.dumps(self._settings))

    @property
    def gcloud_calls(self):
        return (self.bin / "calls").read_text().splitlines()

    def sign_in(self, host, user):
        """gcloud's account is this OS Login user, and its tunnel leads to this host."""
        keys = f"/proc/{host.pid}/root/etc/ssh/keys/{user}"
        accounts = {"username": "elsewhere"}, {"username": user, "primary": True}
        self.tell_gcloud(profile=profile(*accounts), keys=keys, network=host.namespace.path)

    def reach(self, host, user):
        """The user's own settings lead to this host, with habits that a script must put up with."""
        key, config = self.bin / "key", self.home / ".ssh" / "config"
        if not key.exists():
            run("ssh-keygen", "-qted25519", "-N", "", "-f", key)
        host.write(f"etc/ssh/keys/{user}", Path(f"{key}.pub").read_text())
        config.parent.mkdir(exist_ok=True)
        config.write_text(
            f'Host {host.name}\n HostName 127.0.0.1\n User {user}\n IdentityFile "{key}"\n'
            " RequestTTY force\n RemoteCommand tmux\n"
            f' StrictHostKeyChecking accept-new\n UserKnownHostsFile "{self.bin}/known_hosts"\n'
        )
        # ssh finds its settings by the user's entry in /etc/passwd, whatever HOME says.
        ssh = f'nsenter --net={host.namespace.path} {self._ssh} -F "$HOME/.ssh/config"'
        self.program("ssh", f'#!/bin/sh\nexec {ssh} "$@"\n')
