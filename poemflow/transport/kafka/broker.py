"""A Kafka cluster as poemflow's broker."""

from collections.abc import Collection, Iterable
from functools import partial
from typing import get_args

from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.serving import ROLES, Role, Topic
from poemflow.transport.broker import Extent, Record, Start, read_state
from poemflow.transport.kafka import provisioning
from poemflow.transport.kafka.backlog import Backlog
from poemflow.transport.kafka.clients import Consumer
from poemflow.transport.kafka.consumer import KafkaTransactionalConsumer, Member, member_settings
from poemflow.transport.kafka.poison_pills import PoisonPillDetector
from poemflow.transport.kafka.reader import KafkaReader
from poemflow.transport.kafka.sender import Sender
from poemflow.transport.kafka.topics import TopicInfo, Topics
from poemflow.transport.kafka.transactions import SendRate, TransactionalProducer


class KafkaBroker:
    """A `Broker` on Kafka, which also opens the workers' consumers.

    It connects at once. Only `prepare` creates topics, unless the connection says otherwise.
    """

    def __init__(self, connection: Connection) -> None:
        if connection.kafka is None:
            raise PoemflowError("name the Kafka brokers with --kafka or POEMFLOW_KAFKA")
        self.topics = Topics(connection)
        self._connection = connection
        self._capacities: dict[Topic, int] = {}
        self._poison_pills = PoisonPillDetector()
        self._send_rate = SendRate()
        self._backlog = Backlog(connection, self.topics)
        self._sender = Sender(connection, self.topics, self._measure)

    def prepare(self, partitions: int | None) -> None:
        """Create every topic that is missing, and check them all."""
        provisioning.create_missing(self.topics, get_args(Topic), partitions)
        provisioning.check_settings(self.topics)

    def _require(self, topics: Collection[Topic]) -> dict[Topic, TopicInfo]:
        if self._connection.create_topics:
            provisioning.create_missing(self.topics, topics)
        return self.topics.require(topics)

    def capacity(self, topic: Topic) -> int:
        return self._capacities.get(topic) or self._measure(topic)

    def _measure(self, topic: Topic) -> int:
        self._require([topic])
        capacity = self._capacities[topic] = self.topics.capacity(topic)
        return capacity

    def send(self, records: Iterable[Record]) -> None:
        try:
            self._sender.send(records)
        except PoemflowError:
            self._capacities = {}  # a lowered limit may be the cause
            raise

    def follow(self, *topics: Topic, start: Start = "end") -> KafkaReader:
        return KafkaReader(self._connection, self.topics, self._require(topics), start)

    def transactional_producer(
        self, name: str, topics: Iterable[Topic], timeout: int
    ) -> TransactionalProducer:
        capacities = {self.topics.name(topic): self.capacity(topic) for topic in topics}
        return TransactionalProducer(self._connection, self.topics.group(name), capacities, timeout)

    def consumer(self, role: Role, name: str, stall_timeout: float) -> KafkaTransactionalConsumer:
        """Join `role`'s group. `name` is this worker's alone; `stall_timeout` bounds a batch."""
        self._capacities = {}  # a lowered limit may be what broke the last consumer
        spec = ROLES[role]
        found = self.topics.require([spec.input, *spec.outputs])
        settings = member_settings(self.topics.group(role), name, found[spec.input], stall_timeout)
        member = Member(
            input=spec.input,
            topics=found,
            open_consumer=partial(Consumer, self._connection, settings),
            open_producer=partial(self.transactional_producer, name, spec.outputs),
            read_state=partial(read_state, self),
            poison_pills=self._poison_pills,
            send_rate=self._send_rate,
        )
        return KafkaTransactionalConsumer(self.topics, member)

    def extent(self, topic: Topic) -> Extent:
        info = self._require([topic])[topic]
        first, end = (
            {part: offset for (_, part), offset in self.topics.offsets(info.partitions, at).items()}
            for at in ("beginning", "end")
        )
        return Extent(f"{self.topics.name(topic)}/{info.id}", first, end)

    def backlog(self) -> dict[Topic, int]:
        return self._backlog.measure()

    def troubles(self) -> list[str]:
        return provisioning.topic_troubles(self.topics)

    def close(self) -> None:
        self._backlog.close()
        self._sender.close()
