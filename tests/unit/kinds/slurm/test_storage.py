"""`storage` is rendered, priced, counted and predicted."""

import pytest

from clustergen import pipeline
from clustergen.deploy import diff

from support import slurm
from support.specs import TODAY

STORAGE = {"home": {"quota_gb": 25}, "scratch": {"quota_gb": 50}}
SERVER, SCRATCH = "google_compute_instance.nfs", "google_compute_disk.nfs_scratch"


def checked(**keys):
    return pipeline.check(slurm.text(**keys), TODAY)


def effects(old, new):
    return {e.address: e for e in diff.compare(checked(**old), checked(**new), str).effects}


def with_scratch(**keys):
    return {"storage": STORAGE | {"scratch": keys}}


@pytest.mark.parametrize(("size", "home", "scratch"), [(100, 25, 50), (1000, 75, 300)])
def test_the_usual_quotas_give_no_warning(size, home, scratch):
    storage = {"home": {"quota_gb": home}, "scratch": {"quota_gb": scratch}}
    assert slurm.diagnose(nfs={"size_gb": size}, storage=storage) == []


def test_the_scratch_disk_is_priced_and_counted_against_googles_quota():
    without, added = checked(), checked(**with_scratch(size_gb=500))
    (item,) = (item for item in added.bill().items if item not in without.bill().items)
    assert (item.name, item.idle.monthly.usd) == ("scratch disk", pytest.approx(50))
    (consumer,) = set(added.requirements().consumers) - set(without.requirements().consumers)
    assert [usage.amount for usage in consumer.usage] == [500]


def test_adding_it_is_announced_as_the_end_of_jobs_and_loses_no_data():
    found = effects({}, {"storage": STORAGE})
    assert (found[SCRATCH].action, found[SERVER].action) == ("create", "replace")
    assert "moves the files of /scratch" in found[SERVER].remarks[0]
    assert found["google_compute_instance.controller"].guarded
    assert found["google_compute_instance.controller"].ends_jobs
    assert not any(effect.loses_data for effect in found.values())


def test_new_quotas_and_a_larger_disk_replace_nothing():
    found = effects({"storage": STORAGE}, with_scratch(quota_gb=60, size_gb=200))
    assert {address: effect.action for address, effect in found.items()} == {
        SERVER: "update",
        SCRATCH: "update",
    }
    assert "scratch=50 -> home=25 scratch=60" in found[SERVER].detail


@pytest.mark.parametrize(
    ("new", "way"),
    [
        ({}, "put `storage` back"),
        (with_scratch(size_gb=60), "`size_gb: 100`"),
        (with_scratch(disk_name="other"), "`disk_name: lab-fs-scratch`"),
        ({"storage": STORAGE, "nfs": {"disk_type": "pd-ssd"}}, "`disk_type: pd-balanced`"),
        ({"storage": STORAGE, "zone": "us-central1-b"}, "`zone: us-central1-a`"),
    ],
)
def test_an_edit_that_would_delete_scratch_is_refused_with_a_safe_way(new, way):
    assert way in effects({"storage": STORAGE}, new)[SCRATCH].refusal.safe_way
