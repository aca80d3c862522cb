from contextlib import closing

import pytest

from support.hosts.laptop import Laptop


@pytest.fixture
def laptop(lan, tmp_path, monkeypatch):
    """From here on, `ssh` reaches only the test hosts."""
    own = Laptop(lan, tmp_path / "laptop", monkeypatch)
    with closing(own.namespace):
        yield own
