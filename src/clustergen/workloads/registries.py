"""This module names image registries, and writes a login as the kubelet reads it."""

import json
import re

from clustergen.errors import UsageError

DOCKER_HUB = "docker.io"

_DOCKER_HUB_NAMES = (
    DOCKER_HUB,
    "index.docker.io",
    "registry-1.docker.io",
    "registry.hub.docker.com",
    "hub.docker.com",
)
_LABEL = r"[a-z0-9]+(?:-+[a-z0-9]+)*"
_HOST = re.compile(rf"{_LABEL}(?:\.{_LABEL})*(?::[0-9]{{1,5}})?")


def host_of_image(image: str) -> str:
    """Return the image's registry, under the one name that its login has."""
    first, slash, _ = image.lower().partition("/")
    if not slash or not re.search(r"[.:]|^localhost$", first):
        return DOCKER_HUB
    host = first.removesuffix(":443")
    return DOCKER_HUB if host in _DOCKER_HUB_NAMES else host


def host_in(text: str) -> str:
    """Return the registry that a host, a URL or an image names, or "" if the text is none."""
    address = re.sub(r"^(https?|docker|oci)://", "", text.strip().lower()).rstrip("/")
    first, slash, _ = address.partition("/")
    # A lone word such as ghcr would count as an image, and send its password to Docker Hub.
    if len(first) > 200 or not _HOST.fullmatch(first) or not (slash or "." in first):
        return ""
    return host_of_image(f"{address}/")


def require_host(text: str) -> str:
    if host := host_in(text):
        return host
    raise UsageError(
        "that is not a registry's host",  # The text is not quoted, since a URL may have a password.
        "give a host such as ghcr.io or docker.io, or an image's full name, with no user name",
    )


def docker_config(host: str, username: str, password: str) -> str:
    """Return the login for each of the registry's names, with an anonymous one beside it.

    The kubelet tries every login that matches, but never goes without one. So a mistyped or expired
    password would also keep public images from being pulled, including the one that starts a job.
    """
    names = list(_DOCKER_HUB_NAMES) if host == DOCKER_HUB else [host]
    names += [] if ":" in host else [f"{host}:443"]
    logins = {name: {"username": username, "password": password} for name in names}
    return json.dumps({"auths": logins | {f"https://{name}": {} for name in names}})


def hosts_in_config(config: bytes) -> set[str]:
    try:
        document = json.loads(config)
        return {host_in(name) for name in document.get("auths", document)} - {""}
    except (ValueError, TypeError, AttributeError):
        return set()


def pull_hint(image: str) -> str:
    """Return what to do about an image that its registry refuses. The image may be unknown."""
    host = (host_in(f"{host_of_image(image)}/x") if image else "") or "HOST"
    if re.fullmatch(r"(\w+\.)?gcr\.io|[\w-]+-docker\.pkg\.dev", host):
        return "check the image's name and tag; a private one needs its project in `registries`"
    return (
        "check the image's name and tag; if it is private, give a current login with "
        f"`clustergen secret registry {host}`, and submit again"
    )
