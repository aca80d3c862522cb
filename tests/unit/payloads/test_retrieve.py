"""The program that copies from a backup runs here on two plain folders."""

import json
import os
import signal
import subprocess
import sys

import pytest

from clustergen.package_data import PACKAGE

from support.kubernetes import eventually
from support.tools import run, write_files

pytestmark = pytest.mark.slow


@pytest.fixture
def backup(tmp_path):
    write_files(tmp_path / "backup", {"ada/runs/a": "old a", "ada/runs/b": "old b", "bo/x": "his"})
    return tmp_path / "backup"


@pytest.fixture
def share(tmp_path):
    write_files(tmp_path / "share", {"ada/mine": "", "bo/x": "his"})
    return tmp_path / "share"


def command(backup, share, *paths):
    request = json.dumps({"paths": paths, "suffix": ".from-s"})
    return [sys.executable, "-IS", PACKAGE / "payloads/retrieve.py", backup, share, request]


def get(backup, share, *paths, **options):
    reports = map(json.loads, run(*command(backup, share, *paths), **options).splitlines())
    return [each.get("target") or (each["cause"], each["detail"]) for each in reports]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def with_program(name, script, folder):
    write_files(folder, {f"bin/{name}": f"#!/bin/sh\n{script}\n"})
    (folder / "bin" / name).chmod(0o755)
    return os.environ | {"PATH": f"{folder}/bin:{os.environ['PATH']}"}


def test_a_name_that_is_taken_is_never_overwritten(backup, share):
    long = "é" * 127
    for top in (backup, share):
        write_files(top, {f"ada/{long}": top.name})
    paths = ("ada/runs/a", "ada/runs/b", "ada/runs/a", "ada/runs/a", "ada/runs", f"ada/{long}")
    assert get(backup, share, *paths, "ada") == [
        *("ada/runs/a", "ada/runs/b", "ada/runs/a.from-s", "ada/runs/a.from-s-2"),
        *("ada/runs.from-s", f"ada/{'é' * 124}.from-s", "ada/ada.from-s"),
    ]
    assert (share / "ada" / long).read_text() == "share"
    assert names(share) == ["ada", "bo"]


def test_links_and_odd_names_are_kept(backup, share):
    odd = os.fsdecode(b"-\xff\n")
    (backup / "ada/runs" / odd).hardlink_to(backup / "ada/runs/a")
    (backup / "ada/latest").symlink_to("/fs/bo/x")
    (backup / "ada/runs/broken").symlink_to("nowhere")
    get(backup, share, "ada/runs", "ada/latest", f"ada/runs/{odd}")
    assert (share / "ada/runs" / odd).samefile(share / "ada/runs/a")
    assert (share / "ada/runs" / f"{odd}.from-s").read_text() == "old a"
    links = [str((share / "ada" / name).readlink()) for name in ("latest", "runs/broken")]
    assert links == ["/fs/bo/x", "nowhere"]


def test_no_link_leads_into_another_members_folder(backup, share):
    (backup / "ada/his").symlink_to("../bo")
    (share / "ada/runs").symlink_to("../bo")
    assert get(backup, share, "ada/his/x", "ada/runs/a") == [
        ("link", "ada/his"),
        "ada/runs.from-s/a",
    ]
    assert (names(share / "bo"), (share / "ada/his").exists()) == (["x"], False)


def test_a_missing_path_names_the_nearest(backup, share):
    found = get(backup, share, "ada/rnus/a", "ada/runs/a/below", f"ada/{'x' * 300}")
    assert found == [("missing", "ada/runs"), ("missing", ""), ("missing", "")]


def test_a_copy_that_would_fill_the_share_is_not_begun(backup, share, tmp_path):
    huge = with_program("du", f"echo {2**60}", tmp_path)
    assert get(backup, share, "ada/runs", env=huge) == [("no-room", str(2**60))]


def test_a_copy_that_fails_or_is_stopped_leaves_nothing(backup, share, tmp_path):
    before, half = sorted(share.rglob("*")), 'echo half >"$4"'
    failing = with_program("cp", f"{half}; echo No space >&2; exit 1", tmp_path)
    assert get(backup, share, "ada/runs/a", env=failing) == [("failed", "No space")]
    assert sorted(share.rglob("*")) == before

    slow = with_program("cp", f"{half}; exec sleep 600", tmp_path)
    with subprocess.Popen(command(backup, share, "ada/runs/a"), env=slow) as child:
        eventually(lambda: list(share.rglob("a")), "the copy", 0.02)
        child.send_signal(signal.SIGTERM)
    assert sorted(share.rglob("*")) == before


def test_only_an_abandoned_half_copy_is_deleted(backup, share):
    write_files(share, {".clustergen-get-killed/a": "", ".clustergen-get-running/a": ""})
    os.utime(share / ".clustergen-get-killed", (0, 0))
    get(backup, share, "ada/runs")
    assert names(share) == [".clustergen-get-running", "ada", "bo"]
