"""This client runs gcloud, for ssh through Identity-Aware Proxy (IAP).

Only gcloud has the tunnel. It makes the other calls too, so that one account makes all of them.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clustergen.errors import UserError

_ANSWER_SECONDS = 60
_SIGN_IN = "run `gcloud auth login` with the account that the spec's `members` has for you"


def tunnel_command(project: str, zone: str, vm: str) -> list[str]:
    """Return the ProxyCommand that `gcloud compute ssh --tunnel-through-iap` uses."""
    place = f"--project={project}", f"--zone={zone}"
    tunnel = "compute", "start-iap-tunnel", vm, "22", "--listen-on-stdin"
    return [_program(), *tunnel, *place, "--verbosity=warning"]


def describe_vm(tunnel: Sequence[str]) -> dict[str, Any]:
    """Return the VM that a command from `tunnel_command` leads to."""
    place = [word for word in tunnel if word.startswith(("--project=", "--zone="))]
    return _ask([tunnel[0], "compute", "instances", "describe", *tunnel[3:4], *place])


def become(tunnel: Sequence[str]) -> None:
    """Hand this process's standard input and output over to the tunnel."""
    try:
        if os.name == "nt":  # There, `exec` would end the process that ssh waits for.
            raise SystemExit(subprocess.call(tunnel))
        os.execv(tunnel[0], list(tunnel))
    except OSError as error:
        message = f"cannot run {tunnel[0]}: {error.strerror}"
        raise UserError(message, "run `clustergen ssh-config` again") from None


def add_key(project: str, public_key: Path) -> str:
    """Add a key to the user's OS Login profile, unless it is there. Return their Linux name."""
    words = "compute", "os-login", "ssh-keys", "add", f"--key-file={public_key}"
    answer = _ask([_program(), *words, f"--project={project}"])
    accounts = [
        account
        for account in answer.get("loginProfile", {}).get("posixAccounts", ())
        if account.get("username") and account.get("operatingSystemType") != "WINDOWS"
    ]
    if not accounts:
        raise UserError(f"OS Login has no Linux user for your account in {project}", _SIGN_IN)
    return str(min(accounts, key=lambda account: not account.get("primary"))["username"])


def _program() -> str:
    if found := shutil.which("gcloud"):
        return str(Path(found).absolute())
    raise UserError(
        "gcloud is not installed, and ssh needs its tunnel to reach the cluster",
        f"install it from https://cloud.google.com/sdk/docs/install, and {_SIGN_IN}",
    )


def _ask(argv: Sequence[str]) -> dict[str, Any]:
    name = " ".join(("gcloud", *argv[1:4]))
    try:
        done = subprocess.run(
            [*argv, "--format=json", "--quiet"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_ANSWER_SECONDS,
        )
    except OSError as error:
        raise UserError(f"cannot run {argv[0]}: {error.strerror}", "install it again") from None
    except subprocess.TimeoutExpired:
        message = f"`{name}` gave no answer in {_ANSWER_SECONDS} seconds"
        raise UserError(message, "check your network, and try again") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())[-600:]
        raise UserError(f"`{name}` failed: {said}", _SIGN_IN)
    try:
        return dict(json.loads(done.stdout))
    except (ValueError, TypeError):
        raise UserError(f"`{name}` printed no JSON", "run `gcloud components update`") from None
