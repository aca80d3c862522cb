"""A private view of this machine, in which the start-up script can run on a loop device."""

import os
import re
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.disks import quota_script, startup_script
from support.tools import run

# Whatever the script writes lands in memory, and goes when the namespace's last process does.
_ISOLATE = """
mount -t tmpfs tmpfs "$0"
mkdir "$0"/{bin,etc,work}
mount -t overlay overlay -o "lowerdir=/etc,upperdir=$0/etc,workdir=$0/work" /etc
for folder in /run /var/lib /usr/local/sbin; do mount -t tmpfs tmpfs "$folder"; done
echo "LABEL=root / ext4 defaults 0 1" >/etc/fstab
echo ready
read -r
"""
_STAND_INS = {
    "systemctl": '[[ $2 != /* ]] || mountpoint -q "$2" || mount "$2"',
    "apt-get": '[ "$1" != install ] || touch /var/lib/installed',
    "dpkg-query": "[ -e /var/lib/installed ] && echo installed",
    "dpkg": "",
    "exportfs": "",
    "tune2fs": "",  # Not every kernel can mount a file system that has quotas.
    "sleep": "/bin/sleep 0.02",
}


class Server:
    def __init__(self, stack, pid, folder):
        self._stack, self._pid, self._folder = stack, pid, folder
        self.disk, self.dir = folder / "disk", folder / "data"
        self.scratch_disk = folder / "scratch-disk"
        self._use(startup_script())
        self.file("/run/calls").touch()
        for name, body in _STAND_INS.items():
            self.stand_in(name, body)

    def _use(self, script):
        places = {"DISK": self.disk, "DIR": self.dir, "SCRATCH_DISK": self.scratch_disk}
        for name, value in places.items():
            script = re.sub(f"(?m)^{name}=.*", f"{name}={value}", script, count=1)
        self.file("/run/startup.sh").write_text(script)

    def add_scratch(self, image):
        """Attach a second disk, and change to the script of a cluster with `storage`."""
        self._use(quota_script("127.0.0.1:9"))
        self.run(f"ln -sfn {self.loop_device(image)} {self.scratch_disk}")

    def file(self, path):
        """That path as the script sees it."""
        return Path(f"/proc/{self._pid}/root{path}")

    def stand_in(self, name, body=None):
        """With no body, the program is the real one again."""
        program = self.file(self._folder / "bin" / name)
        if body is None:
            program.unlink()
        else:
            program.write_text(f'#!/bin/bash\necho "{name} $*" >>/run/calls\n{body}\n')
            program.chmod(0o755)

    def calls(self, start=""):
        lines = self.file("/run/calls").read_text().splitlines()
        return [line for line in lines if line.startswith(start)]

    def _argv(self, command):
        path = f"PATH={self._folder}/bin:{os.environ['PATH']}"
        enter = ["nsenter", "--mount", f"--target={self._pid}"]
        return [*enter, "env", path, "timeout", "120", "bash", "-ec", command]

    def run(self, command):
        return run(*self._argv(command)).strip()

    def loop_device(self, image):
        device = self.run(f"losetup --find --show {image}")
        # Detached while held open, it frees itself after its last use, even if pytest is killed.
        self._stack.callback(os.close, os.open(device, os.O_RDONLY))
        run("losetup", "--detach", device)
        return device

    def attach(self, image):
        device = self.loop_device(image)
        self.run(f"ln -sfn {device} {self.disk}")

    def start(self):
        argv = self._argv("exec bash /run/startup.sh")
        process = subprocess.Popen(argv, stderr=subprocess.PIPE, text=True)
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process

    def boot(self):
        """The script's exit status, and what it said."""
        self.file("/run/calls").write_text("")
        process = self.start()
        said = process.communicate()[1]
        return process.returncode, said

    def shut_down(self):
        self.run(f"umount --recursive {self.dir}")


@contextmanager
def private_server(folder):
    folder.mkdir()
    argv = ["unshare", "--mount", "--propagation=private", "bash", "-ec", _ISOLATE, folder]
    with ExitStack() as stack:
        holder = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stack.enter_context(holder)
        assert holder.stdout.readline() == b"ready\n"
        yield Server(stack, holder.pid, folder)
