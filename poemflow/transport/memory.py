"""Topics as bounded queues in one process, for the embedded mode."""

import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import get_args

from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.explanation import Origin
from poemflow.schemas.serving import INPUT_TOPICS, ROLES, Role, Topic
from poemflow.transport.broker import (
    MAX_MESSAGE_BYTES,
    MAX_POLL_RECORDS,
    Extent,
    PollResult,
    Record,
    Start,
)

MAX_WAITING_IMAGES = 1024
MAX_LOG_BYTES = 64 << 20


@dataclass
class _Log:
    records: OrderedDict[int, Record] = field(default_factory=OrderedDict)
    end: int = 0
    size: int = 0
    dropped_before: int = 0

    def remove(self, offset: int) -> None:
        self.size -= self.records.pop(offset).size

    def remove_oldest(self) -> None:
        oldest = next(iter(self.records))
        self.remove(oldest)
        self.dropped_before = oldest + 1


class MemoryBroker:
    """A `Broker` whose topics have one partition each, in memory.

    A full input topic makes its senders wait. A full output topic forgets its oldest records.
    """

    def __init__(self, prefix: str = "poemflow") -> None:
        self.logs = {topic: _Log() for topic in get_args(Topic)}
        self.changed = threading.Condition()
        self._prefix = prefix
        self._id = secrets.token_hex(8)
        self._closed = False

    def send(self, records: Iterable[Record]) -> None:
        for record in records:
            with self.changed:
                while self._full(record.topic):
                    if self._closed:
                        raise PoemflowError("the pipeline has stopped")
                    self.changed.wait()
                self._append(record)
                self.changed.notify_all()

    def _full(self, topic: Topic) -> bool:
        log = self.logs[topic]
        if topic == "images" and len(log.records) >= MAX_WAITING_IMAGES:
            return True
        return topic in INPUT_TOPICS and log.size > MAX_LOG_BYTES

    def _append(self, record: Record) -> None:
        topic, log = record.topic, self.logs[record.topic]
        if topic == "state":
            for offset in [at for at, old in log.records.items() if old.key == record.key]:
                log.remove(offset)
        origin = Origin(topic=f"{self._prefix}.{topic}", partition=0, offset=log.end)
        stored = Record(topic, record.value, record.key, record.headers, origin, time.time())
        log.records[log.end] = stored
        log.end += 1
        log.size += record.size
        while log.size > MAX_LOG_BYTES and topic not in ("state", *INPUT_TOPICS):
            log.remove_oldest()

    def follow(self, *topics: Topic, start: Start = "end") -> MemoryReader:
        return MemoryReader(self, topics, start)

    def consumer(self, role: Role) -> MemoryTransactionalConsumer:
        return MemoryTransactionalConsumer(self, self.logs[ROLES[role].input])

    def extent(self, topic: Topic) -> Extent:
        log = self.logs[topic]
        return Extent(f"{self._prefix}.{topic}/{self._id}", {0: log.dropped_before}, {0: log.end})

    def backlog(self) -> dict[Topic, int]:
        return {topic: len(self.logs[topic].records) for topic in INPUT_TOPICS}

    def troubles(self) -> list[str]:
        return []

    def capacity(self, topic: Topic) -> int:
        return MAX_MESSAGE_BYTES

    def close(self) -> None:
        with self.changed:
            self._closed = True
            self.changed.notify_all()


class MemoryReader:
    def __init__(self, broker: MemoryBroker, topics: Sequence[Topic], start: Start) -> None:
        self._changed = broker.changed
        self._logs = {topic: broker.logs[topic] for topic in topics}
        with self._changed:
            self._ends = {topic: log.end for topic, log in self._logs.items()}
            self._next = {topic: _offset_at(log, start) for topic, log in self._logs.items()}

    def poll(self, timeout: float) -> list[Record]:
        records: list[Record] = []
        with self._changed:
            self._changed.wait_for(
                lambda: any(self._next[topic] < log.end for topic, log in self._logs.items()),
                timeout,
            )
            for topic, log in self._logs.items():
                if (first := self._next[topic]) < log.dropped_before:
                    self._next[topic] = log.dropped_before
                    raise PoemflowError(
                        f"{log.dropped_before - first:,} {topic} were dropped unread: the "
                        "embedded pipeline holds only the last 64 MiB, so read while you publish"
                    )
            for topic, log in self._logs.items():
                first = self._next[topic]
                if topic == "state":
                    self._next[topic] = log.end
                    records += [record for at, record in log.records.items() if at >= first]
                else:
                    self._next[topic] = min(log.end, first + MAX_POLL_RECORDS)
                    records += [log.records[at] for at in range(first, self._next[topic])]
        return records

    def caught_up(self) -> bool:
        return all(self._next[topic] >= end for topic, end in self._ends.items())

    def is_past(self, record: Record) -> bool:
        return record.origin is not None and record.origin.offset < self._ends[record.topic]

    def position(self) -> dict[int, int]:
        (offset,) = self._next.values()
        return {0: offset}

    def seek(self, offsets: Mapping[int, int]) -> None:
        for topic, log in self._logs.items():
            self._next[topic] = max(log.dropped_before, offsets.get(0, self._next[topic]))

    def close(self) -> None:
        pass


def _offset_at(log: _Log, start: Start) -> int:
    if isinstance(start, str):
        return log.dropped_before if start == "beginning" else log.end
    since = start.timestamp()
    return next((at for at, kept in log.records.items() if (kept.timestamp or 0) >= since), log.end)


class MemoryTransactionalConsumer:
    """Consumes a topic as its only reader, and removes what it commits."""

    def __init__(self, broker: MemoryBroker, log: _Log) -> None:
        self._broker = broker
        self._log = log
        self._taken: list[Record] | None = None

    def poll(self, count: int, timeout: float) -> PollResult:
        rebalanced = self._taken is None
        with self._broker.changed:
            self._broker.changed.wait_for(lambda: self._log.records, timeout)
            self._taken = list(islice(self._log.records.values(), count))
            return PollResult(
                self._taken, rebalanced=rebalanced, more=len(self._log.records) > count
            )

    def commit(self, outputs: Sequence[Record]) -> None:
        with self._broker.changed:  # held throughout, so that readers wake once for the batch
            self._broker.send(outputs)
            for _ in self._taken or ():
                self._log.remove_oldest()
            self._broker.changed.notify_all()

    def leave(self) -> None:
        pass

    def close(self) -> None:
        pass
