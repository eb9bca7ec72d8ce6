"""The one place where outputs and offsets are committed."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException, Producer, TopicPartition

from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import PoemflowError
from poemflow.transport.broker import Record
from poemflow.transport.kafka.clients import REQUEST_SECONDS, producer_config, translated

# A dead worker's open transaction holds back every subscriber for this long, and up to ten
# seconds more until the broker looks.
TRANSACTION_SECONDS = 4


class Transactions:
    """Opening one aborts whatever an earlier holder of the same name left unfinished."""

    def __init__(self, connection: Connection, name: str, capacities: dict[str, int]) -> None:
        self._prefix = connection.prefix
        # The largest batches that the topics allow: in pieces of 1 MB, sending costs far more CPU.
        self._producer = Producer(
            producer_config(connection, min(capacities.values()))
            | {
                "transactional.id": name,
                "metadata.recovery.strategy": "none",  # a new producer recovers more surely
                "linger.ms": 100,  # the commit cuts it short
                "transaction.timeout.ms": TRANSACTION_SECONDS * 1000,
            }
        )
        with translated(f"start transactions as {name}"):
            for topic in capacities:  # or the first send waits for the next routine look-up
                self._producer.list_topics(topic, REQUEST_SECONDS)
            self._producer.init_transactions(REQUEST_SECONDS)

    def commit(
        self, outputs: Sequence[Record], offsets: list[TopicPartition], membership: Any
    ) -> None:
        """The broker refuses the offsets, and so the whole, unless `membership` is current."""
        done = Future[None]()

        def transact(producer: Producer) -> None:
            try:
                producer.begin_transaction()
                for record in outputs:
                    name = f"{self._prefix}.{record.topic}"
                    producer.produce(name, record.value, record.key, headers=[*record.headers])
                producer.send_offsets_to_transaction(offsets, membership, TRANSACTION_SECONDS)
                producer.commit_transaction(TRANSACTION_SECONDS)  # fails if any send did
            except Exception as error:
                done.set_exception(error.with_traceback(None))  # which would keep the producer
            else:
                done.set_result(None)

        # Sending offsets ignores its time-out once the group's coordinator has left the cluster.
        # A thread left waiting for it is harmless: the next producer of this name fences it.
        threading.Thread(target=transact, args=[self._producer], daemon=True).start()
        try:
            with translated("commit"):
                done.result(2 * TRANSACTION_SECONDS + 1)
        except TimeoutError:
            raise PoemflowError("Kafka failed to commit: no answer") from None

    def close(self) -> None:
        """Destroys the producer now: left to the collector, it could still fence its successor."""
        with suppress(KafkaException):  # none is open, or the broker will time it out
            self._producer.abort_transaction(1)
        del self._producer  # its own `close` would first wait for every outstanding send
