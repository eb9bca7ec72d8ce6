"""A running poemflow: its broker and its workers, on Kafka or embedded."""

import logging
import re
import secrets
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from poemflow.bundle import Bundle
from poemflow.consumers.embedded import ThreadWorker, start_threads
from poemflow.consumers.pool import ProcessWorker
from poemflow.consumers.process import DRAIN_SECONDS, WorkerConfig, WorkerState
from poemflow.models.session import available_cores
from poemflow.producers.client import Client
from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.serving import ROLES, ServeSettings
from poemflow.transport.broker import Headers
from poemflow.transport.kafka.broker import KafkaBroker
from poemflow.transport.memory import MemoryBroker
from poemflow.transport.redis.keys import connect

log = logging.getLogger(__name__)

MAX_DEFAULT_WORKERS = 8


class Pipeline:
    """Runs a bundle's workers: as processes on Kafka, or without it as threads.

    Creating one checks the bundle and the broker. Entering starts it; leaving drains it.
    """

    def __init__(self, bundle: Path, connection: Connection, settings: ServeSettings) -> None:
        self.bundle = Bundle.open(bundle)
        self._connection = connection
        self._settings = settings
        self.roles = settings.roles
        self._workers: Sequence[ProcessWorker | ThreadWorker] = []
        self.broker = self._kafka() if connection.kafka else self._queues()
        self.client = Client.over(self.broker)

    def _kafka(self) -> KafkaBroker:
        if any(ROLES[role].explains for role in self._settings.roles):
            connect(self._connection)  # the URL must be sound; the server may be down
        broker = KafkaBroker(self._connection)
        broker.prepare(self._settings.partitions)
        for trouble in broker.troubles():
            log.warning(trouble)
        return broker

    def _queues(self) -> MemoryBroker:
        if self._connection.redis or self._settings.roles != ServeSettings().roles:
            raise PoemflowError("--redis and --role need --kafka; without it, all is one process")
        if max(self._settings.workers or 1, self._settings.abele_workers) > 1:
            log.warning("Without --kafka there is one worker of each role")
        return MemoryBroker(self._connection.prefix)

    def __enter__(self) -> Self:
        """Returns once each worker works, or waits for something that may yet come."""
        try:
            if isinstance(self.broker, MemoryBroker):
                threads = max(1, available_cores() // 2)
                self._workers = start_threads(self.bundle, self.broker, self._settings, threads)
            else:
                self._workers = [
                    ProcessWorker(config) for config in self._worker_configs(self.broker)
                ]
            while not all(worker.started.wait(0.05) for worker in self._workers):
                self.check()
            self.check()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _worker_configs(self, broker: KafkaBroker) -> list[WorkerConfig]:
        settings, cores = self._settings, available_cores()
        wanted = {role: ROLES[role].workers(settings) for role in settings.roles}
        spare = cores - sum(count or 0 for role, count in wanted.items() if ROLES[role].explains)
        partitions = len(broker.topics.partitions("images"))
        default = max(1, min(spare, partitions, MAX_DEFAULT_WORKERS))
        counts = {role: count or default for role, count in wanted.items()}
        if counts.get("explain", 0) > partitions:
            log.warning(
                "Only %d workers can be busy: the images topic has no more partitions", partitions
            )
        busy = sum(count for role, count in counts.items() if ROLES[role].explains)
        # Unique to this run, so that two of them never take each other's place in a group.
        instance = f"{re.sub(r'[^A-Za-z0-9.-]', '', socket.gethostname())}-{secrets.token_hex(3)}"
        return [
            WorkerConfig(
                name=f"{role}-{instance}-{slot}",
                role=role,
                bundle=self.bundle.folder,
                threads=max(1, cores // busy) if ROLES[role].explains else 1,
                connection=self._connection,
                settings=settings,
            )
            for role, count in counts.items()
            for slot in range(count)
        ]

    def __exit__(self, *_: object) -> None:
        deadline = time.monotonic() + DRAIN_SECONDS
        if isinstance(self.broker, MemoryBroker):  # its queues die with it, so empty them first
            while self.ready() and any(self.broker.backlog().values()):
                if time.monotonic() > deadline:
                    log.warning("Stopping with images unanswered: %s", self.broker.backlog())
                    break
                time.sleep(0.02)
        for worker in self._workers:
            worker.stop()
        for worker in self._workers:
            worker.join(deadline)
        self.client.close()  # last, since callers may be waiting for the final batches

    def check(self) -> None:
        """Raise PoemflowError if a worker has failed for good."""
        for worker in self._workers:
            if worker.failure:
                raise PoemflowError(worker.failure)

    def alive(self) -> bool:
        return not any(worker.failure for worker in self._workers)

    def ready(self) -> bool:
        """Whether each role that runs here has a worker that can work."""
        return {state.role for state in self.workers() if state.ready} == set(self.roles)

    def workers(self) -> list[WorkerState]:
        return [worker.state() for worker in self._workers]

    def ask(self, value: bytes, headers: Headers = (), timeout: float = 30) -> bytes:
        return self.client.ask(value, headers, timeout)
