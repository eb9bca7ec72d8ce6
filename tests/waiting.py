"""Waiting for what other threads and processes will do."""

import time

PATIENCE = 90  # generous: the tests state what happens, and the benchmarks how fast


def eventually(condition, patience=PATIENCE):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {patience} s"
        time.sleep(0.05)
    return value


def take(follower, count):
    """At least `count` records, from a follower or a subscription."""
    records = []

    def enough():
        while len(records) < count and (more := follower.poll(0.2)):
            records.extend(more)
        return len(records) >= count

    eventually(enough)
    return records
