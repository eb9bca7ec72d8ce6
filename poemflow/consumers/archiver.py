"""Keeps a `serve`'s store filled, within its bounds, and tells how it is doing.

It only reads the topics, on threads of its own, so no explanation ever waits for the database.
"""

import logging
import secrets
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import sqlalchemy as sa
from pydantic import ValidationError

from poemflow.bundle import Bundle
from poemflow.consumers.copier import DRAIN_SECONDS, Copier, Prepared
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.monitoring import Alarm, DriftEvent
from poemflow.schemas.store import StoreSettings, StoreStatus
from poemflow.store import alarms, bookmarks, tallies, writing
from poemflow.store.rows import EPOCH, rows_of
from poemflow.store.store import Store
from poemflow.transport.broker import Broker, Extent

log = logging.getLogger(__name__)

TEMPORARY_BYTES = 512 << 20
TEMPORARY_LAG = 20_000
TEMPORARY_ALARMS = 1000
TEND_EVERY = 1  # seconds
EXPIRE_EVERY = 10
PATIENCE = 10  # seconds without an answer, after which the database is reported


class Archiver:
    """Copies explanations and alarms into the store, and removes what is past the retention.

    A SQLite file is checked at once. A server may be down, and is then waited for.
    """

    def __init__(self, broker: Broker, bundle: Bundle, settings: StoreSettings) -> None:
        url = settings.store and settings.store.get_secret_value()
        self.store = Store(url, create=True) if url else Store.temporary()
        self._database = database = self.store.database
        if database.durable and database.is_local:
            database.migrate()
        self._broker, self._bundle, self._retention = broker, bundle, settings.store_retention
        writer, max_lag = secrets.token_hex(8), None if database.durable else TEMPORARY_LAG
        self._copier = Copier(broker, "explanations", database, self._explanations, writer, max_lag)
        self._copiers = self._copier, Copier(broker, "drift", database, _events, writer)
        self._counted = StoreStatus(durable=database.durable)
        self._extent: Extent | None = None
        self._alarms: list[Alarm] = []
        self._trouble: str | None = None
        self._answered_at = time.monotonic()
        self._registered, self._stopping = threading.Event(), threading.Event()
        self._starting = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="store", daemon=True)

    def start(self) -> None:
        """Start storing, unless it has started already."""
        with self._starting:
            if self._thread.ident is None:
                self._answered_at = time.monotonic()
                self._thread.start()

    def observe(self, current: Iterable[Alarm]) -> None:
        """Take the alarms that are on, and measure the lag. This asks Kafka, not the database."""
        self._alarms, extent = list(current), None
        if self._thread.ident is not None:
            with suppress(PoemflowError):
                extent = self._broker.extent("explanations")
        self._extent = extent

    def status(self) -> StoreStatus:
        extent, stored = self._extent, self._copier.stored
        lag = (
            extent.beyond(stored[1]) if extent and stored and stored[0] == extent.identity else None
        )
        return self._counted.model_copy(update={"lag": lag})

    def troubles(self) -> list[str]:
        cause = self._trouble or next(filter(None, (each.trouble for each in self._copiers)), None)
        if not cause and self._thread.ident and time.monotonic() - self._answered_at > PATIENCE:
            cause = f"{self._database.name} does not answer"
        return [f"Explanations are waiting to be stored: {cause}"] if cause else []

    def recount(self) -> None:
        with self._database.read() as connection:
            count, accuracy = tallies.totals(connection)
            lost, unreadable = bookmarks.losses(connection)
        figures = {"explanations": count, "accuracy": accuracy, "lost": lost}
        self._counted = self._counted.model_copy(update=figures | {"unreadable": unreadable})
        self._answered_at = time.monotonic()

    def close(self) -> None:
        """Store what the topics hold, for a few seconds at most."""
        self._stopping.set()
        deadline = time.monotonic() + DRAIN_SECONDS * self._database.durable + 1
        for copier in self._copiers:
            copier.stop()
        if self._thread.ident is not None:
            self._thread.join(max(0, deadline - time.monotonic()))
        for copier in self._copiers:
            copier.join(deadline)
        if self._database.durable and self._trouble:
            log.warning("Stopping with explanations not yet stored: %s", self._trouble)
        self.store.close()

    def _run(self) -> None:
        detailed, expire_at = list[Alarm](), 0.0
        while True:
            try:
                if not self._registered.is_set():
                    self.store.register(self._bundle.id, self._bundle.manifest.classes)
                    self._registered.set()
                    for copier in self._copiers:
                        copier.start()
                if (current := self._alarms) != detailed:
                    with self._database.write() as connection:
                        alarms.add_details(connection, current)
                    detailed = current
                if self._copier.is_writing and time.monotonic() > expire_at:
                    expire_at = time.monotonic() + EXPIRE_EVERY * self._expire()
                self.recount()
                self._set_trouble(None)
            except PoemflowError as error:
                self._set_trouble(str(error))
            if self._stopping.wait(TEND_EVERY):
                return

    def _set_trouble(self, trouble: str | None) -> None:
        if bool(trouble) != bool(self._trouble):
            log.warning("%s", trouble or "The store works again")
        self._trouble = trouble

    def _expire(self) -> bool:
        """Work for a moment on what is past the retention, and return whether that is all."""
        if not self._database.durable:
            with self._database.write() as connection:
                alarms.keep_newest(connection, TEMPORARY_ALARMS)
        deadline = time.monotonic() + 3 * TEND_EVERY
        while self._retention and time.monotonic() < deadline and not self._stopping.is_set():
            now = datetime.now(UTC)
            kept = min(self._retention, now - EPOCH)
            if self.store.expire(now - kept) < writing.REMOVED_AT_ONCE:
                return True
        return not self._retention

    def _explanations(self, values: list[bytes]) -> Prepared:
        batch = [rows for rows in map(rows_of, values) if rows]

        def store(connection: sa.Connection) -> None:
            writing.add(connection, batch)
            if batch and not self._database.durable:
                writing.shrink(connection, TEMPORARY_BYTES, len(batch))

        return len(values) - len(batch), store


def _events(values: list[bytes]) -> Prepared:
    events = []
    for value in values:
        with suppress(ValidationError):
            events.append(DriftEvent.model_validate_json(value))
    return len(values) - len(events), partial(alarms.add_events, events=events)
