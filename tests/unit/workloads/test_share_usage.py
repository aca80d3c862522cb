import pytest

from clustergen.workloads.share_usage import ShareUsage


@pytest.mark.parametrize(
    ("counts", "percent", "names_inodes", "warns"),
    [
        ((89, 11, 1, 99), 89, False, False),
        ((891, 109, 1, 99), 90, False, True),
        ((10, 90, 95, 5), 95, True, True),
        ((10, 90, 0, 0), 10, False, False),
    ],
)
def test_the_tighter_of_bytes_and_inodes_decides(counts, percent, names_inodes, warns):
    usage = ShareUsage(*counts, age_seconds=0)
    found = usage.percent, "inodes" in usage.summary, bool(usage.warning)
    assert found == (percent, names_inodes, warns)
