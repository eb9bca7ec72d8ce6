"""How far a consumer group is behind."""

import threading
import time

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from poemflow.schemas.connection import Connection
from poemflow.schemas.serving import INPUT_TOPICS, ROLES, Role, Topic
from poemflow.transport.kafka.clients import Consumer, consumer_settings, translated
from poemflow.transport.kafka.positions import committed_mark
from poemflow.transport.kafka.topics import TopicInfo, Topics
from poemflow.transport.threads import reset_after_fork

ANSWER_SECONDS = 10
UNSETTLED = {
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
}


class Backlog:
    """Measures each role's lag, through consumers that never join their groups.

    librdkafka's admin call for a group's offsets crashes the process when the coordinator moves.
    """

    def __init__(self, connection: Connection, topics: Topics) -> None:
        self._connection = connection
        self._topics = topics
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._consumers: dict[Role, Consumer] = {}
        self._lock = threading.Lock()

    def measure(self) -> dict[Topic, int]:
        """Return the lag in each input topic that exists. Each transaction's marker counts too."""
        found = self._topics.describe(INPUT_TOPICS)
        inputs = {role: spec.input for role, spec in ROLES.items() if spec.input in found}
        return {topic: self._lag(role, found[topic]) for role, topic in inputs.items()}

    def _lag(self, role: Role, topic: TopicInfo) -> int:
        partitions, group = topic.partitions, self._topics.group(role)
        with self._lock, translated(f"read the offsets of the group {group}"):
            if role not in self._consumers:
                # As read_committed, it would wait for open transactions.
                settings = consumer_settings(group) | {"isolation.level": "read_uncommitted"}
                self._consumers[role] = Consumer(self._connection, settings)
            consumer = self._consumers[role]
            consumer.poll(0)  # or unread connection errors pile up
            answer = _committed(consumer, [TopicPartition(*p) for p in partitions])
        marks = {(p.topic, p.partition): committed_mark(p, topic.id) for p in answer}
        done = {partition: mark.offset for partition, mark in marks.items() if mark}
        first, end = (self._topics.offsets(partitions, at) for at in ("beginning", "end"))
        return sum(max(0, end[p] - max(first[p], done.get(p, 0))) for p in partitions)

    def close(self) -> None:
        if self._lock.acquire(timeout=1):  # a question that hangs must not hold up a shutdown
            try:
                while self._consumers:
                    self._consumers.popitem()[1].close()
            finally:
                self._lock.release()


def _committed(consumer: Consumer, partitions: list[TopicPartition]) -> list[TopicPartition]:
    """On a new or restarted cluster, a group's coordinator takes a moment to settle."""
    deadline = time.monotonic() + ANSWER_SECONDS
    while True:
        try:
            return consumer.committed(partitions, ANSWER_SECONDS)
        except KafkaException as error:
            if error.args[0].code() not in UNSETTLED or time.monotonic() > deadline:
                raise
        time.sleep(0.1)
