"""Gathers what each of the dashboard's views shows from the store, and renders it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from poemflow.bundle import Bundle
from poemflow.consumers.monitor.state import State
from poemflow.producers.subscription import check_explanation_version
from poemflow.report.illustrator import Illustrator
from poemflow.report.view import render_explanation
from poemflow.schemas.concepts import ConceptProfile
from poemflow.schemas.errors import BadInput, NotFound
from poemflow.schemas.explanation import Explanation
from poemflow.schemas.records import MAX_RECORD_BYTES
from poemflow.schemas.store import TEMPORARY, Query
from poemflow.store import alarms, tables, tallies
from poemflow.store.alarms import StoredAlarm
from poemflow.store.rows import KEY_PATTERN, first_key_at, indexable
from poemflow.store.search import queue_cursor
from poemflow.store.store import Store
from poemflow.store.tallies import DAY, HOUR, MINUTE
from poemflow.web.rendering import render

CARDS = 24
LISTED_ALARMS = 50
LISTED_SOURCES = 200
COLOURS = 10
DIGIT_KEYS = "1234567890"
JUST_EXPLAINED = timedelta(seconds=30)
# The seconds that each bar covers, and the number of bars.
RANGES = {"hour": (MINUTE, 60), "day": (HOUR, 24), "week": (3 * HOUR, 56), "quarter": (DAY, 91)}
_ALARMS = tables.alarms.c


def pin_at(moment: datetime) -> str:
    """Return the cursor of a feed that is paused at this time."""
    return f"{first_key_at(moment)}-{0:012}"


def _pin_above(key: str) -> str:
    time, _, own = key.partition("-")
    return f"{time}-{min(int(own, 16) + 1, 16**12 - 1):012x}"


@dataclass(frozen=True)
class Mix:
    """The shares of the commonest few, in each period."""

    names: list[Any]
    columns: list[dict[int, float]]  # by position in `names`
    shares: list[float]  # over all periods

    @classmethod
    def of(cls, counts: Sequence[Counter[Any]], images: Sequence[int]) -> Mix:
        total = sum(counts, Counter[Any]())
        names = sorted(total)  # not by rank, or colours would change hands
        columns = [
            {at: own[name] / count for at, name in enumerate(names) if own[name]}
            for own, count in zip(counts, images, strict=True)
        ]
        return cls(names, columns, [total[name] / sum(images) for name in names])


class Views:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.illustrator = Illustrator(bundle)

    def concepts(self) -> list[ConceptProfile]:
        self.illustrator.concepts.refresh()
        return self.illustrator.concepts.profiles

    def frame(self) -> str:
        manifest, concepts = self.bundle.manifest, self.concepts()
        return render("index", manifest=manifest, concepts=concepts, max_bytes=MAX_RECORD_BYTES)

    def cards(self, store: Store, query: Query, cursor: str | None) -> str:
        page = store.page(self._of_this_bundle(query), cursor, CARDS)
        pin = _pin_above(page.items[0].key) if page.items else pin_at(datetime.now(UTC))
        return render(
            "cards",
            page=page,
            query=query,
            pin=pin,
            concepts=self.concepts(),
            durable=store.durable,
        )

    def queue(self, store: Store, query: Query, item: str, after: str) -> str:
        """Show `item`. Without one, send the page on to the first in the queue, or that `after`."""
        with store.database.read() as connection:
            _, accuracy = tallies.totals(connection, query.source)
        around = {"query": query, "accuracy": accuracy, "concepts": self.concepts()}
        if item:
            return render("review", **around, **self._decision(store, item))
        cursor = None
        if after:
            last = store.decision(after)
            cursor = queue_cursor(last.doubt, last.key)
        queue = self._of_this_bundle(query).model_copy(update={"order": "doubt", "like": None})
        following = store.page(queue, cursor, 1).items
        return render("review", **around, decision=None, following=following, after=after)

    def explanation(self, store: Store, key: str) -> str:
        return render("explanation", **self._decision(store, key), alarm=None)

    def sources(self, store: Store, state: State) -> str:
        with store.database.read() as connection:
            counts = tallies.sources(connection, LISTED_SOURCES)
        return render("sources", counts=counts, limit=LISTED_SOURCES, **_watched(state))

    def source(self, store: Store, state: State, name: str, range: str) -> str:
        step, count = RANGES[range]
        now = datetime.now(UTC)
        with store.database.read() as connection:
            periods = tallies.trend(connection, name, now, step, count, self.bundle.id, COLOURS)
            _, accuracy = tallies.totals(connection, name)
            own = _ALARMS.source == indexable(name) if name else _ALARMS.source.is_(None)
            stored = alarms.read(connection, LISTED_ALARMS, own)
        images = [period.images for period in periods.values()]
        units = sum(period.confidence_units for period in periods.values())
        return render(
            "source",
            name=name,
            range=range,
            ranges=RANGES,
            step=step,
            periods=periods,
            confidence=tallies.Counts(sum(images), confidence_units=units).confidence,
            accuracy=accuracy,
            labels=Mix.of([period.labels for period in periods.values()], images),
            leading=Mix.of([period.concepts for period in periods.values()], images),
            concepts=self.concepts(),
            alarms=stored,
            now=now,
            **_watched(state),
        )

    def alarms(self, store: Store, state: State, cursor: str) -> str:
        before = [_ALARMS.key < indexable(cursor)] if cursor else []
        with store.database.read() as connection:
            stored = alarms.read(connection, LISTED_ALARMS + 1, *before)
        current = _current(state)
        return render(
            "alarms",
            over=[each for each in stored[:LISTED_ALARMS] if each.key not in current],
            older=stored[LISTED_ALARMS - 1].key if len(stored) > LISTED_ALARMS else None,
            durable=store.durable,
            **_watched(state),
        )

    def alarm(self, store: Store, state: State, key: str, example: str) -> str:
        """Show an alarm, or the explanation of one of the images that it names."""
        if (found := _current(state).get(key)) is None:
            with store.database.read() as connection:
                found = next(iter(alarms.read(connection, 1, _ALARMS.key == indexable(key))), None)
        if found is None:
            raise NotFound("This alarm is not in the store.")
        if example:
            return render("explanation", **self._example(store, found, example), alarm=key)
        is_own = found.alarm.started.bundle == self.bundle.id
        return render(
            "alarm",
            stored=found,
            concepts=self.concepts() if is_own else [],
            reference=self.illustrator.reference,
            **_watched(state),
        )

    def _example(self, store: Store, stored: StoredAlarm, id: str) -> dict[str, Any]:
        """Ids may repeat: take the last before the alarm, or a miss that was explained after it."""
        event = stored.alarm.started
        own = Query(id=id, source=event.source)
        until = event.at + timedelta(milliseconds=1)
        before = store.page(own.model_copy(update={"since": event.since, "until": until}), None, 1)
        after = store.page(own.model_copy(update={"since": until}), None, 100).items[::-1]
        if not (found := before.items or after or store.page(own, None, 1).items):
            raise NotFound(f"The explanation of {id} is not in the store{_why_absent(store)}")
        return self._decision(store, found[0].key)

    def _decision(self, store: Store, key: str) -> dict[str, Any]:
        try:
            decision, published = store.decision(key), store.published(key)
        except NotFound:
            recent = first_key_at(datetime.now(UTC) - JUST_EXPLAINED)
            if re.fullmatch(KEY_PATTERN, key) and key > recent:
                raise NotFound("Waiting for this explanation to reach the store…") from None
            raise NotFound(f"This explanation is not in the store{_why_absent(store)}") from None
        check_explanation_version(published)
        try:
            explanation = Explanation.model_validate_json(published)
        except ValueError:
            raise BadInput("not_an_explanation", "This record is no whole explanation.") from None
        return {
            "decision": decision,
            "card": render_explanation(explanation, self.illustrator),
            "choices": _choices(explanation, self.bundle.manifest.classes),
            "has_more_classes": len(self.bundle.manifest.classes) > len(DIGIT_KEYS),
            "warning": None if store.durable else TEMPORARY,
        }

    def _of_this_bundle(self, query: Query) -> Query:
        """The page's concepts are those of its own bundle, whichever was served last."""
        is_unclear = query.concept is not None and query.bundle is None
        return query.model_copy(update={"bundle": self.bundle.id}) if is_unclear else query


def _choices(explanation: Explanation, classes: Sequence[str]) -> list[tuple[str, str]]:
    """Return the key and the label of each button. A few classes keep their keys for good."""
    if all(len(name) == 1 and name in DIGIT_KEYS for name in classes):
        return [(name, name) for name in classes]
    if len(classes) > len(DIGIT_KEYS):
        ranked = explanation.properties.ranking if explanation.properties else []
        likely = [each.label for each in explanation.prediction.top] + [e.label for e in ranked]
        classes = list(dict.fromkeys(likely))
    return list(zip(DIGIT_KEYS, classes, strict=False))


def _current(state: State) -> dict[str, StoredAlarm]:
    return {each.key: each for each in map(StoredAlarm, state.alarms.values())}


def _watched(state: State) -> dict[str, Any]:
    sources = {indexable(source.name or ""): source for source in state.summary.sources}
    return {"watched": sources, "current": _current(state), "places": state.summary.places}


def _why_absent(store: Store) -> str:
    if store.durable:
        return ": it was erased, has expired, or is yet to be stored."
    return ", which keeps only recent ones unless serve is given --store."
