"""Questions to the cluster that get an answer or an error, within a time limit."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import PoemflowError
from poemflow.transport.broker import AccessDenied
from poemflow.transport.kafka.clients import (
    DENIED,
    REQUEST_SECONDS,
    AdminClient,
    failure,
)
from poemflow.transport.threads import reset_after_fork

CONNECT_SECONDS = 10
ATTEMPT_SECONDS = 4
# A listener hangs up without a word on a client that lacks either.
SILENCE = "no answer; if it needs TLS or SASL, set POEMFLOW_KAFKA_TLS or POEMFLOW_KAFKA_SASL"
# Asking again would not change these answers.
REFUSALS = {
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_PARTITIONS,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.POLICY_VIOLATION,
    KafkaError.TOPIC_EXCEPTION,
}


def awaited[Answer](future: Future[Answer]) -> Answer:
    return future.result(ATTEMPT_SECONDS)


def failed_with(answer: Future[Any], *codes: int) -> bool:
    error = answer.exception(ATTEMPT_SECONDS)
    return isinstance(error, KafkaException) and error.args[0].code() in codes


class Admin:
    """Sends admin requests, and tries them again until a time limit.

    It connects at once, and raises PoemflowError if the broker is out of reach or says no.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._client: AdminClient | None = self._connect()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._client = None

    def _connect(self) -> AdminClient:
        errors: dict[int, str] = {}
        client = AdminClient(
            self._connection, {"error_cb": lambda e: errors.update({e.code(): e.str()})}
        )
        hosts, deadline = self._connection.kafka, time.monotonic() + CONNECT_SECONDS
        answer = client.describe_cluster(request_timeout=CONNECT_SECONDS)
        while not answer.done() or answer.exception():
            client.poll(0.005)
            if reason := errors.get(KafkaError._AUTHENTICATION):
                raise AccessDenied(f"Kafka at {hosts} refused the credentials: {reason}")
            if reason := errors.get(KafkaError._SSL):
                raise PoemflowError(f"no TLS with Kafka at {hosts} (POEMFLOW_KAFKA_CA?): {reason}")
            if time.monotonic() > deadline:
                reason = errors.get(KafkaError._TRANSPORT) or errors.get(KafkaError._RESOLVE)
                raise PoemflowError(f"cannot reach Kafka at {hosts}: {reason or SILENCE}")
        return client

    def ask[Answer](
        self, doing: str, request: Callable[[Any], Answer], timeout: float = REQUEST_SECONDS
    ) -> Answer:
        """Call `request` with the client, and again if it raises KafkaException or TimeoutError.

        Each new try has a new client. One that has outlived a broker's restart may keep the old
        leaders and controller for good, or leave a request unanswered past its own time-out.
        """
        deadline = time.monotonic() + timeout
        while True:
            if (client := self._client) is None:
                client = self._client = AdminClient(self._connection, {})
            client.poll(0)  # or unread connection errors pile up
            try:
                return request(client)
            except KafkaException as refusal:
                error = refusal.args[0]
            except TimeoutError:
                error = KafkaError(KafkaError._TIMED_OUT)
            if error.code() in DENIED | REFUSALS:
                raise failure(error, doing)
            self._client = None
            if time.monotonic() > deadline:
                raise failure(error, doing)
            time.sleep(0.2)
