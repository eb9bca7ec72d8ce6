"""Looks up poemflow's topics: their ids, partitions, settings and offsets."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from typing import Any

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import ConfigResource, OffsetSpec

from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.serving import Topic
from poemflow.transport.broker import AccessDenied, Start
from poemflow.transport.kafka.admin import ATTEMPT_SECONDS, Admin, awaited, failed_with
from poemflow.transport.kafka.clients import REQUEST_SECONDS

KAFKA_DEFAULT_MESSAGE_BYTES = 1 << 20
NAMED_PREFIXES = 10
PROPAGATION_SECONDS = 0.5  # any broker may answer, and one may not have heard of a new topic yet

Partition = tuple[str, int]


@dataclass(frozen=True)
class TopicInfo:
    id: str  # a topic that is created again gets a new one. Before Kafka 2.8, all have the same
    partitions: list[Partition]
    replicas: int  # of the partition that has the fewest


class Topics:
    def __init__(self, connection: Connection) -> None:
        self.prefix = connection.prefix
        self.admin = Admin(connection)

    def name(self, topic: Topic) -> str:
        return f"{self.prefix}.{topic}"

    def names(self, topics: Collection[Topic]) -> str:
        return ", ".join(map(self.name, topics))

    def group(self, role: str) -> str:
        return f"{self.prefix}-{role}"

    def describe(
        self, topics: Collection[Topic], timeout: float = REQUEST_SECONDS
    ) -> dict[Topic, TopicInfo]:
        """Return those that exist."""

        def request(admin: Any) -> dict[Topic, TopicInfo]:
            answers = admin.describe_topics(TopicCollection([*map(self.name, topics)]))
            return {
                topic: _info(awaited(answer))
                for topic in topics
                if not failed_with(
                    answer := answers[self.name(topic)], KafkaError.UNKNOWN_TOPIC_OR_PART
                )
            }

        return self.admin.ask(f"describe {self.names(topics)}", request, timeout)

    def partitions(self, topic: Topic) -> list[Partition]:
        return self.require([topic])[topic].partitions

    def require(self, topics: Collection[Topic]) -> dict[Topic, TopicInfo]:
        """Describe the topics. If one is missing or forbidden, name the prefixes that exist."""
        try:
            deadline = time.monotonic() + PROPAGATION_SECONDS
            while len(found := self.describe(topics)) < len(topics) and time.monotonic() < deadline:
                time.sleep(0.05)
        except AccessDenied as error:  # which is how a mistyped prefix looks under ACLs
            raise AccessDenied(f"{error}; {self._known_prefixes(topics)}") from None
        if missing := [topic for topic in topics if topic not in found]:
            raise PoemflowError(
                f"Kafka has no topic {self.names(missing)}; {self._known_prefixes(missing)}. "
                "`poemflow serve` creates its topics as it starts, and `publish` and `tail` "
                "do with --create-topics"
            )
        return found

    def _known_prefixes(self, wanted: Collection[Topic]) -> str:
        cluster = self.admin.ask("list topics", lambda a: a.list_topics(timeout=ATTEMPT_SECONDS))
        split = (name.rpartition(".") for name in cluster.topics)
        prefixes = {prefix for prefix, _, end in split if end in {*wanted, "explanations", "abele"}}
        if self.prefix in prefixes:
            return "the prefix has other topics"
        closest = get_close_matches(self.prefix, prefixes - {""}, NAMED_PREFIXES, cutoff=0)
        return f"the prefixes there are {', '.join(closest)}" if closest else "it has no prefix yet"

    def capacity(self, topic: Topic) -> int:
        settings = self.settings([topic])[topic]
        return int(settings.get("max.message.bytes", KAFKA_DEFAULT_MESSAGE_BYTES))

    def settings(self, topics: Collection[Topic]) -> dict[Topic, dict[str, str]]:
        """Return each topic's settings, which are empty if this client may not read them."""
        resources = {topic: ConfigResource("topic", self.name(topic)) for topic in topics}

        def read(answer: Any) -> dict[str, str]:
            if failed_with(answer, KafkaError.TOPIC_AUTHORIZATION_FAILED):
                return {}
            return {name: entry.value for name, entry in awaited(answer).items()}

        def request(admin: Any) -> dict[Topic, dict[str, str]]:
            answers = admin.describe_configs([*resources.values()])
            return {topic: read(answers[resource]) for topic, resource in resources.items()}

        return self.admin.ask(f"describe {self.names(topics)}", request) if topics else {}

    def offsets(self, partitions: Collection[Partition], at: Start) -> dict[Partition, int]:
        """Return each partition's offset at its beginning, at its end or at a time.

        The end lies past any open transaction. A time after the last record gives the end.
        """
        if not partitions:
            return {}
        if isinstance(at, datetime):
            spec = OffsetSpec.for_timestamp(max(0, int(at.timestamp() * 1000)))
            found = self.offsets(partitions, "end")
        else:
            spec, found = OffsetSpec.earliest() if at == "beginning" else OffsetSpec.latest(), {}

        def look_up(admin: Any) -> dict[Partition, int]:
            wanted = {TopicPartition(*partition): spec for partition in partitions}
            asked = admin.list_offsets(wanted, isolation_level=IsolationLevel.READ_UNCOMMITTED)
            for place, answer in asked.items():
                if (offset := awaited(answer).offset) >= 0:
                    found[place.topic, place.partition] = offset
            if len(found) < len(wanted):  # as from a broker that is still starting
                raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
            return found

        return self.admin.ask("list offsets", look_up)


def _info(description: Any) -> TopicInfo:
    partitions = [(description.name, partition.id) for partition in description.partitions]
    replicas = min(len(partition.replicas) for partition in description.partitions)
    return TopicInfo(str(description.topic_id), partitions, replicas)
