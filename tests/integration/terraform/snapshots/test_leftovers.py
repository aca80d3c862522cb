"""`destroy` removes what a killed `snapshots get` left, and spares one that is running."""

from datetime import datetime, timezone

import pytest

from support.data import DISK, OURS, SHARE, add_disk, add_share
from support.lab import JSON, left

LABELS = OURS | {"clustergen-temporary": "snapshots-get"}


@pytest.fixture(autouse=True)
def leftovers(built, google):
    add_disk(google, DISK.replace("lab-fs-data", "lab-get-1"), labels=LABELS)
    add_share(google, SHARE.replace("lab-fs", "lab-get-2"), labels=LABELS)


def test_destroy_deletes_them_and_the_network_that_one_holds(cli, google):
    destroyed = cli("destroy", "--yes", JSON)
    assert (destroyed.status, destroyed.json["set_aside"]) == (0, []), destroyed.said
    assert left(google) == ["lab-fs-data"]


@pytest.mark.long
def test_destroy_is_refused_until_a_colleagues_lease_has_expired(cli, google, kubernetes):
    now = f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%S.%fZ}"
    kubernetes.create(
        {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": "lab-get-1", "labels": {"clustergen-temporary": "lab-get-1"}},
            "spec": {"holderIdentity": "a-colleague", "renewTime": now},
        }
    )
    destroy = ("destroy", "--yes", f"--kubeconfig={kubernetes.config}")
    assert (cli(*destroy).status, google.writes()) == (1, [])
    expired = '-p={"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}'
    kubernetes.kubectl("patch", "lease/lab-get-1", expired)
    assert (cli(*destroy).status, left(google)) == (0, ["lab-fs-data"])
