"""Finds decisions, a page at a time, in a time that does not grow with the store.

Each search walks one index that already has the page's order, and tests the other filters on the
way. The statement leaves the database no other choice: SQLite has no statistics to choose by, and
PostgreSQL's mislead it about a source or a label that was common only long ago.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from poemflow.schemas.errors import BadInput, NotFound
from poemflow.schemas.store import Decision, Page, Query
from poemflow.store.database import prefer_index_order
from poemflow.store.rows import (
    KEY_PATTERN,
    concept_tag,
    decision_of,
    first_key_at,
    indexable,
    metadata_tag,
    storable,
)
from poemflow.store.tables import (
    NOVEL,
    SUBSETS,
    UNREVIEWED,
    UNSURE,
    bodies,
    bundles,
    decisions,
    tags,
)

WINDOW = 1000  # rows that are tried in the page's order, before all that match are sorted
LIKE_AMONG = 20_000
LAST_KEY, LAST_CHARACTER = "g", "\U0010ffff"
_D = decisions.c

Condition = sa.ColumnElement[bool] | sa.TextClause


def search(connection: sa.Connection, query: Query, cursor: str | None, limit: int) -> Page:
    prefer_index_order(connection)
    if query.concept is not None and query.bundle is None:
        latest = sa.select(bundles.c.id).order_by(bundles.c.served_at.desc()).limit(1)
        query = query.model_copy(update={"bundle": connection.scalar(latest) or ""})
    order = _alike if query.like is not None else _newest if query.order == "newest" else _doubtful
    found = order(connection, query, cursor, limit + 1)  # each is a key, and the cursor after it
    items = read_decisions(connection, [key for key, _ in found[:limit]])
    return Page(items=items, next=found[limit - 1][1] if len(found) > limit else None)


def read_decisions(connection: sa.Connection, keys: Sequence[str]) -> list[Decision]:
    """Return those that exist, in the order of `keys`."""
    details = sa.select(bodies.c.details).where(bodies.c.key == _D.key).scalar_subquery()
    rows = connection.execute(
        sa.select(decisions, details.label("details")).where(_D.key.in_(keys))
    )
    by_key = {row.key: row for row in rows}
    return [decision_of(by_key[key]) for key in keys if key in by_key]


def queue_cursor(doubt: float, key: str) -> str:
    return f"{doubt!r}_{key}"


def _newest(
    connection: sa.Connection, query: Query, cursor: str | None, limit: int
) -> list[tuple[str, str]]:
    before = _parsed(cursor, f"({KEY_PATTERN})")[0] if cursor else LAST_KEY
    return [(row.key, row.key) for row in _newest_rows(connection, query, before, limit, "key")]


def _newest_rows(
    connection: sa.Connection, query: Query, before: str, limit: int, *names: str
) -> Sequence[Any]:
    if query.id_prefix and query.id is None:
        # Many matches show among the newest rows, and few are quick to sort.
        window = _walk(Query(since=query.since, until=query.until), before, *_D).limit(WINDOW)
        rows = connection.execute(_best_of(window, query, ["key"], names).limit(limit)).all()
        if len(rows) == limit:
            return rows
    statement = _walk(query, before, *(_D[name] for name in names))
    return connection.execute(statement.limit(limit)).all()


def _doubtful(
    connection: sa.Connection, query: Query, cursor: str | None, limit: int
) -> list[tuple[str, str]]:
    doubt, key = _parsed(cursor, rf"(\d[.\d]*(?:e-\d+)?)_({KEY_PATTERN})") if cursor else ("2", "")
    try:
        after = float(doubt), key
    except ValueError:
        raise _bad_cursor() from None
    names, rows = ["doubt", "key"], list[Any]()
    if not _asks_for_verdicts(query):
        query = query.model_copy(update={"reviewed": False})
        queue = sa.select(decisions).where(sa.text(UNREVIEWED), sa.tuple_(_D.doubt, _D.key) < after)
        window = queue.order_by(_D.doubt.desc(), _D.key.desc()).limit(WINDOW * (1 + limit // 100))
        rows += connection.execute(_best_of(window, query, names, names).limit(limit))
    if len(rows) < limit:
        unindexed = _D.doubt + 0
        matches = _walk(query, LAST_KEY, _D.doubt, _D.key).order_by(None)
        matches = matches.where(sa.tuple_(unindexed, _D.key) < after)
        rows[:] = connection.execute(matches.order_by(unindexed.desc(), _D.key.desc()).limit(limit))
    return [(row.key, queue_cursor(row.doubt, row.key)) for row in rows]


def _alike(
    connection: sa.Connection, query: Query, cursor: str | None, limit: int
) -> list[tuple[str, str]]:
    """By the angle between codes, among the newest matches that the same bundle explained."""
    name = indexable(query.like or "")
    for column in _D.key, _D.id:
        given = sa.select(_D.key, _D.bundle, _D.code).where(column == name)
        if target := connection.execute(given.order_by(_D.key.desc()).limit(1)).first():
            break
    else:
        raise NotFound(f"no stored explanation has the key or id {query.like!r}")
    skipped, before = 0, LAST_KEY
    if cursor:  # it names the newest candidate, so that later pages rank the same ones
        count, newest = _parsed(cursor, rf"(\d{{1,9}})_({KEY_PATTERN})")
        skipped, before = int(count), f"{newest}."
    query = query.model_copy(update={"bundle": query.bundle or target.bundle})
    rows = _newest_rows(connection, query, before, LIKE_AMONG, "key", "code")
    own, size = target.key, len(target.code)  # a row's attributes are slow to look up
    rows = [(key, code) for key, code in rows if len(code) == size and key != own]
    if not rows or query.bundle != target.bundle:
        return []
    keys, packed = zip(*rows, strict=True)
    codes = np.frombuffer(b"".join([target.code, *packed]), "<f2").reshape(len(rows) + 1, -1)
    codes = codes.astype(np.float32)
    likeness = codes[1:] @ codes[0] / np.sqrt(np.vecdot(codes[1:], codes[1:]) + 1e-18)
    ranked = (-likeness).argsort(kind="stable")[skipped : skipped + limit].tolist()
    return [(keys[row], f"{rank}_{keys[0]}") for rank, row in enumerate(ranked, skipped + 1)]


def _best_of(
    window: sa.Select[Any], query: Query, order: Sequence[str], names: Sequence[str]
) -> sa.Select[Any]:
    rows = window.subquery().c
    matches = sa.select(*(rows[name] for name in names)).where(*_conditions(query, rows))
    return matches.order_by(*(rows[name].desc() for name in order))


def _walk(query: Query, before: str, *columns: Any) -> sa.Select[Any]:
    """Select the matches newest first, along the index that is likely to hold the fewest rows."""
    low, high = _key_range(query)
    high = min(high, before)
    matches = sa.select(*columns).select_from(decisions)

    def along(column: Any, value: Any, key: Any = _D.key) -> sa.Select[Any]:
        place, statement = sa.tuple_(column, key), matches
        if key is not _D.key:
            statement = sa.select(*columns).select_from(tags.join(decisions, key == _D.key))
        statement = statement.where(place >= (value, low), place < (value, high))
        return statement.order_by(column.desc(), key.desc())

    by_key = matches.where(_D.key >= low, _D.key < high).order_by(_D.key.desc())
    tagged, source = list(_tags(query)), "" if query.sourceless else query.source
    if query.id is not None:
        statement = along(_D.id, indexable(query.id))
    elif query.id_prefix:
        first = storable(query.id_prefix)
        starting = matches.where(_D.id >= first, _D.id < first + LAST_CHARACTER)
        statement = starting.where(_unindexed(_D.key) < high).order_by(_unindexed(_D.key).desc())
    elif query.metadata:
        statement = along(tags.c.tag, tagged.pop(0), tags.c.key)
    elif subset := _subset(query):
        statement = by_key.where(sa.text(SUBSETS[subset]))
    elif tagged:
        statement = along(tags.c.tag, tagged.pop(0), tags.c.key)
    elif source is not None:
        statement = along(_D.source, indexable(source))
    elif query.label is not None:
        statement = along(_D.label, indexable(query.label))
    else:
        statement = by_key
    return statement.where(*_conditions(query, _D, tagged))


def _subset(query: Query) -> str | None:
    holds = {
        "wrong": query.verdict == "wrong",
        "reviewed": _asks_for_verdicts(query),
        "miss": query.miss,
        "disagreement": query.disagreement,
        "unsure": query.max_confidence is not None and query.max_confidence <= UNSURE,
        "novel": query.novelty is not None and query.novelty >= NOVEL,
    }
    return next((name for name in SUBSETS if holds[name]), None)


def _asks_for_verdicts(query: Query) -> bool:
    return bool(query.reviewed or query.verdict or query.true_label is not None)


def _key_range(query: Query) -> tuple[str, str]:
    since, until = query.since, query.until
    return first_key_at(since) if since else "", first_key_at(until) if until else LAST_KEY


def _tags(query: Query) -> Iterator[int]:
    yield from (metadata_tag(*item) for item in query.metadata.items())
    if query.concept is not None:
        yield concept_tag(query.bundle or "", query.concept)


def _conditions(query: Query, row: Any, tagged: Sequence[int] | None = None) -> Iterator[Condition]:
    """Yield every filter as a test of one row, in a form that no index serves."""
    for name in "id", "source", "label", "bundle", "true_label":
        if (value := getattr(query, name)) is not None:
            yield _unindexed(row[name]) == indexable(value)
    if query.id_prefix:
        yield sa.func.substr(row.id, 1, len(query.id_prefix)) == storable(query.id_prefix)
    if query.since or query.until:
        yield _unindexed(row.key).between(*_key_range(query))
    flags = [
        (query.miss, row.miss),
        (query.disagreement, row.disagreement),
        (query.sourceless, row.source == ""),
        (query.reviewed, row.true_label.is_not(None)),
    ]
    for wanted, holds in flags:
        if wanted is not None:
            yield sa.case((holds, 1), else_=0) == int(wanted)
    if query.verdict:
        given = _unindexed(row.true_label)
        yield given == _unindexed(row.label) if query.verdict == "right" else given != row.label
    if query.min_confidence is not None:
        yield row.confidence + 0 >= query.min_confidence
    if query.max_confidence is not None:
        yield row.confidence + 0 < query.max_confidence
    if query.novelty is not None:
        yield row.novelty + 0 >= query.novelty
    for tag in _tags(query) if tagged is None else tagged:
        own = tags.alias().c
        yield sa.select(own.tag).where(own.tag == tag, own.key == row.key).scalar_subquery() == tag


def _unindexed(column: Any) -> sa.ColumnElement[str]:
    return column + ""


def _parsed(cursor: str, pattern: str) -> Sequence[str]:
    if not (found := re.fullmatch(pattern, cursor)):
        raise _bad_cursor()
    return found.groups()


def _bad_cursor() -> BadInput:
    return BadInput("bad_request", "cursor: give the `next` of a page of the same search")
