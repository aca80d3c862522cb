"""These tests make rarer changes to `members`, with real Terraform and a real control plane."""

from pathlib import Path

import pytest
import yaml

from clustergen.components.members.objects import network_policy

from support import cloudwise, controller, lab
from support.edits import SHARED, provide_for
from support.google import shared_vpc
from support.kubernetes import eventually
from support.lab import edit, words
from support.members import (
    ADA,
    BOB,
    BUCKETS,
    EVE,
    EVE_B,
    User,
    allowed,
    granted,
    inline,
    job,
    on_the_share,
    pod,
    wait_until_ready,
)
from support.specs import EXISTING, ROOT, TODAY

pytestmark = [pytest.mark.long]

BARE = {"pools": [], "nfs": None}
ON_THE_SHARE = on_the_share("train")
# What a release that let members see everything rendered for ADA and EVE. Never regenerate it.
EARLIER = ROOT / "tests" / "support" / "earlier" / "k8s"


@pytest.fixture
def apply(cli):
    def run(*flags):
        result = cli("apply", "--yes", *flags)
        assert result.status == 0, result.said
        return words(result.out)

    return run


def has_access(plane, member):
    return bool(allowed(plane, member["email"], f"get pods {member['name']}", "list nodes"))


def planned(cli):
    result = cli("plan", "--format", "json")
    assert result.status == 0, result.said
    return {change["what"]: change["action"] for change in result.json["kubernetes"]}


def test_the_last_member_goes_and_comes_back(unbuilt, cli, apply, google, kubernetes):
    edit(**BARE, members=[ADA])
    apply()
    assert "No changes." in cli("plan").out
    edit(**BARE, members=[{"name": "lovelace", "email": ADA["email"]}])
    apply()
    assert granted(google, "clustergen_members_") == {"user:ada@example.org"}
    assert allowed(kubernetes, ADA["email"], "get pods ada", "get pods lovelace") == [
        "get pods lovelace"
    ]

    edit(**BARE)
    stranger = str(kubernetes.config_for("stranger"))
    refused = cli("apply", "--yes", "--kubeconfig", stranger)
    assert (refused.status, "may still have rights" in refused.err) == (1, True), refused.said
    assert "lovelace is no longer a member" in apply()
    assert (has_access(kubernetes, ADA), granted(google, "clustergen_members_")) == (False, set())
    assert "No changes." in cli("plan").out
    assert "exceeded quota" in User(kubernetes).create("ada", pod())

    edit(**BARE, members=[{"name": "ada", "email": ADA["email"]}])
    apply()
    ada = User(kubernetes, ADA["email"])
    eventually(lambda: not ada.create("ada", pod(gpus=64)), "the end of her cap")
    edit(**BARE, members=[BOB])
    assert "keeps their rights inside the cluster" in apply("--skip-kubernetes")
    assert cli("destroy", "--yes").status == 0
    assert (granted(google, "clustergen_members_"), lab.left(google)) == (set(), [])


def test_an_upgrade_says_what_members_stop_seeing(built, cli, apply, kubernetes):
    edit(members=[ADA, EVE])
    apply("--skip-kubernetes")
    kubernetes.kubectl("apply", "--server-side", "--field-manager=clustergen", "-f", EARLIER)
    kubernetes.kubectl("create", "namespace", "eve-first")
    wait_until_ready(kubernetes)
    ada, eve = User(kubernetes, ADA["email"]), User(kubernetes, EVE["email"])
    whole, own = (
        job("whole", on_the_share("p", {})),
        job("own", on_the_share("p", {"subPath": "ada"})),
    )
    nightly = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}}
    nightly["spec"] = {"schedule": "@yearly", "jobTemplate": {"spec": whole["spec"]}}
    hers = network_policy("open", egress=[{}])
    assert ada.create("ada", whole, own, nightly, hers, keep=True) == ""
    learners = (inline("/data", name="whole"), inline("/data/eve", name="own"))
    assert eve.create("eve-first", *learners, keep=True) == ""
    assert allowed(kubernetes, EVE["email"], "get pods ada", "list jobs.batch") != []

    plan = cli("plan", "--format", "json").json
    assert plan["changes"] == []
    assert {change["action"] for change in plan["kubernetes"]} == {"create", "update"}
    said = words(cli("plan").out)
    assert "stop seeing everything on the share but their own /fs/NAME and /fs/shared" in said
    assert "until they end or you delete them: Pod eve-first/whole and Job ada/whole !" in said
    assert "are changed: CronJob ada/nightly !" in said
    assert "reach the file server: NetworkPolicy ada/open" in said
    assert "until they run `clustergen export surreal --write`" in said
    apply()
    assert ("!" in cli("plan").out, planned(cli)) == (False, {})
    assert allowed(kubernetes, EVE["email"], "get pods ada", "list jobs.batch") == []
    eventually(lambda: "subPath: ada" in ada.create("ada", on_the_share("p", {})), "the policy")
    assert len(kubernetes.get("jobs", "-nada")["items"]) == 2

    (before,) = kubernetes.get("jobs")["items"]
    edit(members=[ADA, EVE], nfs={"folders": [{"name": "datasets"}]})
    assert planned(cli)["Job default/clustergen-folders"] == "update"
    assert "Members stop seeing /fs/shared." in apply()
    (after,) = kubernetes.get("jobs")["items"]
    assert after["metadata"]["name"] != before["metadata"]["name"]


