"""The status of the whole pool, from the monitor's state and the broker's backlog."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime

from poemflow.consumers.monitor.state import State
from poemflow.schemas.status import WORKER_SILENCE, DriftStatus, Status, Summary, WorkerStatus
from poemflow.transport.broker import INPUT_OF, Topic


def status_of(
    state: State, backlog: Mapping[Topic, int], trouble: str | None, now: datetime
) -> Status:
    summary, alarms = state.summary, [alarm.started for alarm in state.alarms.values()]
    counters = summary.counters
    workers = [w for w in summary.workers if (now - w.seen_at).total_seconds() <= WORKER_SILENCE]
    newest = max(summary.workers, key=lambda worker: worker.seen_at, default=None)
    matched = counters.hits + counters.misses
    return Status(
        images=counters.images,
        hits=counters.hits,
        misses=counters.misses,
        explained=counters.explained,
        rejected=sum(counters.rejected_by_code.values()),
        hit_rate=counters.hits / matched if matched else None,
        recent_hit_rate=summary.recent_hit_rate,
        base_entries=newest.base_entries if newest else 0,
        learned_entries=newest.learned_entries if newest else 0,
        backlog={topic: backlog.get(topic) for topic in INPUT_OF.values()},
        drift=DriftStatus(
            active=bool(alarms),
            alarms=summary.alarms_started,
            current=sorted(alarms, key=lambda event: event.at),
            bundle=summary.bundle,
            sources=summary.sources,
        ),
        counters=counters,
        images_by_bundle=summary.images_by_bundle,
        workers=workers,
        troubles=[*filter(None, [trouble]), *_troubles(summary, workers, now)],
        updated_at=summary.at,
    )


def _troubles(summary: Summary, workers: list[WorkerStatus], now: datetime) -> Iterator[str]:
    """Only what is wrong now. What went wrong once is in the counters."""
    if summary.at is None:
        yield "No monitor has reported yet."
    elif (silence := (now - summary.at).total_seconds()) > WORKER_SILENCE:
        yield f"These figures are {silence:,.0f} s old: the monitor, or every worker, has stopped."
    reporters = defaultdict(list)
    for worker in workers:
        for trouble in worker.troubles:
            reporters[trouble].append(worker.name)
    for trouble, names in reporters.items():
        yield f"{trouble} ({names[0] if len(names) == 1 else f'{len(names)} workers'})"
    for bundle in sorted({w.bundle for w in workers if w.role == "explain"} - {summary.bundle}):
        yield (
            f"Images explained by bundle {bundle} are counted but not judged for drift, "
            f"as the monitor holds bundle {summary.bundle}."
        )
