"""Results on stdout."""

import sys


def write_whole(data: bytes) -> None:
    """Under PYTHONUNBUFFERED a write to a pipe may stop short, and Python does not finish it."""
    rest = memoryview(data)
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) :]
