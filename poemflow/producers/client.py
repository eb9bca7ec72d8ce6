"""Publishing images and reading their explanations, from Python."""

import base64
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Self

from poemflow.producers.replies import Replies
from poemflow.producers.subscription import Subscription
from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import BadInput, PoemflowError
from poemflow.schemas.records import check_fields, check_size
from poemflow.schemas.settings import ExplainSettings
from poemflow.transport.broker import Broker, Headers, Record, Start
from poemflow.transport.kafka.broker import KafkaBroker

NAMED_REFUSALS = 5


class Client:
    """Publishes images and reads their explanations, from any thread and in a forked child.

    Settings not given come from the POEMFLOW_* variables.

    >>> with Client(kafka="127.0.0.1:9092") as client, client.subscribe() as explanations:
    ...     client.publish("scan.png", source="camera-3")
    ...     print(next(explanations).summary)
    """

    def __init__(self, kafka: str | None = None, **connection: Any) -> None:
        self._use(KafkaBroker(Connection.parse(kafka=kafka, **connection)))

    @classmethod
    def over(cls, broker: Broker) -> Self:
        client = cls.__new__(cls)
        client._use(broker)
        return client

    def _use(self, broker: Broker) -> None:
        self._broker = broker
        self._replies = Replies(broker, self._check_size)

    def publish(
        self,
        images: Any,
        *,
        ids: Sequence[str] | None = None,
        source: str | None = None,
        key: str | bytes | None = None,
        metadata: dict[str, Any] | None = None,
        exemplar_count: int | None = None,
        parts: Iterable[str] | None = None,
        track: Callable[[range], Iterable[int]] = iter,
    ) -> int:
        """Send paths, folders, arrays, bytes or Pillow images; return their number once confirmed.

        A file's id is its path; an image with no name gets `topic-partition-offset`. Images that
        cannot be sent are named in a PoemflowError, after all the others have gone.
        """
        from poemflow.images.sets import open_images  # a subscriber needs no image library

        found = open_images(images)
        if isinstance(ids, str) or (ids is not None and len(ids) != len(found)):
            raise PoemflowError(f"ids must be a list with one for each of the {len(found)} images")
        shared = _shared_fields(source, metadata, exemplar_count, parts)
        key_bytes = key.encode() if isinstance(key, str) else key
        refusals: list[str] = []

        def records() -> Iterator[Record]:
            for index in track(range(len(found))):
                name = found.ids[index]
                # A position is no id: each call would hand out the same ones.
                id = ids[index] if ids is not None else None if name == str(index) else name
                try:
                    yield self._check_size(_record(found.file(index), id, key_bytes, shared))
                except BadInput as error:
                    refusals.append(f"{id or f'image {index}'}: {error}")

        self._broker.send(records())
        if refusals:
            sent = len(found) - len(refusals)
            named = "; ".join(refusals[:NAMED_REFUSALS])
            raise PoemflowError(f"published {sent:,} images, but not {len(refusals):,}: {named}")
        return len(found)

    def _check_size(self, record: Record) -> Record:
        check_size(len(record.value or b""))
        if record.size > (capacity := self._broker.capacity("images")):
            raise BadInput(
                "record_too_large",
                f"the record has {record.size:,} bytes, and the images topic takes {capacity:,}; "
                "raise its max.message.bytes",
            )
        return record

    def subscribe(self, start: Start = "end") -> Subscription:
        """Explanations from `start`: "end" (now), "beginning", or a datetime."""
        if not isinstance(start, datetime) and start not in ("end", "beginning"):
            raise PoemflowError(f'start is "end", "beginning" or a datetime, not {start!r}')
        return Subscription(self._broker.follow("explanations", start=start))

    def ask(self, value: bytes, headers: Headers = (), timeout: float = 30) -> bytes:
        """Publish one record's value and wait for its explanation, as JSON.

        Raises BadInput if it is rejected, and TimeoutError after `timeout` seconds in all.
        """
        return self._replies.ask(Record("images", value, None, headers), timeout)

    def close(self) -> None:
        self._replies.close()
        self._broker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _shared_fields(
    source: str | None, metadata: Any, exemplar_count: int | None, parts: Iterable[str] | None
) -> dict[str, Any]:
    """Return the fields that all the images share, checked once so that no worker rejects each."""
    if parts is not None:
        parts = sorted(ExplainSettings.parse(parts=parts).parts)
    given = {
        "source": source,
        "metadata": metadata,
        "exemplar_count": exemplar_count,
        "parts": parts,
    }
    fields = {name: value for name, value in given.items() if value is not None}
    check_fields({"image": "", **fields})
    return fields


def _record(file: bytes, id: str | None, key: bytes | None, shared: dict[str, Any]) -> Record:
    check_fields({"image": "", "id": id})
    fields = shared if id is None else {"id": id, **shared}
    if "parts" in fields or "exemplar_count" in fields:  # only the JSON form carries these
        value = json.dumps({"version": 1, **fields, "image": base64.b64encode(file).decode()})
        return Record("images", value.encode(), key)
    headers = [
        (name, (json.dumps(value) if name == "metadata" else value).encode())
        for name, value in fields.items()
    ]
    return Record("images", file, key, headers)
