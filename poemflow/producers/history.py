"""Reading what a topic holds now, and no further."""

import time
from collections.abc import Iterator
from contextlib import closing

from poemflow.schemas.errors import PoemflowError
from poemflow.transport.broker import Follower, Record

MAX_SILENCE_SECONDS = 60


def read_history(follower: Follower) -> Iterator[Record]:
    """Every record that was there when `follower` was opened. Closes it."""
    with closing(follower):
        heard_at = time.monotonic()
        while not follower.caught_up():
            if records := follower.poll(0.5):
                yield from filter(follower.is_past, records)
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > MAX_SILENCE_SECONDS:
                raise PoemflowError(
                    f"Kafka sent nothing for {MAX_SILENCE_SECONDS} s, short of the topic's end; "
                    "is it down, or has some producer left a transaction open?"
                )
