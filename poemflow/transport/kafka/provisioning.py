"""Creates poemflow's topics with the best settings that a cluster allows, and checks them."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection
from typing import Any, get_args

from confluent_kafka import KafkaError
from confluent_kafka.admin import NewTopic

from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.serving import Topic
from poemflow.transport.broker import MAX_MESSAGE_BYTES
from poemflow.transport.kafka.admin import REFUSALS, awaited, failed_with
from poemflow.transport.kafka.clients import REQUEST_SECONDS, Settings
from poemflow.transport.kafka.topics import Topics

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 12
REPLICAS = 3
PARTITIONED = ("images", "abele", "explanations")
ORDERED = ("observations", "state")
MINUTES = 60_000

Choice = list[Settings]  # the best first. If the cluster allows none, its default holds

MESSAGE_SIZES = [{"max.message.bytes": n} for n in (MAX_MESSAGE_BYTES, 8 << 20, 4 << 20, 2 << 20)]
SPECIAL_CHOICES: dict[Topic, list[Choice]] = {
    # The state is rewritten many times a second; small segments get compacted soon.
    "state": [[{"segment.bytes": n << 20} for n in (16, 50)], [{"segment.ms": 10 * MINUTES}]],
    "replies": [[{"retention.ms": 10 * MINUTES}], [{"segment.ms": 10 * MINUTES}]],
}


def create_missing(
    topics: Topics, wanted: Collection[Topic], partitions: int | None = None
) -> None:
    """Create the wanted topics that do not exist. `partitions` is for the PARTITIONED ones."""
    found = topics.describe(wanted)
    if not (missing := [topic for topic in wanted if topic not in found]):
        return
    doing = f"create {topics.names(missing)} (docs/operating.md lists their settings)"
    replication = _replication(_live_brokers(topics))

    def create(admin: Any, topic: Topic, settings: Settings, trial: bool = False) -> Any:
        count = (partitions or DEFAULT_PARTITIONS) if topic in PARTITIONED else 1
        config = {name: str(value) for name, value in settings.items() if name != "replicas"}
        config["cleanup.policy"] = _cleanup_policy(topic)
        new = NewTopic(topics.name(topic), count, settings.get("replicas", -1), config=config)
        return admin.create_topics([new], validate_only=trial)[new.topic]

    def allowed(topic: Topic, settings: Settings) -> bool:
        return not topics.admin.ask(
            doing, lambda admin: failed_with(create(admin, topic, settings, True), *REFUSALS)
        )

    def best_allowed(topic: Topic) -> Settings:
        """A refusal names its cause in no fixed form, so each setting is tried by itself."""
        choices = [replication, MESSAGE_SIZES, *SPECIAL_CHOICES.get(topic, [])]
        best = {name: value for choice in choices for name, value in choice[0].items()}
        if allowed(topic, best):
            return best
        taken: Settings = {}
        for choice in choices:
            taken |= next((option for option in choice if allowed(topic, taken | option)), {})
        lost = ", ".join(f"{name}={best[name]}" for name in best if taken.get(name) != best[name])
        log.info("Kafka does not allow %s for %s", lost, topics.name(topic))
        return taken

    chosen = {topic: best_allowed(topic) for topic in missing}

    def create_all(admin: Any) -> None:
        for made in [create(admin, topic, settings) for topic, settings in chosen.items()]:
            if not failed_with(made, KafkaError.TOPIC_ALREADY_EXISTS):
                awaited(made)

    topics.admin.ask(doing, create_all)
    deadline = time.monotonic() + REQUEST_SECONDS  # brokers hear of it after the controller
    while len(topics.describe(missing)) < len(missing) and time.monotonic() < deadline:
        time.sleep(0.05)


def _replication(brokers: int) -> Choice:
    """Two live brokers may be three of which one is restarting, so three replicas are tried."""
    return [
        {"replicas": count} | in_sync
        for count in ((REPLICAS, 2) if brokers > 1 else (1,))
        for in_sync in ({"min.insync.replicas": max(1, count - 1)}, {})
    ]


def _live_brokers(topics: Topics) -> int:
    cluster = topics.admin.ask("describe the cluster", lambda a: awaited(a.describe_cluster()))
    return len(cluster.nodes)


def _cleanup_policy(topic: Topic) -> str:
    return "compact" if topic == "state" else "delete"


def check_settings(topics: Topics) -> None:
    """Refuse a topic whose settings would lose records or counts."""
    for topic, settings in topics.settings(get_args(Topic)).items():
        name, needed = topics.name(topic), _cleanup_policy(topic)
        if (policy := settings.get("cleanup.policy", needed)) != needed:
            raise PoemflowError(f"{name} has cleanup.policy={policy}, but must have {needed}")
        if topic in ORDERED and len(topics.partitions(topic)) != 1:
            raise PoemflowError(f"{name} must have exactly one partition; create it again")


def topic_troubles(topics: Topics) -> list[str]:
    """Name the topics that are missing, and those that one broker's death would harm."""
    found = topics.describe(get_args(Topic))
    settings, wanted = topics.settings(found), min(REPLICAS, _live_brokers(topics))
    faults: dict[str, list[Topic]] = defaultdict(list)
    for topic in get_args(Topic):
        if topic not in found:
            faults["Kafka has no topic {}. Restart `poemflow serve` to create it."].append(topic)
        elif fault := _weakness(found[topic].replicas, settings[topic], wanted):
            faults[fault].append(topic)
    return [fault.format(topics.names(affected)) for fault, affected in faults.items()]


def _weakness(replicas: int, settings: dict[str, str], wanted: int) -> str | None:
    if replicas < wanted:
        return (
            f"One dead broker can stop or lose records of {{}}: raise the replicas to {wanted}, "
            "with kafka-reassign-partitions."
        )
    if replicas > 1 and "min.insync.replicas" in settings:
        in_sync, advice = int(settings["min.insync.replicas"]), min(2, replicas - 1)
        if in_sync >= replicas:
            return f"One dead broker stops all writes to {{}}: set min.insync.replicas={advice}."
        if in_sync < advice:
            return f"One dead broker can lose records of {{}}: set min.insync.replicas={advice}."
    return None
