"""Keeps each alarm, also once it has ended and the state topic has dropped it."""

from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sa

from poemflow.schemas.monitoring import Alarm, DriftEvent
from poemflow.store.database import upsert
from poemflow.store.rows import first_key_at, indexable, tag_of
from poemflow.store.tables import alarms
from poemflow.store.writing import erased_since

_A = alarms.c


@dataclass(frozen=True)
class StoredAlarm:
    alarm: Alarm
    ended: DriftEvent | None = None

    @property
    def key(self) -> str:
        return alarm_key(self.alarm.started)


def alarm_key(event: DriftEvent) -> str:
    """Return the key that an alarm's two events share. It sorts by when the change began."""
    own = tag_of(event.bundle, event.source, event.signals, event.example_ids)
    return f"{first_key_at(event.since)}-{own % 16**12:012x}"


def add_events(connection: sa.Connection, events: Iterable[DriftEvent]) -> None:
    for event in events:
        # If its start has never been read, the end stands in for it.
        _save(connection, Alarm(started=event, pictures={}), replace=False)
        if event.event == "ended":
            ended = event.model_dump_json().encode()
            connection.execute(alarms.update().where(_A.key == alarm_key(event)), {"ended": ended})


def add_details(connection: sa.Connection, current: Iterable[Alarm]) -> None:
    """Add the pictures and whatever else the state topic holds of alarms that are on."""
    for alarm in current:
        _save(connection, alarm, replace=True)


def _save(connection: sa.Connection, alarm: Alarm, replace: bool) -> None:
    event = alarm.started
    source = event.source and indexable(event.source)
    erased = erased_since(connection, first_key_at(event.since))
    if tag_of("source", source) in erased:
        return
    if any(tag_of("id", id) in erased for id in _pictured(alarm)):
        alarm = _bare(alarm)
    content = {"alarm": alarm.model_dump_json().encode()}
    insert = upsert(connection, alarms).values(key=alarm_key(event), source=source, **content)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["key"], set_=content)
        if replace
        else insert.on_conflict_do_nothing()
    )


def read(
    connection: sa.Connection, limit: int, *conditions: sa.ColumnElement[bool]
) -> list[StoredAlarm]:
    """Return the newest first."""
    query = sa.select(_A.alarm, _A.ended).where(*conditions).order_by(_A.key.desc()).limit(limit)
    return [
        StoredAlarm(
            Alarm.model_validate_json(alarm), ended and DriftEvent.model_validate_json(ended)
        )
        for alarm, ended in connection.execute(query)
    ]


def keep_newest(connection: sa.Connection, count: int) -> None:
    last = sa.select(_A.key).order_by(_A.key.desc()).offset(count).limit(1).scalar_subquery()
    connection.execute(alarms.delete().where(_A.key <= last))


def erase(connection: sa.Connection, column: str, name: str) -> None:
    """Remove a source's alarms, and the pictures of any alarm that may show an erased image."""
    if column == "source":
        connection.execute(alarms.delete().where(_A.source == name))
    suspects = [_A.source.is_(None)] if column == "source" else []
    for stored in read(connection, 2**31, *suspects):
        if column == "source" or name in _pictured(stored.alarm):
            bare = _bare(stored.alarm).model_dump_json().encode()
            connection.execute(alarms.update().where(_A.key == stored.key), {"alarm": bare})


def _pictured(alarm: Alarm) -> list[str]:
    return [indexable(id) for id in (*alarm.pictures, *(patch.id for patch in alarm.patches))]


def _bare(alarm: Alarm) -> Alarm:
    return alarm.model_copy(update={"pictures": {}, "patches": []})
