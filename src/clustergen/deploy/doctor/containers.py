"""These checks cover the Docker that runs a cluster of `runtime: compose`."""

import io
import os
from collections.abc import Iterator

from dotenv import dotenv_values

from clustergen.clients import docker
from clustergen.clients.workspace import Workspace
from clustergen.deploy.doctor.findings import Finding
from clustergen.errors import UserError

_RUNTIME, _NVIDIA = "CLUSTERGEN_RUNTIME", "nvidia"


def check(workspace: Workspace, has_gpus: bool, is_server: bool) -> Iterator[Finding]:
    """`is_server` says that the spec describes this host, and is not only tried on it."""
    try:
        yield Finding("compose", "ok", f"Docker Compose {docker.compose_version()}")
    except UserError as error:
        yield Finding("compose", "error", error.message, error.hint)
    try:
        yield Finding("docker", "ok", f"Docker Engine {docker.engine_version()}")
        if has_gpus:
            yield _check_gpus(workspace, is_server)
        if is_server and docker.cgroup_version() != "2":
            message = "Docker uses cgroup v1, so only CUDA_VISIBLE_DEVICES keeps a job to its GPUs"
            yield Finding("cgroups", "warning", message, "boot the host with cgroup v2")
    except UserError as error:
        yield Finding("docker", "error", error.message, error.hint)


def _check_gpus(workspace: Workspace, is_server: bool) -> Finding:
    text = (workspace.read(".env") or b"").decode(errors="replace")
    chosen = os.environ.get(_RUNTIME, dotenv_values(stream=io.StringIO(text)).get(_RUNTIME))
    default, *runtimes = docker.runtimes()
    if chosen and chosen not in runtimes:
        hint = f"run `nvidia-ctk runtime configure` and restart Docker, or unset {_RUNTIME}"
        return Finding("gpus", "error", f"Docker has no runtime named {chosen}", hint)
    if _NVIDIA in (chosen or default):
        return Finding("gpus", "ok", "jobs get the host's GPUs, through NVIDIA's runtime")
    if not is_server:
        return Finding("gpus", "ok", "jobs get stand-in GPUs")
    hint = f"put {_RUNTIME}={_NVIDIA} in {workspace.display_path('.env')}"
    if _NVIDIA not in runtimes:
        hint = f"install NVIDIA's container toolkit, and {hint}"
    return Finding("gpus", "warning", "jobs get stand-in GPUs, not the host's", hint)
