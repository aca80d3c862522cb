"""A Debian server in QEMU, with no network, driven through a shell on its serial port."""

import base64
import gzip
import json
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.specs import ROOT
from support.tools import run

IMAGES = ROOT / ".guest"
PATIENCE = 600
# No event on a resize, so that the server learns a new size only by asking.
_SCSI_BUS = "virtio-scsi-pci,param_change=off"
_DATA_DEVICES = {
    "scsi": "scsi-hd,drive=data,device_id=nfs-data",
    "nvme": "nvme,drive=data,serial=nfs-data",
}


def copy_image(source, target):
    run("cp", "--sparse=always", source, target)
    return target


class Guest:
    def __init__(self, process, shell, monitor):
        self._process, self._shell, self._monitor = process, shell, monitor
        monitor.readline()
        self.qmp("qmp_capabilities")
        assert shell.readline().endswith(b"ready\n")

    def qmp(self, command, **arguments):
        self._monitor.write(json.dumps({"execute": command, "arguments": arguments}).encode())
        self._monitor.flush()
        while "event" in (answer := json.loads(self._monitor.readline())):
            pass
        assert "return" in answer, answer

    def _send(self, line):
        self._shell.write(f"{line}\n".encode())
        self._shell.flush()

    def attempt(self, command):
        """The exit status and the output."""
        encoded = base64.b64encode(command.encode()).decode()
        self._send(
            f'bash -ec "$(base64 -d <<<{encoded})" </dev/null >/run/said 2>&1; '
            'echo "$? $(base64 -w0 /run/said)"'
        )
        status, _, said = self._shell.readline().partition(b" ")
        return int(status), base64.b64decode(said).decode().strip()

    def run(self, command):
        status, said = self.attempt(command)
        assert status == 0, f"`{command}` exited {status}\n{said}"
        return said

    def wait_until(self, command):
        deadline = time.monotonic() + PATIENCE
        while self.attempt(command)[0] != 0:
            assert time.monotonic() < deadline, f"`{command}` never succeeded\n{self.log()}"
            time.sleep(2)

    def write(self, path, text):
        encoded = base64.b64encode(gzip.compress(text.encode())).decode()
        self.run(f"mkdir -p $(dirname {path}); base64 -d <<<{encoded} | gunzip >{path}")

    def log(self):
        return self.run("cat /run/startup-script.log")

    def wait_for_script(self):
        """What the start-up script said, once it has ended."""
        self.wait_until("systemctl is-active startup-script | grep -qxE 'active|failed'")
        return self.log()

    def attach(self, data):
        file = {"driver": "file", "filename": str(data)}
        self.qmp("blockdev-add", driver="raw", file=file, **{"node-name": "data"})
        self.qmp("device_add", driver="scsi-hd", drive="data", device_id="nfs-data")

    def power_off(self):
        self._send("systemctl poweroff")
        assert self._process.wait(PATIENCE) == 0


@contextmanager
def boot(root, data, script, bus="scsi", scratch=None):
    """Leaving the block without `power_off` is a power cut."""
    metadata = root.with_suffix(".script")
    metadata.write_text(script)
    with ExitStack() as stack:
        # Not under pytest's folder: a socket's path holds about 100 bytes.
        sockets = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        listeners = [stack.enter_context(_listener(sockets / name)) for name in ("shell", "qmp")]
        options = [
            ("-accel", "tcg"),
            ("-m", "1024"),
            ("-nic", "none"),
            ("-display", "none"),
            ("-kernel", IMAGES / "vmlinuz"),
            ("-initrd", IMAGES / "initrd.img"),
            ("-append", "root=LABEL=root rw console=ttyS0 quiet panic=-1"),
            ("-serial", f"file:{root.with_suffix('.console')}"),
            ("-serial", f"unix:{sockets / 'shell'}"),
            ("-qmp", f"unix:{sockets / 'qmp'}"),
            ("-drive", f"file={root},format=raw,if=virtio"),
            ("-drive", f"file={metadata},format=raw,if=virtio,readonly=on"),
            ("-device", _SCSI_BUS),
        ]
        if data:
            options.append(("-drive", f"file={data},format=raw,if=none,id=data"))
            options.append(("-device", _DATA_DEVICES[bus]))
        if scratch:
            options.append(("-drive", f"file={scratch},format=raw,if=none,id=scratch"))
            options.append(("-device", "scsi-hd,drive=scratch,device_id=nfs-scratch"))
        words = [word for option in options for word in option]
        argv = ["qemu-system-x86_64", "-nodefaults", "-no-reboot", *words]
        process = stack.enter_context(subprocess.Popen(argv, stdin=subprocess.DEVNULL))
        stack.callback(process.kill)
        yield Guest(process, *(stack.enter_context(_accepted(each)) for each in listeners))


def _listener(path):
    listener = socket.create_server(str(path), family=socket.AF_UNIX)
    listener.settimeout(30)
    return listener


@contextmanager
def _accepted(listener):
    with listener.accept()[0] as connection:
        connection.settimeout(PATIENCE)
        with connection.makefile("rwb") as stream:
            yield stream
