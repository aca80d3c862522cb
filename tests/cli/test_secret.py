"""`secret` refuses bad arguments before it needs a cluster, and never repeats them."""

import shlex

import pytest

from support.specs import spec


@pytest.mark.parametrize(
    "line",
    [
        "set TOKEN=hunter2",
        "set TOKEN hunter2",
        "set TOKEN -- hunter2",
        "set TOKEN --value=hunter2",
        "set TOKEN -hunter2",
        "set TOKEN -fhunter2",
        "set hf_hunter2AbCdEfGhIjKlMnOpQrStUvWxYz01",
        "set my-hunter2",
        "set 2hunter2",
        "set hunter2..x --from-env-file .env",
        "TOKEN=hunter2",
        "TOKEN hunter2",
        "registry ghcr.io -u ada hunter2",
        "registry ghcr.io -u ada --password=hunter2",
        "registry ghcr.io -u ada:hunter2",
        "registry https://ada:hunter2@ghcr.io",
        "registry ghcr.io",
    ],
)
def test_a_bad_argument_is_refused_and_not_repeated(cli, line):
    result = cli("secret", *shlex.split(line), stdin="value")
    assert (result.status, "hunter2" in result.said) == (2, False)


def test_a_missing_file_is_named(cli, folder):
    (folder / "cluster.yaml").write_text(spec())
    result = cli("secret", "set", "wandb", "--from-env-file", "absent.env", "--format", "json")
    assert (result.status, result.json["error"]["message"]) == (1, "there is no file absent.env")
