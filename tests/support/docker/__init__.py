"""A real Docker engine and real Compose, in namespaces that lead nowhere else."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from support.boot import wait_for
from support.hosts.host import IMAGES, PATH, _cgroups
from support.specs import ROOT
from support.tools import run

PROGRAMS = (ROOT / ".tools" / "docker" / "programs").resolve()
COMPOSE = (ROOT / ".tools" / "compose" / "bin" / "docker-compose").resolve()
BASE_IMAGE = "debian:13-slim"  # The local image takes the name that the Dockerfile asks for.


class Engine:
    """`environment` lets any program use it as `docker` and `docker compose`."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="docker-"))  # A socket's path must be short.
        (self.folder / "cli-plugins").mkdir()
        (self.folder / "cli-plugins" / "docker-compose").symlink_to(COMPOSE)
        (self.folder / "bin").mkdir()
        (self.folder / "bin" / "docker").symlink_to(PROGRAMS / "usr" / "bin" / "docker")
        self.environment = {
            "PATH": f"{self.folder}/bin:{os.environ['PATH']}",
            "DOCKER_HOST": f"unix://{self.folder}/docker.sock",
            "DOCKER_CONFIG": str(self.folder),
            "DOCKER_BUILDKIT": "0",
        }
        self._cgroup = Path(tempfile.mkdtemp(prefix="clustergen-", dir=_cgroups()))
        apart = "setpriv --pdeathsig KILL unshare --fork --kill-child --mount-proc"
        apart += " --pid --mount --net --uts --ipc --cgroup"
        with (self.folder / "log").open("w") as log:
            self._unshare = subprocess.Popen(
                [
                    *("sh", "-c", f'echo $$ >"$0/cgroup.procs" && exec {apart} "$@"', self._cgroup),
                    *(Path(__file__).with_name("engine.sh"), PROGRAMS, self.folder),
                ],
                env={"PATH": PATH},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_for(self._answers)

    def _answers(self):
        assert self._unshare.poll() is None, (self.folder / "log").read_text()
        return self.attempt("version").returncode == 0

    def attempt(self, *words, **options):
        done = subprocess.run(
            ["docker", *words],
            env=os.environ | self.environment,
            capture_output=True,
            text=True,
            timeout=600,
            **{"stdin": subprocess.DEVNULL} | options,
        )
        done.said = done.stdout + done.stderr
        return done

    def run(self, *words, **options):
        done = self.attempt(*words, **options)
        assert done.returncode == 0, f"docker {words}: {done.said}"
        return done.stdout

    def add_base_image(self, root="installed", name=BASE_IMAGE):
        """Import a test host's Debian. Its repository also has `greeting`, a made-up package."""
        added = self.folder / root
        _write(added / "usr/bin/nvidia-smi", NVIDIA_SMI, 0o755)
        package = self.folder / "greeting"
        _write(package / "DEBIAN/control", GREETING, 0o644)
        _write(package / "usr/bin/greeting", "#!/bin/sh\necho hello\n", 0o755)
        (added / "srv/packages").mkdir(parents=True)
        (added / "etc/apt/sources.list.d").mkdir(parents=True)
        run("dpkg-deb", "--build", package, added / "srv/packages/greeting_1.deb")
        run(ROOT / "scripts" / "index_packages.sh", added)
        has_packages = (IMAGES / root / "srv/packages").exists()
        own = ["usr/bin/nvidia-smi"] + (
            [] if has_packages else ["srv/packages", "etc/apt/sources.list"]
        )
        unwanted = [] if has_packages else ["--exclude=./etc/apt/sources.list*"]
        unwanted += ["--exclude=./usr/share/locale", "--exclude=./var/lib/apt/lists/*"]
        tar = ["tar", "-c", "--numeric-owner", *unwanted, "-C", IMAGES / root, ".", "-C", added]
        with subprocess.Popen([*tar, *own], stdout=subprocess.PIPE) as archive:
            self.run("import", "-", name, stdin=archive.stdout)

    def close(self):
        pid = self._unshare.pid
        if self._unshare.poll() is None:
            first = Path(f"/proc/{pid}/task/{pid}/children").read_text()
            os.kill(int(first), signal.SIGKILL)
        self._unshare.wait()
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            Path(folder).rmdir()
        shutil.rmtree(self.folder)


NVIDIA_SMI = """\
#!/bin/sh
test -e /dev/nvidiactl && echo 'Tesla P100-PCIE-16GB' && echo 'Tesla P100-PCIE-16GB'
"""
GREETING = """\
Package: greeting
Version: 1
Architecture: all
Maintainer: Ada <ada@example.org>
Description: Says hello
"""


def _write(path, text, mode):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
