"""Waiting for what other threads and processes will do."""

from benchmarks.rig import wait_until as eventually

__all__ = ["eventually", "take"]


def take(follower, count):
    """At least `count` records, from a follower or a subscription."""
    records = []

    def enough():
        while len(records) < count and (more := follower.poll(0.2)):
            records.extend(more)
        return len(records) >= count

    eventually(enough)
    return records
