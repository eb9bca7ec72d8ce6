"""How far each topic has been stored, and by whom.

A bookmark moves in the transaction that stores the records, and only for the writer that holds it.
So each record is stored once, whichever process dies or freezes, and whatever the clocks say.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from poemflow.schemas.errors import PoemflowError
from poemflow.store.database import upsert
from poemflow.store.tables import bookmarks

LEASE_SECONDS = 6  # of silence, after which another writer takes over
_B = bookmarks.c


class TakenOver(PoemflowError):
    """Another writer holds the bookmark now."""


@dataclass(frozen=True)
class Bookmark:
    offsets: dict[int, int]  # the next of each partition; empty for a topic that is new
    is_free: bool


def read(connection: sa.Connection, topic: str, writer: str) -> Bookmark:
    if (row := connection.execute(bookmarks.select().where(_B.topic == topic)).first()) is None:
        return Bookmark({}, True)
    is_free = row.writer in (None, writer) or abs(time.time() - row.renewed_at) > LEASE_SECONDS
    return Bookmark({int(partition): at for partition, at in row.offsets.items()}, is_free)


def claim(connection: sa.Connection, topic: str, writer: str) -> Bookmark:
    """Take the bookmark if it is free, and return it as it was."""
    if (bookmark := read(connection, topic, writer)).is_free:
        mine = {"writer": writer, "renewed_at": time.time()}
        new = {"topic": topic, "offsets": {}, "lost": 0, "unreadable": 0, **mine}
        insert = upsert(connection, bookmarks).values(new)
        connection.execute(insert.on_conflict_do_update(index_elements=["topic"], set_=mine))
    return bookmark


def move(
    connection: sa.Connection,
    topic: str,
    writer: str,
    offsets: Mapping[int, int],
    lost: int = 0,
    unreadable: int = 0,
) -> None:
    """Save the offsets and renew the lease. Raises TakenOver if the writer has lost it."""
    counts = {"lost": _B.lost + lost, "unreadable": _B.unreadable + unreadable}
    mine = bookmarks.update().where(_B.topic == topic, _B.writer == writer)
    if not connection.execute(
        mine.values(offsets=offsets, renewed_at=time.time(), **counts)
    ).rowcount:
        raise TakenOver(f"another process now stores {topic}")


def release(connection: sa.Connection, topic: str, writer: str) -> None:
    mine = bookmarks.update().where(_B.topic == topic, _B.writer == writer)
    connection.execute(mine.values(writer=None))


def losses(connection: sa.Connection) -> tuple[int, int]:
    """Return how many records have ever been lost, and how many were unreadable."""
    lost, unreadable = connection.execute(
        sa.select(sa.func.sum(_B.lost), sa.func.sum(_B.unreadable))
    ).one()
    return int(lost or 0), int(unreadable or 0)
