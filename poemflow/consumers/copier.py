"""Copies one topic into the store, each record once."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress

import sqlalchemy as sa

from poemflow.schemas.errors import PoemflowError, StoreUnavailable
from poemflow.schemas.serving import Topic
from poemflow.store import bookmarks
from poemflow.store.database import Database
from poemflow.transport.broker import MAX_BATCH_BYTES, Broker, Extent, Record, TopicReader

log = logging.getLogger(__name__)

WRITE_EVERY = 0.4  # seconds; a transaction costs as much as fifty records
GATHER_EVERY = 0.1
IDLE_SECONDS = 0.25
RENEW_EVERY = bookmarks.LEASE_SECONDS / 3
RETRY_SECONDS = 1
DRAIN_SECONDS = 5

# How many of a batch's values cannot be read, and the work that stores the rest.
Prepared = tuple[int, Callable[[sa.Connection], None]]
Prepare = Callable[[list[bytes]], Prepared]  # called outside any transaction


class Copier:
    """Copies a topic on a thread of its own, or stands by while another process's copier does.

    With `max_lag`, it starts near the topic's end, and goes there again if it falls so far behind.
    """

    def __init__(
        self,
        broker: Broker,
        topic: Topic,
        database: Database,
        prepare: Prepare,
        writer: str,
        max_lag: int | None = None,
    ) -> None:
        self.is_writing = False
        self.trouble: str | None = None  # the database's; others tell of Kafka's
        self.stored: tuple[str, dict[int, int]] | None = None  # the topic's identity and offsets
        self._broker, self._topic, self._database = broker, topic, database
        self._prepare, self._writer, self._max_lag = prepare, writer, max_lag
        self._behind = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"store-{topic}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def join(self, deadline: float) -> None:
        if self._thread.is_alive():
            self._thread.join(max(0, deadline - time.monotonic()))

    def _run(self) -> None:
        while True:
            is_last = self._stopping.is_set()
            try:
                return self._take_turn()
            except StoreUnavailable as error:
                self.trouble = str(error)
            except PoemflowError as error:
                log.debug("Storing %s starts again: %s", self._topic, error)
            except Exception as error:
                log.exception("Storing %s failed", self._topic)
                self.trouble = f"storing {self._topic} failed with {type(error).__name__}"
            self.is_writing = False
            if is_last:
                return None
            self._stopping.wait(RETRY_SECONDS)

    def _take_turn(self) -> None:
        """Wait for the bookmark and copy. Returns once it is told to stop, and has drained."""
        while True:
            name = (extent := self._broker.extent(self._topic)).identity
            if (bookmark := self._claim(name)).is_free:
                break
            self.stored, self.trouble, self._behind = (name, bookmark.offsets), None, 0
            if self._stopping.wait(RETRY_SECONDS):
                return
        start = extent.first | (bookmark.offsets or self._recent(extent))
        # What a deleted topic still held for the store is gone.
        self._write(name, start, [], self._behind if self.stored and self.stored[0] != name else 0)
        self.is_writing, self._behind = True, extent.beyond(start)
        with closing(self._broker.follow(self._topic)) as reader:
            reader.seek(start)
            self._copy(reader, name, start)
        with suppress(PoemflowError), self._database.write() as connection:
            bookmarks.release(connection, name, self._writer)

    def _claim(self, name: str) -> bookmarks.Bookmark:
        with self._database.read() as connection:
            if not (bookmark := bookmarks.read(connection, name, self._writer)).is_free:
                return bookmark
        with self._database.write() as connection:
            return bookmarks.claim(connection, name, self._writer)

    def _recent(self, extent: Extent) -> dict[int, int]:
        return extent.newest(self._max_lag // 20 // len(extent.end)) if self._max_lag else {}

    def _copy(self, reader: TopicReader, name: str, offsets: dict[int, int]) -> None:
        written_at, final = 0.0, None
        while True:
            if self._stopping.is_set():
                final = final or self._broker.extent(self._topic)
                if not (self._database.durable and final.beyond(offsets)):
                    return
            records = self._gather(reader, written_at + WRITE_EVERY)
            reached, lost = reader.position(), 0
            if reached != offsets:
                if (extent := self._broker.extent(self._topic)).identity != name:
                    raise PoemflowError("the topic has been created again")
                lost = _lost(offsets, reached, extent, records)
                self._behind = extent.beyond(reached)
                if self._max_lag and self._behind > self._max_lag:
                    reader.seek(reached := self._recent(extent))
            elif time.monotonic() - written_at < RENEW_EVERY:
                continue
            self._write(name, offsets := reached, records, lost)
            # A record that comes alone is stored at once.
            written_at = time.monotonic() - WRITE_EVERY * (not records)

    def _gather(self, reader: TopicReader, until: float) -> list[Record]:
        records = reader.poll(IDLE_SECONDS)
        size = last = _bytes(records)
        while records and size < MAX_BATCH_BYTES and (left := until - time.monotonic()) > 0:
            if last < MAX_BATCH_BYTES / 8 and self._stopping.wait(min(left, GATHER_EVERY)):
                break
            more = reader.poll(0)
            records += more
            size += (last := _bytes(more))
        return records

    def _write(self, name: str, offsets: dict[int, int], records: list[Record], lost: int) -> None:
        unreadable, store = self._prepare([record.value or b"" for record in records])
        lost *= self._database.durable  # a temporary store promises only recent ones
        with self._database.write() as connection:
            bookmarks.move(connection, name, self._writer, offsets, lost, unreadable)
            store(connection)
        self.stored, self.trouble = (name, offsets), None
        if lost:
            log.warning("Up to %d %s left their topic before they were stored", lost, self._topic)


def _bytes(records: Sequence[Record]) -> int:
    return sum(len(record.value or b"") for record in records)


def _lost(
    before: Mapping[int, int], after: Mapping[int, int], extent: Extent, records: Sequence[Record]
) -> int:
    """Count the offsets that the reader has passed over because they are no longer there."""
    gone = sum(max(0, min(extent.first[p], at) - before.get(p, 0)) for p, at in after.items())
    origins = (record.origin for record in records) if gone else ()
    return max(0, gone - sum(at.offset < extent.first[at.partition] for at in origins if at))
