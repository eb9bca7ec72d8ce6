"""Counts by source and time. They change with the rows, so that no page has to count rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from poemflow.schemas.store import Accuracy
from poemflow.store.database import upsert
from poemflow.store.rows import TIME_DIGITS, indexable
from poemflow.store.tables import NO_CONCEPT, tallies

MINUTE, HOUR, DAY, EVER = 60, 3600, 86_400, 0
UNITS = 10_000  # of confidence, which is published with four decimals
SUMS = "images", "confidence", "correct"
_KEY = [column.name for column in tallies.primary_key]
_T = tallies.c


@dataclass
class Counts:
    images: int = 0
    reviewed: int = 0
    correct: int = 0
    confidence_units: int = 0

    @property
    def confidence(self) -> float | None:
        return self.confidence_units / UNITS / self.images if self.images else None

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.reviewed if self.reviewed else None


@dataclass
class Period(Counts):
    """The images of one stretch of time. Only the commonest labels and concepts are named."""

    labels: Counter[str] = field(default_factory=Counter)
    concepts: Counter[int] = field(default_factory=Counter)  # by each image's weightiest


def update(connection: sa.Connection, added: Iterable[Any], removed: Iterable[Any] = ()) -> None:
    """Count these rows of `decisions` in, and those out."""
    minutes: dict[tuple[Any, ...], list[int]] = defaultdict(lambda: [0, 0, 0])
    for sign, rows in (1, added), (-1, removed):
        for row in rows:
            minute = int(row.key[:TIME_DIGITS], 16) // (MINUTE * 10**6) * MINUTE
            sums = minutes[row.source, minute, row.label, row.bundle, row.concept, row.chosen or ""]
            sums[0] += sign
            sums[1] += sign * round(row.confidence * UNITS)
            sums[2] += sign * (row.true_label == row.label)
    changes: dict[tuple[Any, ...], list[int]] = defaultdict(lambda: [0, 0, 0])
    for (source, minute, *kind, chosen), sums in minutes.items():
        timed = ((span, source, minute // span * span, *kind) for span in (MINUTE, HOUR, DAY))
        for key in (*timed, (EVER, source, 0, "", "", NO_CONCEPT)):
            total = changes[*key, chosen]
            total[:] = map(int.__add__, total, sums, strict=True)
    names = [*_KEY, *SUMS]
    values = [dict(zip(names, (*key, *sums), strict=True)) for key, sums in changes.items()]
    if values:
        insert = upsert(connection, tallies)
        added_up = {name: _T[name] + insert.excluded[name] for name in SUMS}
        connection.execute(insert.on_conflict_do_update(index_elements=_KEY, set_=added_up), values)
    if fewer := [each for each in values if each["images"] < 0]:
        own = (_T[name] == sa.bindparam(name) for name in _KEY)
        connection.execute(tallies.delete().where(_T.images == 0, *own), fewer)


def _sum(column: Any) -> sa.ColumnElement[int]:
    return sa.cast(sa.func.sum(column), sa.BigInteger)


_COUNTS = (
    _sum(_T.images),
    _sum(sa.case((_T.chosen != "", _T.images), else_=0)),
    _sum(_T.correct),
    _sum(_T.confidence),
)


def totals(connection: sa.Connection, source: str | None = None) -> tuple[int, list[Accuracy]]:
    """Return the number of explanations, and the accuracy on those that were reviewed."""
    query = sa.select(_T.chosen, _sum(_T.images), _sum(_T.correct)).where(_T.span == EVER)
    if source is not None:
        query = query.where(_T.source == indexable(source))
    rows = connection.execute(query.group_by(_T.chosen).order_by(_T.chosen)).all()
    reviewed = [Accuracy(chosen=how, reviewed=count, correct=ok) for how, count, ok in rows if how]
    return sum(count for _, count, _ in rows), reviewed


def sources(connection: sa.Connection, limit: int) -> dict[str, Counts]:
    """Return the busiest sources, with "" for the images that name none."""
    query = sa.select(_T.source, *_COUNTS).where(_T.span == EVER).group_by(_T.source)
    rows = connection.execute(query.order_by(_COUNTS[0].desc(), _T.source).limit(limit))
    return {source: Counts(*counts) for source, *counts in rows}


def trend(
    connection: sa.Connection,
    source: str,
    until: datetime,
    step: int,
    count: int,
    bundle: str,
    named: int,
) -> dict[int, Period]:
    """Return `count` periods of `step` seconds by their start, the last of which holds `until`."""
    end = (int(until.timestamp()) // step + 1) * step
    periods = {start: Period() for start in range(end - count * step, end, step)}
    span = max(span for span in (MINUTE, HOUR, DAY) if step % span == 0)
    within = (
        _T.span == span,
        _T.source == indexable(source),
        _T.start.between(min(periods), end - 1),
    )
    start = (_T.start - _T.start % step).label("period")
    for at, *counts in connection.execute(
        sa.select(start, *_COUNTS).where(*within).group_by(start)
    ):
        periods[at] = Period(**vars(Counts(*counts)))

    def commonest(column: sa.Column[Any], *only: Any) -> Iterable[Any]:
        ranked = sa.select(column).where(*within, *only).group_by(column)
        top = connection.scalars(ranked.order_by(_sum(_T.images).desc(), column).limit(named)).all()
        query = sa.select(start, column, _sum(_T.images)).where(*within, *only, column.in_(top))
        return connection.execute(query.group_by(start, column)) if top else []

    for at, label, images in commonest(_T.label):
        periods[at].labels[label] = images
    for at, concept, images in commonest(_T.concept, _T.bundle == bundle, _T.concept != NO_CONCEPT):
        periods[at].concepts[concept] = images
    return periods