def test_an_experiment_is_read_only_while_its_owner_has_surreal(built, apply, kubernetes):
    def readers():
        people = (EVE["email"], "new@example.org", EVE_B["email"])
        spaces = ("eve-first", "eve-b-first")
        return [allowed(kubernetes, who, *(f"get pods {s}" for s in spaces)) for who in people]

    edit(members=[EVE, EVE_B | {"surreal": True}])
    apply()
    for name in ("eve-first", "eve-b-first"):
        kubernetes.kubectl("create", "namespace", name)
    with controller.running(kubernetes):
        eventually(
            lambda: readers() == [["get pods eve-first"], [], ["get pods eve-b-first"]], "both"
        )

    edit(members=[EVE | {"email": "new@example.org"}])
    apply()
    assert readers() == [[], [], []]
    with controller.running(kubernetes):
        eventually(lambda: readers()[1], "her new address")
    assert readers() == [[], ["get pods eve-first"], []]


def test_a_namespace_is_handed_over_only_on_request(built, cli, apply, google, kubernetes):
    apply()  # so that the state has this control plane's address
    google.requests.clear()
    kubernetes.kubectl("create", "namespace", "ada")
    edit(members=[ADA])
    refused = cli("apply", "--yes")
    assert (refused.status, google.writes()) == (1, []), refused.said
    kubernetes.kubectl(*refused.err.split("`kubectl ")[1].partition("`")[0].split())
    apply()
    assert has_access(kubernetes, ADA)


def test_plan_and_diff_agree_and_a_failure_defeats_no_removal(built, cli, apply, kubernetes):
    edit(members=[ADA, BOB | {"surreal": True}, EVE])
    apply()
    Path("old.yaml").write_text(Path("cluster.yaml").read_text())
    edit(members=[BOB | {"gpus": 1}, EVE, {"name": "new", "email": "new@example.org"}])
    foreseen = cli("diff", "old.yaml", "cluster.yaml", "--format", "json").json["resources"]
    assert planned(cli) == {e["what"]: e["action"] for e in foreseen if e["group"] == "Kubernetes"}

    Path("k8s/a.yaml").write_text("{apiVersion: v1, kind: Namespace, metadata: {name: Bad}}")
    assert cli("apply", "--yes").status == 1
    assert not has_access(kubernetes, ADA)
    asked = [allowed(kubernetes, m["email"], "create namespaces") for m in (BOB, EVE)]
    assert asked == [[], ["create namespaces"]]


def test_an_administrator_can_be_a_member_who_uses_surreal(built, apply, kubernetes):
    bind = ("--clusterrole=cluster-admin", f"--user={EVE['email']}")
    kubernetes.kubectl("create", "clusterrolebinding", "boss", *bind)
    edit(members=[EVE, BOB | {"surreal": True}])
    apply()
    eventually(lambda: User(kubernetes, BOB["email"]).create("default", pod()), "the policy")
    edit(members=[EVE, ADA])
    apply("--kubeconfig", str(kubernetes.config_for(EVE["email"])))
    assert has_access(kubernetes, ADA)


