"""The status of a running `serve`, and the outcome of a baseline, as text."""

from collections import Counter
from collections.abc import Iterator, Mapping

from poemflow.report.terminal import printable
from poemflow.schemas.monitoring import BaselineOutcome
from poemflow.schemas.status import SourcePlaces, Status
from poemflow.schemas.store import StoreStatus

NAMED = 10  # labels, reasons or codes on one line


def status_text(status: Status) -> str:
    counts, drift = status.counters, status.drift
    hits = {"fitted": counts.fitted_hits, "learned": counts.learned_hits}
    backlog = (f"{name} {_count(count)}" for name, count in status.backlog.items())
    baselines = sum(source.baseline_images is not None for source in drift.sources)
    rows = [
        ("Images", f"{status.images:,}"),
        ("Hit rate", f"{_rate(status.hit_rate)}, recently {_rate(status.recent_hit_rate)}"),
        ("Hits", _split(hits)),
        ("Misses", _split(counts.misses_by_reason)),
        ("Explained", _split(counts.labels, "label ")),
        ("Rejected", _split(counts.rejected_by_code)),
        ("Disputed", f"{counts.disagreements:,} of {counts.second_opinions:,} second opinions"),
        ("Base", f"{status.base_entries:,} entries, {status.learned_entries:,} of them learned"),
        ("Backlog", ", ".join(backlog)),
        ("Workers", _split(Counter(worker.role for worker in status.workers))),
        ("Sources", f"{len(drift.sources)}, {baselines} with their own baseline"),
        *([("Sources", places_text(drift.places))] if drift.places and drift.places.full else []),
        *(_store_rows(status.store) if status.store else []),
        ("Drift", f"alarms on: {len(drift.current)}, ever started: {drift.alarms:,}"),
        *(("Alarm", event.message) for event in drift.current),
        *(("Trouble", trouble) for trouble in status.troubles),
    ]
    losses = {
        "records that retention removed unread": counts.expired,
        "corrupt entries in Redis": counts.corrupt_entries,
        "unreadable observations": counts.unreadable_observations,
        "records that the store could not read": status.store.unreadable if status.store else 0,
    }
    rows += [("Skipped", f"{count:,} {what}") for what, count in losses.items() if count]
    return "\n".join(f"{name:<11}{printable(text)}" for name, text in rows)


def places_text(places: SourcePlaces) -> str:
    return (
        f"All {places.limit:,} places for sources are taken, so quieter sources have no alarms of "
        "their own; raise --max-sources."
    )


def _store_rows(store: StoreStatus) -> Iterator[tuple[str, str]]:
    kind = "durable" if store.durable else "temporary"
    yield "Store", f"{kind}, explanations {_count(store.explanations)}, lag {_count(store.lag)}"
    if store.lost:
        yield "Gap", f"up to {store.lost:,} records left their topic before they were stored"
    for each in store.accuracy:
        share = _rate(each.correct / each.reviewed)
        yield "Accuracy", f"{share} of {each.reviewed:,} reviewed images, {each.caveat}"


def baseline_text(outcomes: list[BaselineOutcome]) -> str:
    return "\n".join(printable(f"{o.source or '(no source)'} {o.message}") for o in outcomes)


def _count(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"


def _rate(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"


def _split(counts: Mapping[str, int], prefix: str = "") -> str:
    parts = [f"{prefix}{name}: {count:,}" for name, count in Counter(counts).most_common(NAMED)]
    parts += ["..."] * (len(counts) > NAMED)
    return f"{sum(counts.values()):,}" + (f" ({', '.join(parts)})" if parts else "")
