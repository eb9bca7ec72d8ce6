"""A member of a consumer group whose outputs and offsets commit in one transaction."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from zlib import crc32

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.serving import Topic
from poemflow.transport.broker import MAX_BATCH_BYTES, PollResult, Record, TopicChanged
from poemflow.transport.kafka import positions
from poemflow.transport.kafka.clients import (
    REQUEST_SECONDS,
    Consumer,
    Settings,
    consumer_settings,
    failure,
    record_of,
    translated,
)
from poemflow.transport.kafka.poison_pills import Mark, PoisonPillDetector
from poemflow.transport.kafka.reader import TRUSTED_SECONDS
from poemflow.transport.kafka.topics import TopicInfo, Topics
from poemflow.transport.kafka.transactions import SendRate, TransactionalProducer
from poemflow.transport.threads import in_background

SESSION_SECONDS = 6
LOOK_UP_EVERY_SECONDS = 2
LOOK_UP_TIMEOUT = 8
CLOSE_SECONDS = 2


def member_settings(group: str, name: str, topic: TopicInfo, stall_timeout: float) -> Settings:
    layout = f"{crc32(topic.id.encode()):08x}-{len(topic.partitions)}"
    return consumer_settings(group) | {
        # A restarted worker gets its partitions back at once, and the others never pause. So when
        # the topic or its partitions change, only a new name has them shared out again.
        "group.instance.id": f"{name}-{layout}",
        "partition.assignment.strategy": "range",  # eager: each rebalance revokes everything
        "session.timeout.ms": SESSION_SECONDS * 1000,
        "heartbeat.interval.ms": 500,
        "max.poll.interval.ms": int(stall_timeout * 1000),
        "auto.offset.reset": "error",  # records that expired unread are counted, not skipped
        "topic.metadata.refresh.interval.ms": 30_000,
    }


@dataclass(frozen=True)
class Member:
    """What a consumer needs from its broker. The last two outlive it, to serve the next one."""

    input: Topic
    topics: dict[Topic, TopicInfo]  # its input and outputs, from before any client was opened
    open_consumer: Callable[[], Consumer]
    open_producer: Callable[[int], TransactionalProducer]  # takes the transactions' time-out
    read_state: Callable[[], Iterable[Record]]
    poison_pills: PoisonPillDetector
    send_rate: SendRate


class KafkaTransactionalConsumer:
    """A `TransactionalConsumer` on Kafka.

    Raises TopicChanged if a topic that it reads or writes is no longer the one it opened.
    """

    def __init__(self, topics: Topics, member: Member) -> None:
        self._topics = topics
        self._member = member
        self._name = topics.name(member.input)
        self._topic_id = member.topics[member.input].id
        self._poison_pills = member.poison_pills
        self._timeout = member.send_rate.timeout_for(0)
        self._producer = member.open_producer(self._timeout)
        self._consumer = member.open_consumer()
        self._membership: Any = None
        self._waiting: list[Record] = []  # read and not committed; the batch is the first few
        self._places: list[tuple[int, int]] = []  # the partition and offset of each
        self._taken = 0
        self._rebalanced = False
        self._read_until: dict[int, int] = {}
        self._expired = 0
        self._has_left = self._closed = False
        self._looked_up_at, self._confirmed_at = time.monotonic(), 0.0
        self._consumer.subscribe([self._name], on_assign=self._on_assign, on_revoke=self._on_revoke)

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._membership, self._waiting, self._places, self._read_until = None, [], [], {}

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._on_revoke(consumer, partitions)
        # Taken once, now: after dropping out, a consumer gives one that the broker does not check.
        membership = consumer.consumer_group_metadata()
        if not consumer.memberid():
            raise PoemflowError("the worker dropped out of its group while joining")
        # This waits until a predecessor's open transaction is settled.
        committed = consumer.committed(partitions, REQUEST_SECONDS) if partitions else []
        # Or a worker that has not noticed a new topic would overwrite the offsets in it.
        self._confirm_topics([self._member.input])
        places = [(self._name, p.partition) for p in partitions]
        firsts, ends = (self._topics.offsets(places, at) for at in ("beginning", "end"))
        marks = self._committed_marks(committed, ends)
        self._expired = 0
        for (_, partition), first in firsts.items():
            mark = marks.get(partition, Mark(first))
            self._expired += max(0, first - mark.offset)
            if not first <= mark.offset <= ends[self._name, partition]:
                mark = Mark(first)
            marks[partition], self._read_until[partition] = mark, mark.offset
        self._poison_pills.take_over(marks, {p: end for (_, p), end in ends.items()})
        consumer.assign([TopicPartition(self._name, *at) for at in self._read_until.items()])
        self._membership, self._rebalanced = membership, True

    def _committed_marks(
        self, committed: list[TopicPartition], ends: dict[tuple[str, int], int]
    ) -> dict[int, Mark]:
        """Return the group's offsets, or where it has none, the positions in the state topic."""
        marks, unknown = {}, []
        for done in committed:
            if done.error:
                raise KafkaException(done.error)
            if mark := positions.committed_mark(done, self._topic_id):
                marks[done.partition] = mark
            elif ends[self._name, done.partition]:
                unknown.append(done.partition)
        if unknown:
            state = self._member.read_state()
            stored = positions.stored_marks(state, self._member.input, self._topic_id)
            marks |= {partition: stored[partition] for partition in unknown if partition in stored}
        return marks

    def _read(self, count: int, timeout: float) -> None:
        """Polls at least once, which keeps the worker in its group."""
        deadline = time.monotonic() + timeout
        size = sum(len(record.value or b"") for record in self._waiting)
        while True:
            wait = 0 if self._waiting else max(0, deadline - time.monotonic())
            message = self._consumer.poll(wait)
            if message is None:
                return
            error, partition, offset = message.error(), message.partition(), message.offset()
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                raise failure(error, f"read {self._name}")
            if partition not in self._read_until:
                continue
            if error is None:
                self._waiting.append(record_of(message, self._member.input))
                self._places.append((partition, offset))
                size += len(message)
            self._read_until[partition] = offset + (error is None)
            if len(self._waiting) >= count or size >= MAX_BATCH_BYTES:
                return

    def poll(self, count: int, timeout: float) -> PollResult | None:
        if time.monotonic() - self._looked_up_at > LOOK_UP_EVERY_SECONDS:
            self._confirm_topics(self._member.topics)
            self._looked_up_at = time.monotonic()
        with translated(f"read {self._name}"):
            self._read(count, timeout)
        if self._membership is None:
            return None
        self._taken = taken = self._poison_pills.batch_length(self._places[:count])
        poison_pill = taken == 1 and self._poison_pills.is_poison_pill(*self._places[0])
        if marks := self._poison_pills.marks_before(self._places[:taken]):
            self._transact([], marks)
        return PollResult(
            self._waiting[:taken],
            assigned=bool(self._read_until),
            rebalanced=self._rebalanced,
            expired=self._expired,
            poison_pill=poison_pill,
            more=taken == count or taken < len(self._waiting),
        )

    def commit(self, outputs: Sequence[Record]) -> None:
        # librdkafka goes on at its old offset in a topic that was created again.
        if self._taken and time.monotonic() - self._confirmed_at > TRUSTED_SECONDS:
            self._confirm_topics([self._member.input])
        del self._waiting[: self._taken], self._places[: self._taken]
        old = self._poison_pills.marks
        offsets = self._read_until | dict(reversed(self._places))
        marks = {partition: old[partition].moved_to(at) for partition, at in offsets.items()}
        moved = {partition: mark for partition, mark in marks.items() if mark != old[partition]}
        # Outputs never go without offsets, by which the broker checks that it is still our turn.
        if self._rebalanced or (outputs and not moved):
            moved = marks
        if moved:
            self._transact(outputs, moved)
            self._poison_pills.committed(moved)
        self._rebalanced, self._expired = False, 0

    def _confirm_topics(self, topics: Collection[Topic]) -> None:
        began, found = time.monotonic(), self._topics.describe(topics, LOOK_UP_TIMEOUT)
        for topic in topics:
            name, before = self._topics.name(topic), self._member.topics[topic]
            if topic not in found or found[topic].id != before.id:
                raise TopicChanged(f"The topic {name} has been deleted")
            if len(found[topic].partitions) > len(before.partitions):
                raise TopicChanged(f"The topic {name} has new partitions")
        self._confirmed_at = began

    def _transact(self, outputs: Sequence[Record], marks: dict[int, Mark]) -> None:
        rate, size = self._member.send_rate, sum(record.size for record in outputs)
        if (timeout := rate.timeout_for(size)) != self._timeout:  # a producer's own is fixed
            self._producer.close()
            self._producer, self._timeout = self._member.open_producer(timeout), timeout
        records = [*outputs, *positions.position_records(self._member.input, self._topic_id, marks)]
        offsets = positions.group_offsets(self._name, self._topic_id, marks)
        started = time.monotonic()
        try:
            self._producer.commit(records, offsets, self._membership)
        except PoemflowError:
            rate.failed(size, time.monotonic() - started)
            raise
        rate.succeeded(size, time.monotonic() - started)

    def leave(self) -> None:
        if self._membership and (marks := self._poison_pills.marks_to_leave()):
            self._transact([], marks)
            self._poison_pills.committed(marks)
        # Closing alone would keep a named member's place until its session ends.
        with translated("leave the group"):
            self._consumer.unsubscribe()
            deadline = time.monotonic() + 2
            while not self._has_left and time.monotonic() < deadline:
                self._consumer.poll(0.05)
                self._has_left = not (self._membership or self._consumer.assignment())

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._producer.close()
        # A member's `close` runs a rebalance, which can hang while it holds the interpreter's lock.
        # Freeing the consumer runs none, but would not wait for a farewell to reach the broker.
        last_reference = [self._consumer]
        end = self._consumer.close if self._has_left else last_reference.clear
        del self._consumer
        with suppress(KafkaException, TimeoutError):  # the next member of this name fences it
            in_background(end).result(CLOSE_SECONDS)
