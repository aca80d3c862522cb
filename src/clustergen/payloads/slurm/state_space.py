"""Keeps room for the queue and the accounting on the user's own controller."""


def reserve() -> None:
    """Run before the database and slurmctld start, on each run of the set-up."""
