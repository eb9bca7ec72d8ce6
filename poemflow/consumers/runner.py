"""The loop that polls, computes, commits and recovers, for every kind of worker."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Protocol

from poemflow.schemas.errors import ModelChanged, ModelUnavailable, PoemflowError
from poemflow.schemas.serving import RoleSpec
from poemflow.transport.broker import (
    AccessDenied,
    Broker,
    PollResult,
    Record,
    TopicChanged,
    TransactionalConsumer,
)

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.25
RETRY_SECONDS = 1.0
PROBE_EVERY = 40  # batches that were held below their largest size
JOIN_SECONDS = 10  # a rebalance may have to wait out a dead member's session


class Handler(Protocol):
    """Turns a batch of records into records, which commit together with the batch's offsets."""

    def resume(self) -> None:
        """Forget whatever was not committed. Called on taking over, and after a failed commit."""

    def handle(self, records: Sequence[Record]) -> list[Record]:
        """Return the outputs. An idle worker calls it with no records, a few times a second."""

    def reject_poison_pill(self, record: Record) -> list[Record]:
        """Return the outputs for a record that has killed too many workers to be tried again."""


@dataclass
class WorkerHealth:
    """Whether a worker can work. Its runner sets it; its handler and its supervisor read it."""

    joined: bool = False
    trouble: str | None = None  # why it cannot work for now
    expired: int = 0  # input that retention removed unread, not yet reported

    @property
    def ready(self) -> bool:
        return self.joined and self.trouble is None

    def set_trouble(self, trouble: str | None) -> None:
        if trouble != self.trouble:
            log.warning(trouble or "Working again")
        self.trouble = trouble

    def set_model_trouble(self, error: ModelUnavailable | ModelChanged) -> None:
        self.set_trouble(f"Images are waiting for the model: {error}")


class BatchSizer:
    """Sizes batches to take the role's time, however slow the model or the link."""

    def __init__(self, role: RoleSpec, stall_timeout: float) -> None:
        self.role = role
        self._longest = stall_timeout / 4
        self.start_over()

    def start_over(self) -> None:
        """Go back to one record, whose time shows what a round trip costs now."""
        self.count, self._quickest, self._limited = 1, math.inf, 0

    def observe(self, count: int, seconds: float) -> None:
        # If Kafka or a remote model has slowed down, smaller batches only make it worse.
        self._limited += self.count <= count < self.role.max_batch
        if self._limited > PROBE_EVERY:
            self.start_over()
            return
        self._quickest = min(self._quickest, seconds)
        # A remote model's round trip can exceed the aim by itself, and yet batches pay.
        allowed = min(max(self.role.batch_seconds, 3 * self._quickest), self._longest)
        fitting = int(count * allowed / max(seconds, 1e-6))
        if seconds > allowed:
            self.count = max(1, fitting)
        else:
            self.count = min(max(self.count, min(fitting, 4 * count)), self.role.max_batch)


@dataclass(frozen=True)
class Runner:
    """Feeds batches to a handler, and after a failure resumes from the last commit."""

    broker: Broker
    open_consumer: Callable[[], TransactionalConsumer]
    handler: Handler
    sizer: BatchSizer
    health: WorkerHealth

    def run(self, stop: threading.Event, heartbeat: Callable[[], None]) -> None:
        """Return once `stop` is set and the batch in hand is committed.

        `heartbeat` is called between batches. Only a refusal at the very start is raised.
        """
        while not stop.is_set():
            heartbeat()
            try:
                with closing(self.open_consumer()) as consumer:
                    self._serve(consumer, stop, heartbeat)
            except (ModelUnavailable, ModelChanged) as error:
                self.health.set_model_trouble(error)
                self._await_model(stop, heartbeat)
            except PoemflowError as error:
                if isinstance(error, AccessDenied) and not self.health.joined:
                    raise
                # No pause after a first failure: the next consumer aborts what this one left open.
                repeated = self.health.trouble is not None
                self.sizer.start_over()  # in case the batch's size was to blame
                self.health.set_trouble(f"Resuming from the last commit. {error}")
                stop.wait(RETRY_SECONDS if repeated else 0)

    def _serve(
        self, consumer: TransactionalConsumer, stop: threading.Event, heartbeat: Callable[[], None]
    ) -> None:
        polled_at = time.monotonic()
        try:
            while not stop.is_set():
                heartbeat()
                batch = consumer.poll(self.sizer.count, IDLE_SECONDS)
                if batch is None:
                    if time.monotonic() - polled_at > JOIN_SECONDS:
                        self.health.set_trouble("Waiting to join the consumer group; is Kafka up?")
                    continue
                if batch.assigned:
                    self._work_on(batch, consumer)
                self.health.joined, polled_at = True, time.monotonic()
                self.health.set_trouble(None)
                if batch.records and not batch.more:
                    stop.wait(self.sizer.role.pause)
        except ModelUnavailable, ModelChanged, TopicChanged:
            with suppress(PoemflowError):
                consumer.leave()  # others need not wait: their model may be fine
            raise
        consumer.leave()

    def _work_on(self, batch: PollResult, consumer: TransactionalConsumer) -> None:
        if batch.rebalanced:
            self.handler.resume()
            self.health.expired = batch.expired
            if batch.expired:
                log.warning("Retention removed %d records before they were read", batch.expired)
        if batch.poison_pill:
            log.warning("Gave up on %s: it kills each worker that tries", batch.records[0].origin)
            consumer.commit(self.handler.reject_poison_pill(batch.records[0]))
            return
        started = time.monotonic()
        outputs = self.handler.handle(batch.records)
        computed = time.monotonic()
        consumer.commit(outputs)
        if batch.records:  # a slow link calls for small batches, as a slow model does
            slower = max(computed - started, time.monotonic() - computed)
            self.sizer.observe(len(batch.records), slower)

    def _await_model(self, stop: threading.Event, heartbeat: Callable[[], None]) -> None:
        self.health.expired = 0  # whoever takes over will find them again
        while True:
            heartbeat()
            with suppress(PoemflowError):
                self.broker.send(self.handler.handle([]))  # so that the status shows why
            if stop.wait(RETRY_SECONDS):
                return None
            with suppress(ModelUnavailable, ModelChanged):
                return self.handler.resume()
