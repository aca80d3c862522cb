"""These tests check what `cp`, `ls` and `rm` refuse before they reach the share."""

import shlex
from pathlib import Path

import pytest

from clustergen import pipeline
from clustergen.errors import UserError
from clustergen.workloads.model import require_share

from support.specs import TODAY, spec

ADA = [{"name": "ada", "email": "ada@example.org"}]
FOLDERS = [{"name": "shared", "access": "write"}, {"name": "datasets", "access": "read"}]
DEAD = """\
current-context: c
contexts: [{name: c, context: {cluster: c}}]
clusters: [{name: c, cluster: {server: "http://127.0.0.1:9"}}]
"""


def share_of(is_member, **keys):
    cluster = pipeline.check(spec(members=ADA, **keys).encode(), TODAY).spec
    return require_share(cluster, cluster.members[0] if is_member else None, "cp")


@pytest.mark.parametrize("mount_path", ["/fs", "/fs/", "//fs"])
@pytest.mark.parametrize(
    ("typed", "path", "shown"),
    [
        (":", "/fs/ada", ":"),
        (":~/a//b/", "/fs/ada/a/b", ":a/b"),
        (":~a", "/fs/ada/~a", ":~a"),
        (":../shared/x", "/fs/shared/x", ":/fs/shared/x"),
        ("://fs/ada/.x", "/fs/ada/.x", ":.x"),
    ],
)
def test_a_path_is_relative_to_ones_own_folder_or_as_a_job_sees_it(mount_path, typed, path, shown):
    share = share_of(True, nfs={"mount_path": mount_path})
    assert (share.resolve(typed, for_writing=True), share.shown(path)) == (path, shown)


@pytest.mark.parametrize(
    ("is_member", "typed"),
    [
        (True, ":/fs/adam"),
        (True, ":.."),
        (True, ":/fs/datasets/x"),
        (False, ":/tmp"),
        (False, ":.."),
    ],
)
def test_nothing_is_written_where_one_may_not(is_member, typed):
    with pytest.raises(UserError):
        share_of(is_member, nfs={"folders": FOLDERS}).resolve(typed, for_writing=True)


def test_a_cluster_with_no_share_says_so():
    with pytest.raises(UserError, match="cp needs a share"):
        share_of(True)


def test_the_habit_of_rm_rf_gets_a_hint(cli):
    result = cli("rm", "-rf", ":a")
    assert (result.status, "rm --yes" in result.err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("cp cluster.yaml copy", 2, "begins with `:`"),
        ("cp cluster.yaml :a .", 2, "some sources"),
        ("cp '' :", 2, "empty"),
        ("cp missing :", 1, "'missing'"),
        ("rm cluster.yaml", 2, ":cluster.yaml"),
        *((line, 1, "cannot reach the cluster") for line in ("cp -r . :a", "ls", "rm :a")),
    ],
)
def test_a_mistake_has_a_clear_error(cli, set_today, line, status, said):
    set_today(TODAY)
    Path("cluster.yaml").write_text(spec(nfs={}))
    Path("config").write_text(DEAD)
    result = cli(*shlex.split(line), "--kubeconfig=config", "--format=json")
    assert (result.status, said in " ".join(result.json["error"].values())) == (status, True)
