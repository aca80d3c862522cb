"""These tests check what sessions, `job exec` and `job forward` refuse with no cluster."""

import shlex
import socket
from pathlib import Path

import pytest

from support.specs import TODAY, spec


@pytest.fixture
def run(cli, set_today, monkeypatch):
    set_today(TODAY)
    monkeypatch.setenv("PATH", "")  # With no kubectl, nothing can reach a cluster.
    Path("cluster.yaml").write_text(spec(nfs={}))
    Path("config").touch()
    return lambda line: cli(*shlex.split(line))


@pytest.mark.parametrize(
    "line",
    [
        "shell python",
        "shell --detach -- python train.py",
        "shell -- 'python train.py'",
        "shell --idle-minutes 0",
        "shell --idle-minutes nan",
        "notebook --port 65536",
        "notebook --detach --port 8888",
        "tensorboard",
        "job exec",
        "job exec train python",
        "job forward train 0",
        "job forward train 80:65536",
        "job forward train 0.0.0.0:80:80",
    ],
)
def test_a_mistake_in_the_command_line_is_a_usage_error(run, line):
    result = run(line)
    assert (result.status, result.out) == (2, "")


@pytest.mark.parametrize("line", ["notebook --port {}", "job forward train {}:80"])
def test_a_busy_port_is_refused_before_the_cluster_is_asked(run, line):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run(f"{line.format(port)} --kubeconfig config --format json")
    assert result.status == 1
    assert str(port) in result.json["error"]["message"]
