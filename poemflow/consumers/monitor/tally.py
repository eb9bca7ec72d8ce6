"""Adds observations to the summary."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from poemflow.schemas.monitoring import Counters, Observation
from poemflow.schemas.status import WORKER_SILENCE, Summary, WorkerStatus

RECENT = 1000  # images; the recent hit rate forgets by a factor of e over so many


def tally(summary: Summary, observations: Sequence[Observation], now: datetime) -> Summary:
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
