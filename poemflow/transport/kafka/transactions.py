"""Commits records and offsets in one transaction, with time enough for the bytes that it sends."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import PoemflowError
from poemflow.transport.broker import Record
from poemflow.transport.kafka.clients import (
    REQUEST_SECONDS,
    Producer,
    failure,
    producer_settings,
)
from poemflow.transport.threads import in_background

# A dead worker's open transaction holds back every subscriber for its time-out, and up to ten
# seconds more until the broker looks. So it gets more than the least only if it needs to.
TRANSACTION_SECONDS = 4
MAX_TRANSACTION_SECONDS = 256
MARGIN = 3  # other workers share the link
TELLING_BYTES = 128 << 10  # the time of a smaller transaction is mostly round trips


class SendRate:
    """Estimates how fast a process can send to Kafka, from the times of its transactions."""

    def __init__(self) -> None:
        self._bytes_per_second = 1e6

    def timeout_for(self, size: int) -> int:
        """Return the time-out for `size` bytes: in doublings, as each takes a new producer."""
        seconds = TRANSACTION_SECONDS
        while seconds < min(MARGIN * size / self._bytes_per_second, MAX_TRANSACTION_SECONDS):
            seconds *= 2
        return seconds

    def succeeded(self, size: int, seconds: float) -> None:
        # One slow commit may be a hiccup, so it halves the estimate at most.
        least = self._bytes_per_second / (2 if size >= TELLING_BYTES else 1)
        self._bytes_per_second = max(size / seconds, least)

    def failed(self, size: int, seconds: float) -> None:
        if size >= TELLING_BYTES:
            self._bytes_per_second = min(size / seconds, self._bytes_per_second)


class TransactionalProducer:
    """Sends records in transactions.

    Opening one aborts whatever an earlier holder of the same name left unfinished.
    """

    def __init__(
        self, connection: Connection, name: str, capacities: dict[str, int], timeout: int
    ) -> None:
        """`capacities` names the topics. A broker that refuses `timeout` is offered less."""
        self._prefix = connection.prefix
        # The largest batches that the topics allow: in pieces of 1 MB, sending costs far more CPU.
        settings = producer_settings(min(capacities.values())) | {
            "transactional.id": name,
            "metadata.recovery.strategy": "none",  # a new producer recovers more surely
            "linger.ms": 1,  # so that the records travel while the offsets do
        }
        while True:
            self._timeout = timeout
            producer = Producer(connection, settings | {"transaction.timeout.ms": timeout * 1000})
            try:
                for topic in capacities:  # or the first send waits for the next routine look-up
                    producer.list_topics(topic, REQUEST_SECONDS)
                producer.init_transactions(REQUEST_SECONDS)
            except KafkaException as refusal:
                error, timeout = refusal.args[0], timeout // 2
                too_long = error.code() == KafkaError.INVALID_TRANSACTION_TIMEOUT
                if not too_long or timeout < TRANSACTION_SECONDS:
                    del producer  # see `close`
                    raise failure(error, f"start transactions as {name}") from None
            else:
                self._producer: Producer | None = producer
                return

    def commit(
        self,
        records: Sequence[Record],
        offsets: Sequence[TopicPartition] = (),
        membership: Any = None,
    ) -> None:
        """Commit the records and offsets together, or neither if `membership` is out of date."""

        def transact(producer: Producer) -> KafkaError | None:
            try:
                producer.begin_transaction()
                for record in records:
                    name = f"{self._prefix}.{record.topic}"
                    producer.produce(name, record.value, record.key, headers=[*record.headers])
                if offsets:
                    producer.send_offsets_to_transaction(offsets, membership, self._timeout)
                producer.commit_transaction(self._timeout)  # fails if any send did
            except KafkaException as error:
                return error.args[0]  # raised, its traceback would keep the producer
            return None

        assert self._producer is not None
        # Sending offsets ignores its time-out once the group's coordinator has left the cluster.
        # A thread left waiting for it is harmless: the next producer of this name fences it.
        try:
            error = in_background(partial(transact, self._producer)).result(2 * self._timeout + 1)
        except TimeoutError:
            raise PoemflowError("Kafka failed to commit: no answer") from None
        if error is not None:
            raise failure(error, "commit")

    def close(self) -> None:
        """Destroys the producer now: left to the collector, it could still fence its successor."""
        if self._producer is not None:
            with suppress(KafkaException):  # none is open, or the broker will time it out
                self._producer.abort_transaction(1)
        self._producer = None  # its own `close` would first wait for every outstanding send
