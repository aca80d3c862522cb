"""`why`, `usage` and `verify` reach a cluster of containers through real Compose."""

import pytest

from support import slurm
from support.docker.project import Project
from support.hosts.slurm import Queue, becomes


@pytest.mark.long
def test_the_commands_work_in_containers_from_another_folder(docker, cli, folder, monkeypatch):
    docker.add_base_image()
    slurm.write(slurm.example("institute"), runtime="compose", packages=None)
    assert cli("generate").status == 0
    assert "`docker compose up" in cli("why").err
    project, spec = Project(docker), f"--file={folder}/cluster.yaml"
    project.compose("up", "-d")
    held = Queue(project).submit("student", "--gres=gpu:1", "--hold")
    monkeypatch.chdir("/")

    def run(*words):
        return cli(*words, spec, "--format", "json").json

    (waiting,) = run("why")["pods"]
    assert (waiting["name"], waiting["namespace"], waiting["cause"]) == (
        held,
        "student",
        "suspended",
    )

    as_root = run("verify", "--yes")
    assert [check["status"] for check in as_root["checks"]] == ["ok"] * 3, as_root
    assert (as_root["hourly"], "stand-in" in as_root["checks"][0]["message"]) == (0, True)
    (check,) = run("verify", "--yes", "--member", "ada", "--pool", "a100")["checks"]
    assert check["message"].startswith("on institute-node-a100-")

    monkeypatch.chdir(folder)
    project.run("srun", "--gres=gpu:a100:1", "sleep", "2", user="ada")
    flags = "--by", "pool", "--member", "ada"
    becomes(lambda: len(run("usage", *flags)["rows"]), 1, 30)  # The accounting lags a little.
    (row,) = run("usage", *flags)["rows"]
    assert (row["name"], row["gpu_hours"] > 0, row["cost"]) == ("a100", True, None)
