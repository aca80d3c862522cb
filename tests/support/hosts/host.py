"""One host. Its hardware is made up, and so is NFS; its programs and services are real."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from support.boot import wait_for
from support.specs import ROOT

IMAGES = ROOT / ".tools" / "slurm" / os.environ.get("SLURM_RELEASE", "bookworm")
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# They would touch this machine's kernel, or only take time.
MASKED = """
    systemd-sysctl.service systemd-modules-load.service systemd-binfmt.service
    systemd-pstore.service systemd-random-seed.service systemd-firstboot.service
    systemd-journald-audit.socket proc-sys-fs-binfmt_misc.automount
    sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount dev-hugepages.mount
    sys-fs-fuse-connections.mount getty.target fstrim.timer apt-daily.timer apt-daily-upgrade.timer
    dpkg-db-backup.timer ldconfig.service rpcbind.service rpcbind.socket nfs-client.target
"""
STAND_INS = {
    "usr/bin/nvidia-smi": "test -s /etc/gpus && test -r /dev/nvidia0 && cat /etc/gpus",
    "usr/local/bin/lscpu": "echo 'Thread(s) per core:  2'",
    "usr/local/sbin/modprobe": "true",
    "usr/local/sbin/mount": """\
[ "$1 $2" = "-t nfs" ] || exec /bin/mount "$@"
test -e /srv/file-server/.down && echo "mount.nfs: Connection timed out" >&2 && exit 32
echo "$@" >>/var/log/nfs-mounts
exec /bin/mount --bind "/srv/file-server${5#"$(cat /etc/export)"}" "$6"
""",
}
# The kernel knows neither driver, so opening such a device fails: with EPERM, if it is forbidden.
DRIVERS = "195 nvidia\n195 nvidiactl\n508 nvidia-uvm\n509 nvme\n"
# An image that has Slurm installed only claims to have these. The bare image can install them.
TOOLS = ("build-essential", "python3-dev", "python3-pip", "python3-venv", "python-is-python3")


def control_file(name, version="1", **fields):
    """Return the description of a made-up package."""
    usual = {"Package": name, "Version": version, "Architecture": "all", "Maintainer": "nobody"}
    return "".join(f"{k}: {v}\n" for k, v in (usual | fields | {"Description": name}).items())


def _cgroups():
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    return Path(next(mount[1] for mount in mounts if mount[2] == "cgroup2"))


class Host:
    def __init__(self, network, name, *, cpus=4, memory_gb=16, gpus=(), image="installed"):
        self.network, self.name, self.image = network, name, IMAGES / image
        self.folder = Path(tempfile.mkdtemp(dir=network.folder))
        self.namespace, self._unshare = network.connect(name), None
        for unit in MASKED.split():
            self._place(f"etc/systemd/system/{unit}").symlink_to("/dev/null")
        for path, commands in STAND_INS.items():
            self.write(path, f"#!/bin/sh\n{commands}\n", 0o755)
        self.write("etc/hostname", f"{name}\n")
        self.write("etc/hosts", "127.0.0.1 localhost\n")
        self.know(name)
        self.write("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
        self.write("etc/meminfo", f"MemTotal: {int(memory_gb * 0.97 * 2**20)} kB\n")
        self.write("etc/gpus", "".join(f"{gpu}\n" for gpu in gpus))
        drivers = Path("/proc/devices").read_text().replace("\n\n", f"\n{DRIVERS}\n")
        self.write("etc/devices", drivers)
        counting = f"import os\nos.cpu_count = lambda: {cpus}\n"
        self.write("usr/lib/python3/dist-packages/usercustomize.py", counting)
        if image == "installed":
            self._claim(TOOLS)
        self.on_unplug = [self.cut_the_power]
        network.hosts.append(self)

    def _claim(self, packages):
        status = (self.image / "var/lib/dpkg/status").read_text()
        for name in packages:
            status += control_file(name, "999", Status="install ok installed") + "\n"
            self.write(f"var/lib/dpkg/info/{name}.list", "")
        self.write("var/lib/dpkg/status", status)

    def _place(self, path):
        top = Path(f"/proc/{self.pid}/root") if self._unshare else self.folder / "changes"
        place = top / path.lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def write(self, path, text, mode=0o644):
        self._place(path).write_text(text)
        self._place(path).chmod(mode)

    def read(self, path):
        return self.run("cat", path)

    def know(self, name, *aliases):
        """As DNS would tell."""
        known = self._place("etc/hosts").read_text()
        names = " ".join((*aliases, name))
        self.write("etc/hosts", f"{known}{self.network.address_of(name)} {names}\n")

    def boot(self):
        self._cgroup = Path(tempfile.mkdtemp(prefix="clustergen-", dir=_cgroups()))
        self._cgroup.chmod(0o755)  # Each user's own systemd must reach its part.
        apart = "setpriv --pdeathsig KILL unshare --fork --kill-child"
        apart += " --pid --mount --uts --ipc --cgroup"
        # Slurm tells from a node's uptime that it has booted.
        apart += f" --time --boottime=-{int(time.clock_gettime(time.CLOCK_BOOTTIME))}"
        script = Path(__file__).with_name("boot.sh")
        started = self.namespace.do(
            subprocess.Popen,
            [
                *("sh", "-c", f'echo $$ >"$0/cgroup.procs" && exec {apart} "$@"', self._cgroup),
                *(script, self.image, self.folder),
            ],
            env={"PATH": PATH},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        children = Path(f"/proc/{started.pid}/task/{started.pid}/children")
        wait_for(lambda: children.read_text() or started.poll() is not None)
        self._unshare, self.pid = started, int(children.read_text())
        wait_for(self._has_booted)
        return self

    def _has_booted(self):
        assert self._unshare.poll() is None, self._unshare.stderr.read()
        process = Path(f"/proc/{self.pid}")
        last = process / "root/run/systemd/units/invocation:systemd-user-sessions.service"
        # Until it has become systemd, its root is still this machine's.
        return (process / "comm").read_text() == "systemd\n" and os.path.lexists(last)

    def attempt(self, *command, user="root", given=b""):
        become = ("setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups")
        home = "/root" if user == "root" else f"/home/{user}"
        done = subprocess.run(
            ["nsenter", f"--target={self.pid}", "--all", *become, "env", "-C", home, *command],
            env={"PATH": PATH, "HOME": home},
            input=given,
            capture_output=True,
            timeout=300,
        )
        done.said = (done.stdout + done.stderr).decode(errors="replace")
        return done

    def run(self, *command, **options):
        done = self.attempt(*command, **options)
        assert done.returncode == 0, f"{command} on {self.name}: {done.said}"
        return done.stdout.decode(errors="replace")

    @property
    def is_on(self):
        return self._unshare is not None and self._unshare.poll() is None

    def shut_down(self):
        if self.is_on:
            os.kill(self.pid, signal.SIGRTMIN + 4)  # systemd's signal to power off
            # A job that cannot report its end holds it up.
            with suppress(subprocess.TimeoutExpired):
                self._unshare.wait(timeout=8)
        self.cut_the_power()

    def cut_the_power(self):
        if self._unshare is None:
            return
        if self.is_on:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self._unshare.communicate()
        self._unshare = None
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            Path(folder).rmdir()

    def unplug(self):
        if self.is_on:  # pytest shows it if the test has failed
            logs = "journalctl -n 25; tail -n 25 /var/log/slurm/*.log"
            print(f"===== {self.name}", self.attempt("sh", "-c", logs).said, sep="\n")
        for action in self.on_unplug:
            action()
        self.network.disconnect(self)
