"""These objects run the reporter, which writes how full the share is into one Record.

It runs beside the controller, with a volume and a claim of its own, so it never holds a user's.
"""

from collections.abc import Mapping
from typing import Any

from clustergen.components.members.objects import CLAIM, Object, volume_for, volume_name
from clustergen.components.storage.spec import Nfs
from clustergen.kinds.gke.render import controller, rbac
from clustergen.kinds.gke.spec import Cluster

NAME = "share-usage"  # Its Deployment, its account and its Record have this name.
VOLUME = volume_name(controller.NAMESPACE)

_MOUNT_PATH = "/share"
_ROLE = rbac.role(
    f"clustergen-{NAME}",
    [rbac.rule("records", "create patch", controller.GROUP) | {"resourceNames": [NAME]}],
)


def objects(cluster: Cluster, nfs: Nfs) -> list[Object]:
    place = {"name": NAME, "namespace": controller.NAMESPACE}
    account = {"kind": "ServiceAccount", **place}
    # A mount is stale once the same address serves another disk, so that needs a new pod.
    watched = [nfs.disk_name, controller.program()]
    deployment = controller.deployment(
        cluster, NAME, "controller.share_usage", _MOUNT_PATH, watched
    )
    # The new pod must not wait for an old one that hangs on a share which has gone.
    deployment["spec"]["strategy"] = {"type": "RollingUpdate"}
    pod = deployment["spec"]["template"]["spec"]
    pod["terminationGracePeriodSeconds"] = 1
    pod["volumes"].append({"name": "share", "persistentVolumeClaim": {"claimName": CLAIM}})
    (container,) = pod["containers"]
    container["volumeMounts"].append({"name": "share", "mountPath": _MOUNT_PATH, "readOnly": True})
    container["resources"] = {
        "requests": {"cpu": "1m", "memory": "16Mi"},
        "limits": {"memory": "64Mi"},
    }
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": place},
        _ROLE,
        rbac.binding(_ROLE["metadata"]["name"], _ROLE, ()) | {"subjects": [account]},
        deployment,
    ]


def volume(share: Object) -> Object:
    return volume_for(controller.NAMESPACE, share)


def is_reporter(item: Mapping[str, Any]) -> bool:
    """Return whether this is the reporter's Deployment, or one of its pods."""
    place = item["metadata"]
    return bool(place.get("namespace") == controller.NAMESPACE and place["name"].startswith(NAME))
