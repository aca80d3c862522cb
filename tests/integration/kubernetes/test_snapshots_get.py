"""`snapshots get` copies real files on a real node, from the fake Google's snapshots."""

import os
import shutil
import signal
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support import backups
from support.cluster import cluster
from support.data import DISK, add_disk, add_share, days_ago
from support.kubernetes import eventually
from support.lab import JSON, in_background, press_ctrl_c
from support.tools import run, write_files

ODD = "-a $(HOSTNAME) $$ 'é\n*"
LABEL = "clustergen-temporary"


@pytest.fixture
def with_mutating_policies(monkeypatch):
    monkeypatch.setattr(cluster, "API_FLAGS", (*cluster.API_FLAGS, *backups.API_FLAGS))


@pytest.fixture
def lab(with_mutating_policies, lab_on_nodes, google):
    add_disk(google)
    lab_on_nodes.backups = backups.Backups(lab_on_nodes.cluster, google)
    return lab_on_nodes


def mondays_files(top):
    write_files(top, {"ada/model.pt": "monday", f"ada/runs/1/{ODD}": "odd", "bo/notes": "his"})
    for path in (top / "ada/runs", top / "ada/model.pt"):
        os.chown(path, 1234, 5678)
        path.chmod(0o2750)
        os.utime(path, (1e9, 1e9))


def leftovers(lab, google):
    found = lab.plane.get("pv,pvc,jobs,pods,leases", "-A", f"-l{LABEL}")["items"]
    volumes = [*google.names("disks"), *google.names("filestores")]
    staging = [path.name for path in lab.share.glob(".clustergen-get-*")]
    return [item["kind"] for item in found] + [v for v in volumes if "-get-" in v] + staging


@contextmanager
def getting(lab, line):
    with in_background("snapshots", "get", *line.split(), "--yes", lab.flag("")) as child:
        try:
            yield child
        finally:
            child.kill()


def test_files_come_back_from_a_disks_snapshot(lab, google):
    image = lab.backups.add_disk_snapshot("monday", mondays_files)
    assert "needs_recovery" in run("dumpe2fs", "-h", image)
    write_files(lab.share, {"ada/model.pt": "today"})

    google.denied_permissions = {"compute.snapshots.list"}
    refused = lab.run("ada", f"snapshots get monday :model.pt --yes {JSON}")
    assert refused.json["error"]["hint"].endswith("snapshots get monday /fs/ada/model.pt")
    google.denied_permissions = set()
    assert "--update-addons" in lab.run("", "snapshots get monday ada --yes").err
    lab.backups.install_disk_driver("us-central1-a")
    assert lab.run("", "snapshots get monday ../bo/notes --member ada --yes").status == 1
    assert lab.run("", "snapshots get monday /fs --yes").status == 2
    unasked = lab.run("", "snapshots get monday ada")
    assert (unasked.status, "$0.014 an hour" in " ".join(unasked.out.split())) == (1, True), (
        unasked.said
    )
    assert google.writes() == []

    google.fail("DELETE", "disks/lab-get", 400, "In use", "resourceInUseByAnotherResource")
    paths = f':model.pt "runs/1/{ODD}" /fs/bo/notes modle.pt'
    got = lab.run("", f"snapshots get monday --member ada {paths} --yes {JSON}")
    assert {each["path"]: each["target"] for each in got.json["copied"]} == {
        "/fs/ada/model.pt": "/fs/ada/model.pt.from-monday",
        f"/fs/ada/runs/1/{ODD}": f"/fs/ada/runs/1/{ODD}",
        "/fs/bo/notes": "/fs/bo/notes",
    }, got.said
    assert (got.status, [each["cause"] for each in got.json["failed"]]) == (1, ["missing"])
    ada = lab.share / "ada"
    texts = [(ada / n).read_text() for n in ("model.pt", "model.pt.from-monday", f"runs/1/{ODD}")]
    assert texts == ["today", "monday", "odd"]
    for kept in map(os.stat, (ada / "runs", ada / "model.pt.from-monday")):
        assert (kept.st_uid, kept.st_gid, kept.st_mode & 0o7777) == (1234, 5678, 0o2750)
        assert kept.st_mtime == 1e9
    assert leftovers(lab, google) == []
    assert all("-get-" in request.subject for request in google.writes())

    # Ctrl-C comes while the pod waits to write.
    with ExitStack() as stalled, getting(lab, "monday bo") as child:
        stalled.enter_context(lab.cluster.stalled_share())
        running = ("pods", f"-l{LABEL}", "--field-selector=status.phase=Running")
        eventually(lambda: lab.plane.get(*running)["items"], "the pod that copies")
        assert lab.run("", f"job list --all {JSON}").json["jobs"] == []
        press_ctrl_c(child)
        eventually(lambda: not lab.plane.get("jobs", f"-l{LABEL}")["items"], "the clean-up")
        press_ctrl_c(child)
        stalled.close()
        assert child.wait(120) == 130
    assert leftovers(lab, google) == []


@pytest.mark.long
def test_a_filestore_backup_and_every_way_to_be_stopped(lab, google, cli, tmp_path, monkeypatch):
    del google.things[DISK]
    add_share(google)
    google.add_subnet("my-project-123", "lab-net", "us-central1", "lab", "10.0.0.0/20")
    lab.use_spec(nfs={"type": "filestore"})
    lab.backups.add_filestore_backup("monday", mondays_files)

    google.fail_operation("POST", "instances/lab-get", "No quota")
    assert "No quota" in lab.run("", "snapshots get monday ada --yes").err
    assert leftovers(lab, google) == []

    making = google.stall("POST", "instances/lab-get")
    with getting(lab, "monday ada") as child:
        assert making.reached.wait(120)
        child.send_signal(signal.SIGTERM)
        next(line for line in child.stdout if "Deleting" in line)
        making.release()
        assert child.wait(120) == 130
    assert leftovers(lab, google) == []

    making = google.stall("POST", "instances/lab-get")
    with getting(lab, "monday ada") as child:
        assert making.reached.wait(120)
    making.release()
    listed = cli("snapshots", "list", JSON).json
    ((left,), aside) = listed["temporary"], listed["set_aside"]
    assert (left["monthly"] > 100, aside) == (True, [])

    # To a colleague in another folder, that command still seems to run.
    shutil.copy("cluster.yaml", tmp_path)
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        assert lab.run("", f"snapshots delete {left['name']}").status == 1
        Path("cluster.yaml").unlink()  # The cluster's own spec is enough.
        got = lab.run("", f"snapshots get {days_ago(1)[:10]} ada --yes {JSON}")
    assert got.json["copied"][0]["target"] == "/fs/ada/ada.from-monday", got.said
    assert (lab.share / "ada/ada.from-monday/model.pt").read_text() == "monday"
    assert leftovers(lab, google) == ["Lease", left["name"]]

    assert lab.run("", "snapshots get monday ada").status == 1
    assert leftovers(lab, google) == []
