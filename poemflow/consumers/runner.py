"""The one loop that polls, computes, commits and recovers, for every kind of worker."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from poemflow.consumers.handler import Handler
from poemflow.consumers.health import Health
from poemflow.consumers.pace import BatchSizer
from poemflow.schemas.errors import ModelChanged, ModelUnavailable, PoemflowError
from poemflow.transport.broker import Broker, Record
from poemflow.transport.lane import AccessDenied, Batch, Lane

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.25
RETRY_SECONDS = 1.0
JOIN_SECONDS = 10  # a rebalance may have to wait out a dead member's session


@dataclass(frozen=True)
class Runner:
    broker: Broker
    open_lane: Callable[[], Lane]
    handler: Handler
    abandon: Callable[[Record], list[Record]]  # the outputs for a record that kills workers
    sizer: BatchSizer
    health: Health

    def run(self, stop: threading.Event, beat: Callable[[], None]) -> None:
        """Return once `stop` is set and the batch in hand is committed.

        `beat` is called between batches. Only a refusal at the very start is raised.
        """
        while not stop.is_set():
            beat()
            try:
                with closing(self.open_lane()) as lane:
                    self._serve(lane, stop, beat)
            except (ModelUnavailable, ModelChanged) as error:
                self.health.set_trouble(f"Images are waiting for the model: {error}")
                self._await_model(stop, beat)
            except PoemflowError as error:
                if isinstance(error, AccessDenied) and not self.health.joined:
                    raise
                # No pause after a first failure: the next lane aborts what this one left open.
                repeated = self.health.trouble is not None
                self.sizer.count = 1  # in case the batch's size was to blame
                self.health.set_trouble(f"Resuming from the last commit. {error}")
                stop.wait(RETRY_SECONDS if repeated else 0)

    def _serve(self, lane: Lane, stop: threading.Event, beat: Callable[[], None]) -> None:
        seated_at = time.monotonic()
        try:
            while not stop.is_set():
                beat()
                batch = lane.poll(self.sizer.count, IDLE_SECONDS)
                if batch is None:
                    if time.monotonic() - seated_at > JOIN_SECONDS:
                        self.health.set_trouble("Waiting to join the consumer group; is Kafka up?")
                    continue
                if batch.my_turn:
                    lane.commit(self._work_on(batch))
                self.health.joined, seated_at = True, time.monotonic()
                self.health.set_trouble(None)
                if batch.records and not batch.more:
                    stop.wait(self.sizer.pace.pause)
        except (ModelUnavailable, ModelChanged):
            with suppress(PoemflowError):
                lane.leave()  # another worker's model may be fine
            raise
        lane.leave()

    def _work_on(self, batch: Batch) -> list[Record]:
        if batch.took_over:
            self.handler.resume()
            self.health.expired = batch.expired
            if batch.expired:
                log.warning("Retention removed %d records before they were read", batch.expired)
        if batch.lethal:
            log.warning("Gave up on %s: it kills each worker that tries", batch.records[0].origin)
            return self.abandon(batch.records[0])
        started = time.monotonic()
        outputs = self.handler.handle(batch.records)
        if batch.records:
            self.sizer.observe(len(batch.records), time.monotonic() - started)
        return outputs

    def _await_model(self, stop: threading.Event, beat: Callable[[], None]) -> None:
        self.health.expired = 0  # whoever takes over will find them again
        while True:
            beat()
            with suppress(PoemflowError):
                self.broker.send(self.handler.handle([]))  # so that the status shows why
            if stop.wait(RETRY_SECONDS):
                return None
            with suppress(ModelUnavailable, ModelChanged):
                return self.handler.resume()
