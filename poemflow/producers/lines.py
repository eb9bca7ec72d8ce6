"""Explanations and rejections as JSON Lines."""

import json
from collections.abc import Iterator

from pydantic_core import to_json

from poemflow.schemas.headers import Rejection
from poemflow.transport.broker import Follower, Record


def follow_lines(follower: Follower, id: str | None, count: int | None) -> Iterator[bytes]:
    """Yield whole lines, several at a time, until there have been `count`."""
    quoted = to_json(id)
    while count != 0:
        lines = [line for line in map(_line, follower.poll(0.5)) if line]
        if id is not None:  # few lines hold the id anywhere, so few are parsed
            lines = [line for line in lines if quoted in line and json.loads(line)["id"] == id]
        if count is not None:
            lines = lines[:count]
            count -= len(lines)
        if lines:
            yield b"\n".join(lines) + b"\n"


def _line(record: Record) -> bytes | None:
    if record.topic == "rejected":
        return to_json(Rejection.from_headers(dict(record.headers)))
    return record.value