def test_a_moved_share_waits_for_former_members_too(built, cli, apply, kubernetes):
    def paths():
        volumes = kubernetes.get("pv")["items"]
        return {volume["metadata"]["name"]: volume["spec"]["nfs"]["path"] for volume in volumes}

    edit(members=[ADA, BOB])
    apply()
    wait_until_ready(kubernetes)
    assert User(kubernetes).create("ada", ON_THE_SHARE, keep=True) == ""
    eventually(lambda: kubernetes.get("pods")["items"], "the pod that makes the folders")
    edit(members=[BOB], nfs={"path": "/results"})
    assert "mounted by Pod ada/train" in cli("plan").err
    kubernetes.kubectl("delete", "pod", "train", "-nada", "--force")
    apply()
    moved = dict.fromkeys(("nfs", "nfs-bob", "nfs-clustergen-system"), "/results")
    assert paths() == moved | {"nfs-ada": "/data"}

    kubernetes.kubectl("delete", "namespace", "bob")  # which releases its volume
    edit(members=[ADA, BOB], nfs={"path": "/results"})
    apply()
    wait_until_ready(kubernetes)
    assert set(paths().values()) == {"/results"}


def test_filestores_volumes_follow_the_members_and_a_restore(unbuilt, cli, apply, kubernetes):
    def servers():
        return [volume["spec"]["nfs"]["server"] for volume in kubernetes.get("pv")["items"]]

    edit(pools=[], nfs={"type": "filestore"}, members=[ADA])
    apply()
    edit(pools=[], nfs={"type": "filestore"}, members=[ADA, BOB])
    assert planned(cli)["PersistentVolume nfs-bob"] == "create"
    apply()
    wait_until_ready(kubernetes)
    before = servers()

    assert cli("snapshots", "create", "monday").status == 0
    assert User(kubernetes).create("bob", ON_THE_SHARE, keep=True) == ""
    assert "in use by Pod bob/train" in cli("snapshots", "restore", "monday", "--yes").err
    kubernetes.kubectl("delete", "pod", "train", "-nbob", "--force")
    restored = cli("snapshots", "restore", "monday", "--yes")
    assert restored.status == 0, restored.said
    assert "replace in Kubernetes: PersistentVolume nfs, PersistentVolume nfs-a" in words(
        restored.out
    )
    wait_until_ready(kubernetes)
    assert servers() == [servers()[0]] * 4 != before


def test_a_shared_vpcs_filestore_is_out_of_members_reach(unbuilt, cli, apply, google, kubernetes):
    provide_for(google)
    shared_vpc.grant_agents(google, "host-project")
    shared_vpc.connect_services(google, "host-project")
    keys = {"pools": [], "nfs": {"type": "filestore"}}
    keys["network"] = EXISTING | {"existing": EXISTING["existing"] | SHARED}
    edit(**keys, members=[ADA])
    apply()
    edit(**keys, members=[ADA, BOB])
    assert planned(cli)["NetworkPolicy bob/clustergen-member"] == "create"
    apply()
    server = kubernetes.get("pv/nfs")["spec"]["nfs"]["server"]
    policies = kubernetes.get("networkpolicies", "-A")["items"]
    holes = [policy["spec"]["egress"][0]["to"][0]["ipBlock"]["except"] for policy in policies]
    assert (holes, planned(cli)) == ([[f"{server}/32"]] * 2, {})


def test_an_imported_cluster_takes_members(cli, apply, google, kubernetes, set_today):
    set_today(TODAY)
    cloudwise.build(google, cloudwise.document())
    assert cli("import", "lab.tf.json").status == 0
    apply()
    google.add_bucket("my-data")
    data = yaml.safe_load(Path("cluster.yaml").read_text())
    Path("cluster.yaml").write_text(yaml.safe_dump(data | {"members": [ADA]}))
    changes = cli("plan", "--format", "json").json["changes"]
    assert {change["action"] for change in changes} == {"create"}
    assert "This cluster enforces no NetworkPolicy" in cli("plan").out
    Path("cluster.yaml").write_text(yaml.safe_dump(data | {"members": [ADA], "buckets": BUCKETS}))
    apply()
    assert (has_access(kubernetes, ADA), len(granted(google, "workloadIdentityUser"))) == (True, 2)
