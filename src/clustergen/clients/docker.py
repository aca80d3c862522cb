"""This client asks the Docker that is on the PATH what it can do."""

import shutil
import subprocess

from clustergen.errors import UserError

_SECONDS = 20


def compose_version() -> str:
    hint = "install Docker's Compose plugin, version 2 or newer"
    return _ask("Docker has no `compose` command", hint, "compose", "version", "--short")


def engine_version() -> str:
    return _ask_the_engine("version", "--format={{.Server.Version}}")


def runtimes() -> list[str]:
    """Return the engine's runtimes, the default one first."""
    names = "{{.DefaultRuntime}}{{range $name, $_ := .Runtimes}} {{$name}}{{end}}"
    return _ask_the_engine("info", f"--format={names}").split()


def cgroup_version() -> str:
    return _ask_the_engine("info", "--format={{.CgroupVersion}}")


def _ask_the_engine(*words: str) -> str:
    hint = "start Docker, and run this as a user who may use it"
    return _ask("Docker's engine does not answer", hint, *words)


def _ask(problem: str, hint: str, *words: str) -> str:
    if not (program := shutil.which("docker")):
        raise UserError("docker is not on the PATH", "install Docker, with its Compose plugin")
    try:
        done = subprocess.run(
            [program, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        raise UserError(problem, hint) from None
    if done.returncode:
        said = done.stderr.strip().partition("\n")[0]
        raise UserError(f"{problem}: {said}" if said else problem, hint)
    return done.stdout.strip()
