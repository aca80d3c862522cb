"""This test runs examples/train as its README says, with real PyTorch on the CPU."""

import re
import shutil
import zipfile
from pathlib import Path

import pytest

from support.jobs import SMALL
from support.kubernetes import eventually
from support.lab import in_background
from support.specs import ROOT

# Python imports this as it starts. It holds the first attempt at step 200 until a signal comes.
HOLD = """
import builtins, os, signal
def print_and_hold(text, show=print):
    show(text)
    if text.startswith("Step 200:") and os.environ["JOB_ATTEMPT"] == "1":
        signal.pause()
builtins.print = print_and_hold
"""


def tensors(checkpoint):
    with zipfile.ZipFile(checkpoint) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "/data/" in name}


@pytest.mark.long
def test_an_evicted_run_resumes_and_ends_with_the_weights_of_an_undisturbed_one(lab_on_nodes):
    lab = lab_on_nodes
    lab.add_node("l4")
    shutil.copytree(ROOT / "examples" / "train", "train")
    Path("train/sitecustomize.py").write_text(HOLD)
    flags = f"--workdir train --gpu l4 --image pytorch/pytorch {SMALL} --follow --yes"
    command = ("--", "python", "train.py", "--steps=600")

    submit = f"job submit --name evicted {flags} --env PYTHONPATH=.".split()
    with in_background(*submit, lab.flag("ada"), *command) as following:
        try:
            eventually(lambda: following.poll() is not None or lab.pods("evicted"), "its pod")
            assert following.returncode is None, following.stdout.read()
            lab.wait_for_output("evicted", "Step 200:")
            lab.evict("evicted")
            output = following.communicate(timeout=300)[0]
        finally:
            following.kill()
    assert following.returncode == 0, output
    assert re.findall(r"from step (\d+)", output) == ["0", "200"]
    assert float(re.findall(r"Accuracy: (\S+)", output)[0]) > 0.95
    lab.wait_until("evicted", state="done")
    assert lab.endings("evicted") == [("preempted", 143), ("succeeded", 0)]

    undisturbed = lab.run("ada", f"job submit --name undisturbed {flags}", *command[1:])
    assert undisturbed.status == 0, undisturbed.said
    for job in ("evicted", "undisturbed"):
        fetched = lab.run("ada", f"cp :jobs/{job} ./{job}")
        assert fetched.status == 0, fetched.said
    assert tensors("evicted/checkpoint.pt") == tensors("undisturbed/checkpoint.pt") != {}
