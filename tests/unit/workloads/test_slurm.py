"""These tests cover the arithmetic and the choices of `usage` and `verify` for Slurm."""

from collections import Counter
from types import SimpleNamespace

import pytest

from clustergen import pipeline
from clustergen.workloads.slurm import records, usage, verify

from support import slurm
from support.specs import TODAY

A100 = {"name": "a100", "gpu": {"type": "a100", "count": 2}}


def cluster(**keys):
    return pipeline.check(slurm.text(**keys), TODAY).spec


def test_a_hostlist_is_expanded():
    assert records.expand("a[08-10,3],b,r[1-2]n[1]") == [
        "a08",
        "a09",
        "a10",
        "a3",
        "b",
        "r1n1",
        "r2n1",
    ]


def test_memory_is_read_in_any_unit():
    assert records.resources("billing=9,cpu=4,gres/gpu:l4=2,gres/gpu=2,mem=1.50G") == (2, 4, 1536)


def test_a_job_on_two_groups_pays_for_each_node_by_what_it_takes_most_of():
    spec, hourly = cluster(nodes=[slurm.L4, A100]), {"l4": 1, "a100": 10}
    memory_mb = 2 * spec.nodes[0].memory_mb + spec.nodes[1].memory_mb
    used = records.Resources(2, 4, memory_mb * 0.75)
    l4, a100 = usage._parts(spec, Counter(l4=2, a100=1), used, hourly)
    assert (l4.gpus, l4.usd, a100.gpus, a100.usd) == pytest.approx((1, 1.5, 1, 7.5))


def test_verify_keeps_to_the_members_limits_and_preempts_nobody():
    spec = cluster(
        nodes=[slurm.L4, A100, {"name": "cpu"}],
        partitions=[
            {"name": "main", "nodes": ["l4", "cpu"], "default": True},
            {"name": "quick", "nodes": ["l4"], "priority": 5, "max_hours": 0.05},
            {"name": "big", "nodes": ["a100"], "qos": ["high"]},
        ],
        qos=[{"name": "low"}, {"name": "high", "preempts": ["low"], "default": True}],
        members=[
            {"name": "ada", "email": "ada@example.org"},
            {"name": "bo", "email": "bo@example.org", "qos": ["low"]},
            {"name": "cy", "email": "cy@example.org", "gpus": 0},
        ],
    )

    def plan(name):
        host = SimpleNamespace(cluster=spec, user=f"{name}_example_org")
        return verify.plan(verify.Session(host, "run"), spec.nodes, 60)

    assert [" ".join(check.flags) for check in plan("ada").checks] == [
        "--partition=quick --constraint=l4 --qos=low --time=3 --gres=gpu:l4:1",
        "--partition=big --constraint=a100 --qos=high --time=5 --gres=gpu:a100:1",
        "--partition=main --constraint=cpu --qos=low --time=5",
    ]
    assert [check.name for check in plan("bo").skipped] == ["pool a100"]
    assert [check.name for check in plan("cy").checks] == ["pool cpu"]
