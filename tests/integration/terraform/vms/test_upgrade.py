"""A sweep that the last release launched, with its wrapper on the VMs, still works."""

import pytest

from support import lab, sweeps
from support.boot import USER, wait_for
from support.google import hurry
from support.lab import words
from support.specs import TODAY

SCRIPT = """\
#!/bin/sh
echo "$method $steps, attempt $CLUSTERGEN_ATTEMPT"
[ "$method.$CLUSTERGEN_ATTEMPT" != b.1 ] || sleep 60
"""
KEYS = {
    "matrix": {"method": ["a", "b", "c"]},
    "repeats": None,
    "run_as": USER,
    "metadata": {"steps": 100},
}


@pytest.mark.parametrize(
    "logs",
    [None, pytest.param("gs://my-bucket/runs", marks=pytest.mark.long)],
    ids=["no logs", "logs"],
)
def test_an_upgrade_replaces_no_vm_and_keeps_every_run(
    folder, released, google, cli, vm_of, set_today, logs
):
    set_today(TODAY)
    hurry(folder)
    sweeps.prepare(google)
    sweeps.write(SCRIPT, **KEYS, logs=logs)
    released("apply", "--yes")
    done, preempted = (vm_of(lab.thing(google, "instances", f"s-{m}-0")) for m in "ab")
    assert done.boot().finish()
    preempted.boot()
    wait_for(lambda: any(p.read_text() for p in preempted.root.glob("var/lib/*/*/output-*")))
    preempted.interrupt()
    states = {"s-a-0": "done", "s-b-0": "preempted", "s-c-0": "running"}
    assert sweeps.states(cli) == states

    before = lab.identities(google)
    upgraded = cli("apply", "--yes", "--format", "json")
    assert (upgraded.status, upgraded.json["summary"]["destroy"], upgraded.json["stale"]) == (
        0,
        0,
        [],
    )
    assert before.items() <= lab.identities(google).items()
    assert (sweeps.states(cli), sweeps.started(google)) == (states, [])
    assert "unknown" in sweeps.runs(cli)["s-a-0"]["detail"]
    assert [(r["inputs"], r["inputs_unknown"]) for r in sweeps.runs(cli).values()] == [
        (None, True)
    ] * 3
    assert cli("vms", "logs", "s-a-0").out == "a 100, attempt 1\n"

    assert cli("vms", "restart", "--yes").status == 0
    assert preempted.boot().finish()
    assert preempted.output() == "b 100, attempt 1\nb 100, attempt 2\n"

    # Whatever it ran with, it was not what the spec says after this edit.
    sweeps.write(SCRIPT, **KEYS | {"metadata": {"steps": 200}}, logs=logs)
    assert list(sweeps.states(cli).values()) == ["stale", "stale", "running"]
    rerun = cli("vms", "rerun", "s-a-0", "--yes", "--format", "json")
    assert (rerun.status, len(rerun.json["snapshots"])) == (0, 1)
    assert "--no-snapshot" in " ".join(rerun.json["notes"])
    (snapshot,) = google.find("compute/.+/snapshots/s-a-0-before-rerun-*").values()
    assert snapshot["sourceDisk"].endswith("/disks/s-a-0")
    again = vm_of(lab.thing(google, "instances", "s-a-0"))
    assert (again.boot().finish(), again.output()) == (True, "a 200, attempt 1\n")
    assert list(sweeps.states(cli).values()) == ["done", "stale", "running"]

    destroyed = words(cli("destroy", "--yes").out)
    assert "the disks of s-b-0 and s-c-0" in destroyed
    assert "s-a-0-before-rerun-" in destroyed
