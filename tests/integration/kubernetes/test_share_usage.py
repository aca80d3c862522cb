"""A real pod reports how full the share is, and `status` and `job submit` pass that on."""

import json

from support.kubernetes import eventually
from support.lab import JSON

SYSTEM = "--namespace=clustergen-system"
ACCOUNT = "--as=system:serviceaccount:clustergen-system:share-usage"


def test_a_member_is_warned_and_a_share_that_is_down_holds_nothing_up(lab_on_nodes):
    lab, plane = lab_on_nodes, lab_on_nodes.plane

    def share_once(user, holds):
        def look():
            share = lab.run(user, f"status {JSON}").json["share"]
            return share if share["state"] != "unknown" and holds(share) else None

        return eventually(look, "a report on the share", 2)

    empty = share_once("", lambda share: share["state"] == "current")
    assert (empty["percent"], empty["warning"], empty["free_bytes"] > 1.5e9) == (1, None, True)
    with lab.cluster.full_share(), lab.cluster.stalled_share():
        assert "nfs.size_gb" in share_once("ada", lambda share: share["percent"] == 100)["warning"]
        assert "Warning: The share is 100% full" in lab.run("ada", "status").out
        assert "100% full" in lab.submit("train", flags="--gpu l4").err
    assert not plane.succeeds("auth", "can-i", "patch", "records/controller", ACCOUNT)

    away = {"name": "share", "persistentVolumeClaim": {"claimName": "away"}}
    down = json.dumps({"spec": {"template": {"spec": {"volumes": [away]}}}})
    plane.kubectl("patch", "deployment/share-usage", SYSTEM, "-p", down)
    plane.kubectl(
        "delete", "replicasets", SYSTEM, "-lapp.kubernetes.io/name=clustergen-share-usage"
    )
    reporters = ("pods", SYSTEM, "-lapp.kubernetes.io/name=clustergen-share-usage")
    eventually(
        lambda: [pod["status"]["phase"] for pod in plane.get(*reporters)["items"]] == ["Pending"],
        "the reporter to wait",
    )
    plane.kubectl("patch", "record/share-usage", "--type=merge", '-p={"usage": {"measured": 0}}')
    status = lab.run("", f"status {JSON}").json
    assert (status["share"]["state"], status["waiting"]["pods"]) == ("old", 1)
    assert [pod["job"] for pod in lab.run("", f"why {JSON}").json["pods"]] == ["train"]
    (reporter,) = lab.run("", f"why clustergen-system/share-usage {JSON}").json["pods"]
    assert reporter["cause"] == "volume"

    plane.kubectl("delete", "record/share-usage")
    assert lab.run("ada", f"status {JSON}").json["share"]["state"] == "unknown"
