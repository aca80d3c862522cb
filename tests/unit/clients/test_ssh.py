"""The real ssh judges how paths and commands are spelt in its settings."""

import os
import stat
import subprocess
from pathlib import Path

import pytest

from clustergen.clients import ssh
from clustergen.errors import UserError

ODD = ["plain", "a b", "100%h", "it's", 'say "x"', "back\\", "$HOME `x`", "[a]*#", "zoë"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / ".ssh").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("name", ODD)
def test_ssh_finds_the_key_and_the_proxy_under_any_name(name, tmp_path, monkeypatch):
    home = tmp_path / name
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    assert ssh.public_key() == ssh.public_key()
    proxy = ssh.proxy_value(["sh", "-c", 'printf "%s|" "$@" >"$0"', str(home / "said"), name])
    key = ssh.file_value(ssh.key_file())
    ssh.save("lab", f"Host *.clustergen\n ProxyCommand {proxy}\n IdentityFile {key}\n")
    ssh.include()
    # Without the Include line, ssh would look the name up.
    with ssh.users_config().open("a") as config:
        config.write("ProxyCommand false\n")
    command = ["ssh", "-v", f"-F{ssh.users_config()}", "dev.lab.clustergen"]
    log = subprocess.run(command, capture_output=True, text=True, timeout=60).stderr
    assert (home / "said").read_text() == f"{name}|dev.lab.clustergen|"
    assert "id_ed25519 type " in log
    assert "id_ed25519 type -1" not in log
    for path in (home / ".ssh", ssh.own_folder(), ssh.key_file(), ssh.users_config()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_the_include_line_goes_first_and_keeps_a_linked_file_as_it_was(start, tmp_path):
    own, theirs = tmp_path / "dotfile", b"Host a\r\n  User \xe9\r\n"
    own.write_bytes(start + theirs)
    own.chmod(0o640)
    ssh.users_config().symlink_to(own)
    assert not ssh.is_included()
    ssh.include()
    assert ssh.is_included()
    assert own.read_bytes() == os.fsencode(ssh.include_line()) + b"\r\n\r\n" + theirs
    assert (ssh.users_config().is_symlink(), stat.S_IMODE(own.stat().st_mode)) == (True, 0o640)


def test_what_ssh_could_not_read_is_refused(monkeypatch):
    ssh.users_config().write_text("Host a\n", "utf-16")
    monkeypatch.setenv("PATH", "")
    refused = (
        ssh.include,
        ssh.public_key,
        lambda: ssh.proxy_value(["a\nHost *"]),
        lambda: ssh.file_value(Path("/${HOME}")),
    )
    for action in refused:
        with pytest.raises(UserError):
            action()
    assert ssh.users_config().read_text("utf-16") == "Host a\n"
