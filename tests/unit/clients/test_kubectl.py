"""These tests check which of kubectl's failures are worth waiting out."""

from pathlib import Path

import pytest

from clustergen.clients import transport
from clustergen.clients.kubectl import Kubectl, UnreachableError

PLUGIN = "Unable to connect to the server: getting credentials: exec: executable failed"
OFFLINE = transport.unreachable("oauth2.googleapis.com", OSError("no route")).message


@pytest.mark.parametrize(
    ("said", "is_outage"),
    [
        (f"error: {OFFLINE}\n{PLUGIN}", True),
        (f"error: your login has expired\n{PLUGIN}", False),
        ("error: read tcp 192.0.2.1:1->192.0.2.2:443: read: connection reset by peer", True),
        ("Error from server (ServiceUnavailable): the server is currently unable", True),
        ("Error from server: error dialing backend: No agent available", True),
        ('Error from server (NotFound): pods "a" not found', False),
    ],
)
def test_an_outage_is_told_from_a_lasting_failure(said, is_outage):
    error = Kubectl(Path("config"), Path("cache")).explain("exec", said)
    assert isinstance(error, UnreachableError) == is_outage
