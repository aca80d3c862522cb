"""Serve one ssh connection on standard input and output. The supervisor's Python runs this.

usage: python -c THIS_FILE check FETCHED_FOLDER
       python -c THIS_FILE serve SETTINGS_FILE FETCHED_FOLDER PUBLIC_KEY
       python THIS_FILE login SETTINGS_FILE FETCHED_FOLDER
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

OWN = {
    "sshd": "/usr/sbin/sshd",
    "ssh-keygen": "/usr/bin/ssh-keygen",
    "sftp-server": "/usr/lib/openssh/sftp-server",
}
LAST_CONNECTION = Path("/dev/shm/.clustergen-ssh")  # A session counts its time as a use.
CONFIG = """\
HostKey {folder}/host-key
AuthorizedKeysFile {folder}/authorized-keys
AuthenticationMethods publickey
PermitRootLogin yes
StrictModes no
LoginGraceTime 0
PrintLastLog no
LogLevel FATAL
ClientAliveInterval 30
ClientAliveCountMax 10
MaxSessions 100
Subsystem sftp {sftp}
ForceCommand exec {login}
"""


def has_own_server() -> bool:
    """Return whether the image has all the programs, and an account that its sshd accepts."""
    with suppress(OSError):
        accounts = "\n" + Path("/etc/shadow").read_text(errors="replace")
        is_usable = os.getuid() == 0 and "\nsshd:" in accounts and "\nroot:!" not in accounts
        return is_usable and all(map(shutil.which, (*OWN.values(), "rsync")))
    return False


def read_proc(process: object, name: str) -> list[str]:
    return os.fsdecode(Path(f"/proc/{process}/{name}").read_bytes()).split("\0")


def job_environment(settings_file: str) -> dict[str, str]:
    """Return the variables of the job's command, which has what --setup exported."""
    for pid in sorted(int(path.name) for path in Path("/proc").glob("[0-9]*")):
        with suppress(OSError):
            env = dict(pair.split("=", 1) for pair in read_proc(pid, "environ") if "=" in pair)
            if "JOB_ATTEMPT" in env:
                return env
    settings = json.loads(Path(settings_file).read_bytes())
    return dict(import_module("supervisor.runtime").environment(settings))


def serve(settings_file: str, fetched: str, public_key: str) -> None:
    folder = Path(f"{LAST_CONNECTION}-{os.urandom(8).hex()}")
    is_fetched = not has_own_server()
    programs = {name: f"{fetched}/libexec/{name}" for name in OWN} if is_fetched else OWN
    words = read_proc("self", "cmdline")
    python, source = words[: words.index("-c")], words[words.index("-c") + 1]
    login_command = shlex.join([*python, f"{folder}/serve.py", "login", settings_file, fetched])
    config = CONFIG.format(folder=folder, sftp=programs["sftp-server"], login=login_command)
    if is_fetched:
        config += f"SshdSessionPath {fetched}/libexec/sshd-session\n"
        config += f"SshdAuthPath {fetched}/libexec/sshd-auth\n"
    files = {
        "serve.py": source,
        "config": f"{config}SetEnv CLUSTERGEN_SSH={folder}\n",
        "authorized-keys": f"{public_key}\n",
        # The client always asks for root, which stands for whoever the job runs as.
        "passwd": f"root:x:{os.getuid()}:{os.getgid()}::/:/bin/sh\nsshd:x:65533:65533::/:/\n",
        "group": "tty:x:5:\n",
        "shadow": "root:*:::::::\n",
    }
    folder.mkdir(0o700)
    try:
        for name, text in files.items():
            (folder / name).write_text(text)
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(0o755, exist_ok=True)
        import_module("supervisor.runtime").set_limits()
        env = {"CLUSTERGEN_SSH": str(folder)}
        keygen = [programs["ssh-keygen"], "-q", "-ted25519", "-N", "", f"-f{folder}/host-key"]
        subprocess.run(keygen, env=env, stdin=subprocess.DEVNULL)
        # Its status is 255 even after a good connection. It prints what went wrong.
        subprocess.run([programs["sshd"], "-i", "-e", f"-f{folder}/config"], env=env)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def login(settings_file: str, fetched: str) -> None:
    """Become the user's shell or command, with the job's variables and in the job's folder."""
    kept = ("SSH_", "TERM", "CLUSTERGEN_SSH")
    env = job_environment(settings_file)
    env |= {name: value for name, value in os.environ.items() if name.startswith(kept)}
    env["PATH"] = f"{env.get('PATH', os.defpath)}:{fetched}/bin"
    shell = env["SHELL"] = shutil.which("bash", path=env["PATH"]) or "/bin/sh"
    command = env.pop("SSH_ORIGINAL_COMMAND", None)
    with suppress(OSError):
        os.chdir("/proc/1/cwd")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
        signal.signal(number, signal.SIG_DFL)
    # A login shell would read /etc/profile, which in many images replaces PATH.
    os.execve(shell, [shell] if command is None else [shell, "-c", command], env)


def main() -> None:
    action, *arguments = sys.argv[1:]
    try:
        LAST_CONNECTION.touch()
        if action == "check":
            print(json.dumps(has_own_server() or Path(arguments[0], "complete").exists()))
        elif action == "serve":
            serve(*arguments)
        else:
            login(*arguments)
    except OSError as error:
        sys.exit(f"ssh cannot be served in this container: {error}")


if __name__ == "__main__":
    main()
