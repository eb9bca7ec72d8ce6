"""Reads answers as they are committed, and refuses those of a newer version."""

import json
import logging
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

from pydantic_core import to_json

from poemflow.schemas import headers
from poemflow.schemas.errors import BadInput
from poemflow.schemas.explanation import Explanation
from poemflow.schemas.headers import Rejection
from poemflow.schemas.strictness import check_version
from poemflow.transport.broker import Record, TopicChanged, TopicReader

log = logging.getLogger(__name__)

VERSION: int = Explanation.model_fields["version"].default
_USUAL_START = b'{"version":%d,' % VERSION


def check_explanation_version(value: bytes) -> None:
    """Raise BadInput if this JSON is of a newer version. The usual explanation is not parsed."""
    if not value.startswith(_USUAL_START):
        with suppress(ValueError, AttributeError, RecursionError):  # no object, and so no version
            check_version(json.loads(value).get("version"), VERSION, "an explanation")


def rejection_of(record: Record) -> Rejection:
    """Read a rejection from a record's headers. Raises BadInput for a newer version."""
    if (version := record.header(headers.VERSION) or b"").isdigit():
        check_version(int(version), headers.KNOWN_VERSION, "a rejection")
    return Rejection.from_headers(dict(record.headers))


def poll_across_changes(reader: TopicReader, timeout: float) -> list[Record]:
    """Poll, and go on with the next topic of the same name if this one is deleted."""
    try:
        return reader.poll(timeout)
    except TopicChanged as change:
        log.warning("Still listening, though %s", change)
        return []


class Subscription:
    """An endless iterator of committed explanations, for one thread.

    One of a newer version raises PoemflowError in its turn, and reading may go on after it.
    """

    def __init__(self, reader: TopicReader) -> None:
        self._reader = reader
        self._unread: deque[Record] = deque()

    def poll(self, timeout: float = 1.0) -> list[bytes]:
        """Those that have come, as unparsed JSON; none if none comes in `timeout` seconds."""
        self._fill(timeout)
        values: list[bytes] = []
        while self._unread:
            record = self._unread.popleft()
            try:
                values.append(_json_of(record))
            except BadInput:
                if not values:
                    raise
                self._unread.appendleft(record)
                break
        return values

    def _fill(self, timeout: float) -> None:
        if not self._unread:
            records = poll_across_changes(self._reader, timeout)
            self._unread.extend(r for r in records if r.value or r.topic == "rejected")

    def lines(self, id: str | None, count: int | None, wait: bool) -> Iterator[list[bytes]]:
        """Yield JSON, several at a time and `count` in all. Without `wait`, stop at the end."""
        quoted = to_json(id)
        while count != 0 and (wait or self._unread or not self._reader.caught_up()):
            lines = self.poll(0.5)
            if id is not None:  # few lines hold the id anywhere, so few are parsed
                lines = [line for line in lines if quoted in line and json.loads(line)["id"] == id]
            if lines := lines[:count]:
                count = count and count - len(lines)
                yield lines

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Explanation:
        while not self._unread:
            self._fill(1)
        return Explanation.model_validate_json(_json_of(self._unread.popleft()))

    def close(self) -> None:
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _json_of(record: Record) -> bytes:
    if record.topic == "rejected":
        return to_json(rejection_of(record))
    assert record.value is not None
    check_explanation_version(record.value)
    return record.value
