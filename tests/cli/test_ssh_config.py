"""`ssh-config` writes nothing until it has reached a cluster."""

import pytest

from support import sweeps


@pytest.mark.parametrize("file", ["absent.yaml", "sweep.yaml"])
@pytest.mark.parametrize("as_proxy", [(), ("--proxy", "dev.lab.clustergen")])
def test_a_missing_spec_or_another_kind_is_refused(cli, folder, monkeypatch, file, as_proxy):
    monkeypatch.setenv("HOME", str(folder))
    (folder / "run.sh").write_text("#!/bin/sh\n")
    (folder / "sweep.yaml").write_text(sweeps.text())
    result = cli("ssh-config", "--yes", f"--file={file}", *as_proxy)
    assert (result.status, result.out, "error: " in result.err) == (1, "", True)
    assert not (folder / ".ssh").exists()
