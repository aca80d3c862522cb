"""Copy Debian's OpenSSH and rsync to a folder, from which they run in any image.

usage: python -c THIS_FILE FOLDER
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

PACKAGES = ("openssh-server", "rsync", "libnss-wrapper")
APT = ("apt-get", "-qq", "-oAcquire::http::Timeout=20", "-oAcquire::Retries=1")
# A login has the folder bin on its PATH.
PROGRAMS = {
    "bin": ("rsync", "scp"),
    "libexec": ("sshd", "sshd-session", "sshd-auth", "sftp-server", "ssh-keygen"),
}
# OpenSSH refuses a user whom the image does not list, so it reads the lists that serve.py writes.
OWN_USERS = " ".join(
    f'NSS_WRAPPER_{name.upper()}="$CLUSTERGEN_SSH/{name}"' for name in ("passwd", "group", "shadow")
)
LAUNCHER = """\
#!/bin/sh
unset LD_PRELOAD
{variables} exec {root}/loaders/{name} --library-path {root}/lib {flags} {root}/lib/{name} "$@"
"""


def run(*command: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def unpack(folder: Path) -> None:
    run(*APT, "update", "--error-on=any")
    run(*APT, "install", "--download-only", "--no-install-recommends", *PACKAGES)
    for package in Path("/var/cache/apt/archives").glob("*.deb"):
        run("dpkg-deb", "--extract", package, folder)


def relocate(unpacked: Path, root: Path) -> None:
    for name in (*PROGRAMS, "lib", "loaders"):
        (root / name).mkdir(parents=True)
    wrapper = next(unpacked.glob("usr/lib/*/libnss_wrapper.so"))
    places = [unpacked / "usr" / place for place in ("bin", "sbin", "lib/openssh")]
    programs = {file.name: file for place in places for file in place.iterdir()}
    wanted = [wrapper, *(programs[name] for names in PROGRAMS.values() for name in names)]
    listed = run("ldd", *wanted, env={**os.environ, "LD_LIBRARY_PATH": str(wrapper.parent)})
    for file in {*wanted, *re.findall(r"=> (/\S+)", listed)}:
        shutil.copy(file, root / "lib")
    loader = re.findall(r"/\S*/ld-[^/\s]+", listed)[0]
    for folder, names in PROGRAMS.items():
        for name in names:
            shutil.copy(loader, root / "loaders" / name)  # A process is named after its loader.
            variables, flags = (
                ("", "") if name == "rsync" else (OWN_USERS, f"--preload {wrapper.name}")
            )
            launcher = root / folder / name
            launcher.write_text(
                LAUNCHER.format(root=root, name=name, variables=variables, flags=flags)
            )
            launcher.chmod(0o755)


def main() -> None:
    root, unpacked = Path(sys.argv[1]), Path("/tmp/unpacked")
    os.umask(0o022)
    shutil.rmtree(root, ignore_errors=True)
    unpack(unpacked)
    relocate(unpacked, root)
    (root / "complete").touch()


if __name__ == "__main__":
    main()
