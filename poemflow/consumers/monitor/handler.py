"""The monitor as a handler: observations in; its state and drift events out, in one commit."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from poemflow.bundle import Bundle
from poemflow.consumers.monitor.drift import DriftTracker, MonitoredBundle
from poemflow.consumers.monitor.rows import unpack_rows
from poemflow.consumers.monitor.state import SUMMARY_KEY, State, state_record
from poemflow.schemas.monitoring import BaselineRequest, Counters, DriftSettings, Observation
from poemflow.schemas.status import WORKER_SILENCE, Summary, WorkerStatus
from poemflow.transport.broker import Broker, Record, read_state

ROWS_AT_ONCE = 1000  # bounds memory under a backlog
REMEMBERED_REQUESTS = 3
RECENT = 1000  # images; the recent hit rate forgets by a factor of e over so many

_INCOMING: TypeAdapter[Observation | BaselineRequest] = TypeAdapter(
    Annotated[Observation | BaselineRequest, Field(discriminator="kind")]
)


def open_monitor(bundle: Bundle, broker: Broker, settings: DriftSettings) -> Monitor:
    return Monitor(MonitoredBundle.of(bundle), broker, settings)


class Monitor:
    """Counts the images of every bundle, and tests those for drift that are of its own."""

    def __init__(
        self,
        bundle: MonitoredBundle,
        broker: Broker,
        settings: DriftSettings,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._bundle = bundle
        self._broker = broker
        self._settings = settings
        self._clock = clock

    def resume(self) -> None:
        state = State()
        checkpoints = state.apply(read_state(self._broker))
        stored = {key: value for key, value in checkpoints.items() if value}
        self._drift = DriftTracker(self._bundle, self._settings)
        self._drift.restore(state, stored, self._clock())
        self._summary = state.summary

    def handle(self, records: Sequence[Record]) -> list[Record]:
        now = datetime.fromtimestamp(self._clock(), UTC)
        messages = [message for message in map(_parse, records) if message is not None]
        observations = [message for message in messages if isinstance(message, Observation)]
        alarms_started, baselines = self._summary.alarms_started, dict(self._summary.baselines)

        waiting: list[Observation] = []
        for message in messages:
            if isinstance(message, BaselineRequest):
                alarms_started += self._test_for_drift(waiting)
                baselines[message.id], waiting = self._drift.set_baselines(message), []
            elif message.bundle == self._bundle.id and message.rows:
                waiting.append(message)
        alarms_started += self._test_for_drift(waiting)
        if observations:  # by the workers' clocks, so that a backlog is not taken for silence
            self._drift.end_silent_alarms(observations[-1].at.timestamp())

        outputs = self._drift.take_records(now.timestamp())
        if records or self._summary.bundle != self._bundle.id:
            summary = _add_observations(self._summary, observations, now)
            unreadable = Counters(unreadable_observations=len(records) - len(messages))
            self._summary = summary.model_copy(
                update={
                    "at": now,
                    "bundle": self._bundle.id,
                    "counters": Counters.total([summary.counters, unreadable]),
                    "alarms_started": alarms_started,
                    "sources": self._drift.sources(),
                    "places": self._drift.places(),
                    "baselines": dict(list(baselines.items())[-REMEMBERED_REQUESTS:]),
                }
            )
            outputs.append(state_record(SUMMARY_KEY, self._summary))
        return outputs

    def reject_poison_pill(self, record: Record) -> list[Record]:
        return []

    def _test_for_drift(self, observations: list[Observation]) -> int:
        """Return how many alarms started."""
        rows = started = 0

        def chunk_of(observation: Observation) -> int:
            nonlocal rows
            rows += observation.counters.images
            return rows // ROWS_AT_ONCE

        for _, chunk in groupby(observations, chunk_of):
            if images := unpack_rows(list(chunk), self._bundle.reference):
                started += self._drift.see(images)
        return started


def _parse(record: Record) -> Observation | BaselineRequest | None:
    try:
        return _INCOMING.validate_json(record.value or b"")
    except ValidationError:
        return None


def _add_observations(
    summary: Summary, observations: Sequence[Observation], now: datetime
) -> Summary:
    by_bundle = Counter(summary.images_by_bundle)
    rate, matched = summary.recent_hit_rate or 0.0, summary.counters.hits + summary.counters.misses
    for observation in observations:
        batch = observation.counters
        by_bundle[observation.bundle] += batch.images
        if count := batch.hits + batch.misses:
            matched += count
            # The divisor makes the first images count in full, as there is nothing to forget yet.
            weight = math.expm1(-count / RECENT) / math.expm1(-matched / RECENT)
            rate += weight * (batch.hits / count - rate)

    workers = {
        worker.name: worker
        for worker in summary.workers
        if (now - worker.seen_at).total_seconds() <= WORKER_SILENCE
    }
    for name, latest in {o.worker.name: o for o in observations}.items():
        workers[name] = WorkerStatus(**dict(latest.worker), bundle=latest.bundle, seen_at=now)

    return summary.model_copy(
        update={
            "counters": Counters.total([summary.counters, *(o.counters for o in observations)]),
            "images_by_bundle": dict(by_bundle),
            "recent_hit_rate": rate if matched else None,
            "workers": [workers[name] for name in sorted(workers)],
        }
    )
