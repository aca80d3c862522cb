"""The metadata server, and this cluster's VMs in Compute Engine."""

import json
import os
import time
import uuid
from contextlib import suppress
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from .cluster import Cluster

ADDRESSES = {
    "GCE_METADATA_HOST": "169.254.169.254",
    "GOOGLE_COMPUTE_CUSTOM_ENDPOINT": "https://compute.googleapis.com/compute/v1/",
}
METADATA, _COMPUTE = (os.environ.get(name, usual) for name, usual in ADDRESSES.items())
_ATTEMPTS = 6
_REPORT, _JOBS = "clustergen/setup", "clustergen/jobs"

Json = dict[str, Any]


class GoogleError(OSError):
    def __init__(self, reason: str, status: int = 0) -> None:
        super().__init__(reason)
        self.status = status


class Listing(NamedTuple):
    vms: dict[str, Json]  # by name
    unreachable: set[str]  # zones and regions, whose VMs are left out

    def lacks(self, zone: str) -> bool:
        return bool({zone, zone.rpartition("-")[0]} & self.unreachable)


def _send(request: Request) -> bytes:
    with build_opener(ProxyHandler({})).open(request, timeout=150) as answer:
        return bytes(answer.read())


def metadata(path: str, new: str | None = None) -> str:
    url = f"http://{METADATA}/computeMetadata/v1/instance/{path}"
    data, method = (None, "GET") if new is None else (new.encode(), "PUT")
    return _send(Request(url, data, {"Metadata-Flavor": "Google"}, method=method)).decode()


def attributes() -> dict[str, str]:
    return dict(json.loads(metadata("attributes/?recursive=true")))


def report(**fields: str) -> None:
    """How this VM's set-up went. An organisation may forbid guest attributes."""
    with suppress(OSError):
        metadata(f"guest-attributes/{_REPORT}", json.dumps(fields))


def report_jobs(counts: dict[str, list[int]]) -> None:
    """Publish each user's numbers of running and waiting jobs, for `destroy` to show."""
    with suppress(OSError):
        metadata(f"guest-attributes/{_JOBS}", json.dumps(counts))


def report_of(vm: Json) -> dict[str, str]:
    path = f"{_path(vm['selfLink'])}/getGuestAttributes"
    return dict(json.loads(_call("GET", path, None, variableKey=_REPORT)["variableValue"]))


def _call(method: str, path: str, body: Json | None = None, **query: str) -> Json:
    url, data = f"{_COMPUTE}{path}?{urlencode(query)}", body and json.dumps(body).encode()
    for attempt in range(_ATTEMPTS):
        time.sleep(2**attempt - 1)
        try:
            token = json.loads(metadata("service-accounts/default/token"))["access_token"]
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            return dict(json.loads(_send(Request(url, data or None, headers, method=method))))
        except HTTPError as error:
            said = error.read().decode(errors="replace")
            fault = GoogleError(_message(said), error.code)
            if error.code < 500 and error.code != 429 and "rateLimitExceeded" not in said:
                break
        except (OSError, HTTPException, ValueError) as error:
            fault = GoogleError(f"Google did not answer: {error}")
    raise fault


def _message(said: str) -> str:
    try:
        return str(json.loads(said)["error"]["message"])
    except (ValueError, LookupError, TypeError):
        return said[:200]


def _path(link: str) -> str:
    return link[link.index("projects/") :]


def _carry_out(method: str, path: str, body: Json | None = None, **query: str) -> None:
    operation = _call(method, path, body, requestId=str(uuid.uuid4()), **query)
    while operation["status"] != "DONE":
        time.sleep(1)
        operation = _call("POST", f"{_path(operation['selfLink'])}/wait")
    for error in operation.get("error", {}).get("errors", ()):
        raise GoogleError(f"{error['code']}: {error.get('message', '')}")


def nodes(cluster: Cluster) -> Listing:
    """List the nodes' VMs in every zone that Google can reach."""
    path = f"projects/{cluster.google['project']}/aggregated/instances"
    which = f"labels.{cluster.google['label']}={cluster.name}"
    query = {"filter": which, "returnPartialSuccess": "true"}
    found: dict[str, Json] = {}
    unreachable: list[str] = []
    while True:
        page = _call("GET", path, None, **query)
        unreachable += page.get("unreachables", ())
        for scope, listed in page.get("items", {}).items():
            found |= {vm["name"]: vm for vm in listed.get("instances", ())}
            if listed.get("warning", {}).get("code") == "UNREACHABLE":
                unreachable.append(scope)
        if "nextPageToken" not in page:
            return Listing(found, {scope.rpartition("/")[2] for scope in unreachable})
        query["pageToken"] = page["nextPageToken"]


def create(cluster: Cluster, name: str, zone: str, template: str, told: dict[str, str]) -> None:
    project = f"projects/{cluster.google['project']}"
    body = {"name": name, "metadata": {"items": [{"key": k, "value": told[k]} for k in told]}}
    source = f"{project}/global/instanceTemplates/{template}"
    try:
        _carry_out("POST", f"{project}/zones/{zone}/instances", body, sourceInstanceTemplate=source)
    except GoogleError as error:
        if error.status != 409:  # Slurm may ask twice
            raise


def delete(vm: Json) -> None:
    try:
        _carry_out("DELETE", _path(vm["selfLink"]))
    except GoogleError as error:
        if error.status != 404:
            raise
