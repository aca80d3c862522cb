"""Names, values, env files and registries' hosts, as people type and save them."""

import re

import pytest

from clustergen.errors import UserError
from clustergen.workloads import registries, secret_values
from clustergen.workloads.jobs.attempts import could_not_start
from clustergen.workloads.model import secret_object

ENV_FILE = """\
# Clés
export A=plain # a comment

B = 'it has $HOME and ${A} # in it'
C="one
two"
D=a#b=c
A=é
"""
VALUES = {"A": "é", "B": "it has $HOME and ${A} # in it", "C": "one\ntwo", "D": "a#b=c"}


def from_file(data):
    return secret_values.env_file_values(secret_values.to_text(data, ".env"), ".env")


def from_input(data):
    return secret_values.single_value("KEY", secret_values.to_text(data, "standard input"))


def refusal(read, *args):
    with pytest.raises(UserError) as raised:
        read(*args)
    said = f"{raised.value.message} {raised.value.hint}"
    assert "hunter2" not in said
    return said


@pytest.mark.parametrize(
    "name", ["AWS_SECRET_ACCESS_KEY", "client_secret", "private_key", "_TOKEN", "A__B", "hf_token"]
)
def test_a_name_that_only_sounds_secret_is_taken(name):
    secret_values.check_name(name, is_variable=True)
    assert re.fullmatch("[a-z][a-z-]*[a-z]", secret_object(name))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_env_file_is_read_however_it_was_saved(encoding, newline):
    assert from_file(ENV_FILE.replace("\n", newline).encode(encoding)) == VALUES


def test_only_a_value_must_be_unicode():
    assert from_file("# Clés\nA=1".encode("cp1252")) == {"A": "1"}


@pytest.mark.parametrize(
    "line",
    [
        b"hunter2",
        b"B: hunter2",
        b'B="hunter2',
        b"hunter2+/x==",
        b"hunter2=",
        b"B=hunter2\0",
        b"B=hunter2\xe9",
        b"B=" + b"hunter2" * 20_000,
    ],
    ids=lambda line: repr(line[:12]),
)
def test_a_faulty_line_is_named_and_not_shown(line):
    assert "line 4 of .env" in refusal(from_file, b"A=1\r\n\r\n \r\n" + line + b"\r\nC=3")


@pytest.mark.parametrize("data", [b"", b"# A=1\n", b"A=hunter2\n" * 100_001], ids=len)
def test_an_empty_or_huge_file_is_refused(data):
    assert ".env" in refusal(from_file, data)


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (b"abc\n", "abc"),
        (b" abc ", " abc "),
        (b"one\ntwo\n\n", "one\ntwo\n"),
        ("é\r\n".encode("utf-16"), "é"),
        ("é\r\n".encode("utf-8-sig"), "é"),
    ],
)
def test_a_piped_value_loses_only_one_newline(data, value):
    assert from_input(data) == value


@pytest.mark.parametrize(
    ("data", "why"),
    [(b"", "empty"), (b" \n", "empty"), (b"hunter2\0", "NUL"), (b"hunter2\xff", "UTF-8")],
)
def test_a_value_that_no_container_could_get_is_refused(data, why):
    assert why in refusal(from_input, data)


def test_the_longest_value_is_what_linux_allows():
    longest = b"x" * (128 * 1024 - len(b"KEY=\0"))
    assert from_input(longest) == longest.decode()
    assert "128 KiB" in refusal(from_input, longest + b"x")


@pytest.mark.parametrize(
    ("typed", "host"),
    [
        ("GHCR.io", "ghcr.io"),
        ("https://ghcr.io/", "ghcr.io"),
        ("https://ghcr.io:443/v2/", "ghcr.io"),
        ("ghcr.io/ada/model:1", "ghcr.io"),
        ("example.org:5000", "example.org:5000"),
        ("example.org:5000/model@sha256:0", "example.org:5000"),
        ("https://index.docker.io/v1/", "docker.io"),
        ("hub.docker.com", "docker.io"),
        ("ada/model:1", "docker.io"),
    ],
)
def test_a_registry_has_one_name(typed, host):
    assert registries.require_host(typed) == host
    assert registries.hosts_in_config(registries.docker_config(host, "a", "b").encode()) == {host}


@pytest.mark.parametrize("typed", ["", "ghcr", "ghcr/", "https://a:hunter2@ghcr.io", "*.io", "a b"])
def test_what_names_no_registry_is_refused(typed):
    assert "host" in refusal(registries.require_host, typed)


@pytest.mark.parametrize(
    ("image", "advice"),
    [
        ("ghcr.io/ada/model:1", "secret registry ghcr.io`"),
        ("ada/model", "secret registry docker.io`"),
        ("us-docker.pkg.dev/other/images/model", "`registries`"),
    ],
)
def test_a_refused_pull_names_the_remedy_for_its_registry(image, advice):
    assert advice in could_not_start(f'ErrImagePull: failed to pull image "{image}": 401').hint
