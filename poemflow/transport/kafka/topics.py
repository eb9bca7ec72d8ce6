"""Creating, checking and measuring poemflow's topics."""

import time
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec

from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import PoemflowError
from poemflow.transport.broker import MAX_MESSAGE_BYTES, Start, Topic
from poemflow.transport.kafka.clients import (
    DENIED,
    REQUEST_SECONDS,
    client_config,
    failure,
    translated,
)
from poemflow.transport.lane import AccessDenied

DEFAULT_PARTITIONS = 12
CONNECT_SECONDS = 10
KAFKA_DEFAULT_MESSAGE_BYTES = 1 << 20
PARTITIONED = ("images", "abele", "explanations")
ORDERED = ("observations", "state")
SPECIAL_CONFIG = {
    # The monitor rewrites its state several times a second; small segments get compacted soon.
    "state": {"cleanup.policy": "compact", "segment.bytes": str(16 << 20), "segment.ms": "600000"},
    "replies": {"retention.ms": "600000", "segment.ms": "600000"},
}

Partition = tuple[str, int]


class Topics:
    """Connects at once, and raises PoemflowError if the broker is out of reach or says no.

    Each call holds on to the admin client that it began with: another thread may replace it.
    """

    def __init__(self, connection: Connection) -> None:
        self.prefix = connection.prefix
        self._errors: dict[int, str] = {}
        errors = self._errors
        self._settings = config = client_config(connection)
        with translated("load its TLS files"):
            self._admin = AdminClient(
                config | {"error_cb": lambda error: errors.update({error.code(): error.str()})}
            )
        self._await_broker(config["bootstrap.servers"])

    def _await_broker(self, hosts: str) -> None:
        deadline = time.monotonic() + CONNECT_SECONDS
        answer = self._admin.describe_cluster(request_timeout=CONNECT_SECONDS)
        while not answer.done() or answer.exception():
            self._admin.poll(0.005)
            if reason := self._errors.get(KafkaError._AUTHENTICATION):
                raise AccessDenied(f"Kafka at {hosts} refused the credentials: {reason}")
            if reason := self._errors.get(KafkaError._SSL):
                raise PoemflowError(f"no TLS with Kafka at {hosts} (POEMFLOW_KAFKA_CA?): {reason}")
            if time.monotonic() > deadline:
                reason = self._errors.get(KafkaError._TRANSPORT) or self._errors.get(
                    KafkaError._RESOLVE, "no answer"
                )
                raise PoemflowError(f"cannot reach Kafka at {hosts}: {reason}")

    def name(self, topic: Topic) -> str:
        return f"{self.prefix}.{topic}"

    def group(self, role: str) -> str:
        return f"{self.prefix}-{role}"

    def partitions(self, topic: Topic) -> list[Partition]:
        """Empty if there is no such topic."""
        name = self.name(topic)
        admin = self._admin
        admin.poll(0)  # or unread connection errors pile up
        asked = admin.describe_topics(TopicCollection([name]), request_timeout=REQUEST_SECONDS)
        with translated(f"describe the topic {name}"):
            if _failed_with(asked[name], KafkaError.UNKNOWN_TOPIC_OR_PART):
                return []
            return [(name, partition.id) for partition in asked[name].result().partitions]

    def ensure(self, topics: Iterable[Topic], partitions: int | None = None) -> None:
        """Create those that are missing."""
        missing = [topic for topic in topics if not self.partitions(topic)]
        if not missing:
            return
        wanted = [
            NewTopic(
                self.name(topic),
                (partitions or DEFAULT_PARTITIONS) if topic in PARTITIONED else 1,
                config={
                    "max.message.bytes": str(MAX_MESSAGE_BYTES),
                    "cleanup.policy": "delete",
                    **SPECIAL_CONFIG.get(topic, {}),
                },
            )
            for topic in missing
        ]
        admin, names = self._admin, ", ".join(map(self.name, missing))
        with translated(f"create {names} (an administrator can, as docs/operating.md lists them)"):
            for made in admin.create_topics(wanted, request_timeout=60).values():
                if not _failed_with(made, KafkaError.TOPIC_ALREADY_EXISTS):
                    made.result()
        deadline = time.monotonic() + REQUEST_SECONDS  # brokers hear of it after the controller
        while not all(map(self.partitions, missing)) and time.monotonic() < deadline:
            time.sleep(0.05)

    def require(self, topic: Topic) -> None:
        if not self.partitions(topic):
            raise PoemflowError(f"Kafka has no topic {self.name(topic)}; is --prefix right?")

    def check(self, topic: Topic) -> None:
        """Refuse a topic whose settings would lose records or counts."""
        name, policy = self.name(topic), self._config(topic).get("cleanup.policy")
        needed = "compact" if topic == "state" else "delete"
        if policy not in (None, needed):
            raise PoemflowError(f"{name} has cleanup.policy={policy}, but must have {needed}")
        if topic in ORDERED and len(self.partitions(topic)) != 1:
            raise PoemflowError(f"{name} must have exactly one partition; create it again")

    def capacity(self, topic: Topic) -> int:
        return int(self._config(topic).get("max.message.bytes", KAFKA_DEFAULT_MESSAGE_BYTES))

    def _config(self, topic: Topic) -> dict[str, str]:
        """Empty for a client that may not read it."""
        resource = ConfigResource("topic", self.name(topic))
        admin = self._admin
        asked = admin.describe_configs([resource], request_timeout=REQUEST_SECONDS)[resource]
        with translated(f"describe the topic {resource.name}"):
            if _failed_with(asked, KafkaError.TOPIC_AUTHORIZATION_FAILED):
                return {}
            return {name: entry.value for name, entry in asked.result().items()}

    def offsets(self, partitions: Collection[Partition], at: Start) -> dict[Partition, int]:
        """The end lies past any open transaction. A time after the last record gives the end."""
        if isinstance(at, datetime):
            spec = OffsetSpec.for_timestamp(max(0, int(at.timestamp() * 1000)))
        else:
            spec = OffsetSpec.earliest() if at == "beginning" else OffsetSpec.latest()
        wanted = {TopicPartition(*partition): spec for partition in partitions}
        ends = self.offsets(partitions, "end") if isinstance(at, datetime) else {}
        deadline = time.monotonic() + REQUEST_SECONDS
        while True:
            try:
                return ends | self._list_offsets(wanted)
            except KafkaException as error:
                if error.args[0].code() in DENIED or time.monotonic() > deadline:
                    raise failure(error.args[0], "list offsets") from None
            # This call neither retries nor forgets a partition's old leader; a new client does.
            time.sleep(0.2)
            self._admin = AdminClient(self._settings)

    def _list_offsets(self, wanted: dict[TopicPartition, Any]) -> dict[Partition, int]:
        if not wanted:
            return {}
        admin = self._admin
        asked = admin.list_offsets(
            wanted, isolation_level=IsolationLevel.READ_UNCOMMITTED, request_timeout=5
        )
        found = {(p.topic, p.partition): answer.result().offset for p, answer in asked.items()}
        return {partition: offset for partition, offset in found.items() if offset >= 0}


def _failed_with(answer: Any, code: int) -> bool:
    error = answer.exception()
    return isinstance(error, KafkaException) and error.args[0].code() == code
