"""These tests check what slurm.conf says of reserves, spare CPUs and the user's own settings."""

import json

import pytest

from clustergen.payloads.slurm import conf

from support import slurm
from support.slurm import CLOUD, L4, LATTE, OWN

A100 = {"name": "a100", "gpu": {"type": "a100", "count": 2}, "max_nodes": 3}


def partition(name, *groups, **keys):
    return {"name": name, "nodes": list(groups), "default": name == "main", **keys}


def rendered(base=CLOUD, /, **keys):
    """Return each partition's settings, and the limits that they share."""
    files = slurm.files(base, **keys)
    lines = conf.partitions(files["slurm/slurm.conf"].replace("lab-node-", ""))
    found = {name: dict(pair.split("=", 1) for pair in lines[name].split()) for name in lines}
    return found, json.loads(files["slurm/accounts.json"])["partition_qos"].get(
        "unreserved.gpus", {}
    )


def test_two_partitions_each_keep_their_own_whole_nodes():
    reserving = [partition(name, "l4", reserved_gpus=n) for name, n in (("a", 1), ("b", 2))]
    nodes = [L4 | {"max_nodes": 6}]
    found, limits = rendered(nodes=nodes, partitions=[partition("main", "l4"), *reserving])
    assert [found[name]["Nodes"] for name in ("main", "a", "b")] == [
        *("l4-[0-2]", "l4-[0-2,5]", "l4-[0-4]")
    ]
    assert limits == {}


def test_a_part_of_a_node_is_kept_by_a_limit_that_the_others_share():
    names = ("main", "long")
    partitions = [
        *(partition(name, "a100") for name in names),
        partition("a", "a100", reserved_gpus=3),
    ]
    found, limits = rendered(nodes=[A100], partitions=partitions)
    assert [(found[name]["Nodes"], found[name].get("QOS")) for name in (*names, "a")] == [
        *[("a100-[0-1]", "unreserved.gpus")] * 2,
        ("a100-[0-2]", None),
    ]
    assert limits == {"billing": 3 * 32}


def test_busy_cpu_nodes_neither_use_up_that_limit_nor_add_a_gpu_to_it():
    nodes = [A100, {"name": "cpu", "machine_type": "n2-standard-16", "max_nodes": 4}]
    partitions = [partition("main", "a100", "cpu"), partition("a", "a100", reserved_gpus=1)]
    found, limits = rendered(nodes=nodes, partitions=partitions)
    assert found["main"]["TRESBillingWeights"].endswith("GRES/gpu=65")
    assert limits == {"billing": 5 * 65 + 64}


def test_a_gpu_counts_for_no_less_than_its_own_share_of_cpus():
    found, _ = rendered(OWN, nodes=[LATTE | {"cpus": 96}])
    assert found["main"]["TRESBillingWeights"].endswith("GRES/gpu=48")


def test_a_whole_node_is_kept_where_a_limit_could_leave_the_wrong_gpu_free():
    partitions = [partition("main", "l4", "a100"), partition("a", "a100", reserved_gpus=1)]
    found, limits = rendered(nodes=[L4, A100], partitions=partitions)
    assert (found["main"]["Nodes"], limits) == ("l4-[0-1],a100-[0-1]", {})


def test_nodes_that_only_the_partition_has_count_as_reserved():
    partitions = [partition("main", "a100"), partition("a", "l4", "a100", reserved_gpus=2)]
    found, limits = rendered(nodes=[L4, A100], partitions=partitions)
    assert (found["main"]["Nodes"], limits) == ("a100-[0-2]", {})


@pytest.mark.parametrize(
    ("cpus", "threads", "gpus", "spare"),
    [(32, 1, 8, "8"), (32, 2, 8, "16"), (64, 2, 4, "16"), (4, 1, 1, "1"), (8, 1, 8, None)],
)
def test_jobs_without_a_gpu_get_what_the_gpus_leave(cpus, threads, gpus, spare):
    size = {"cpus": cpus, "threads_per_core": threads, "gpu": {"type": "p100", "count": gpus}}
    found, _ = rendered(OWN, controller={"host": "a"}, nodes=[LATTE | size | {"hosts": ["a", "b"]}])
    assert found.get("cpu.spare", {}).get("MaxCPUsPerNode") == spare


def test_a_users_setting_replaces_clustergens_or_joins_its_list():
    given = {"killwait": 7, "LaunchParameters": "a,use_interactive_step", "RebootProgram": "/a b"}
    lines = slurm.files(OWN, slurm_conf=given)["slurm/slurm.conf"].splitlines()
    assert [line for line in lines if line.lower().startswith(("kill", "launch", "reboot"))] == [
        *("LaunchParameters=use_interactive_step,a", "KillWait=7", 'RebootProgram="/a b"')
    ]


def test_a_program_has_the_longest_grace_time_between_its_signal_and_its_end():
    qos = [{"name": "low", "grace_seconds": 300}, {"name": "high", "preempts": ["low"]}]
    assert conf.setting(slurm.files(qos=qos)["slurm/slurm.conf"], "KillWait") == "300"
