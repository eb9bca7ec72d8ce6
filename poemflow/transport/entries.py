"""The learned entries that all workers should hold, as one process knows them."""

import threading
from collections.abc import Iterable
from itertools import islice

from poemflow.engine.base.entry import Entry


class SharedEntries:
    """Holds the entries that Redis has and those on their way there, for any thread.

    Without Redis, offers simply stay here, for the other threads.
    """

    def __init__(self, cap: int) -> None:
        self.cap = cap
        self.revision = 0  # rises with each change of `snapshot()`
        self.trouble: str | None = None
        self.corrupt = 0
        self._lock = threading.Lock()
        self._stored: dict[str, Entry] = {}  # in Redis, in its order
        self._offered: dict[str, Entry] = {}  # not seen there yet

    def offer(self, entries: Iterable[Entry]) -> None:
        with self._lock:
            self._offered |= {entry.id: entry for entry in entries if entry.id not in self._stored}
            self._offered = _newest(self._offered, self.cap)
            self.revision += 1

    def snapshot(self) -> dict[str, Entry]:
        """Return the entries that a worker should hold, the oldest first."""
        with self._lock:
            return _newest(self._stored | self._offered, self.cap)

    def offered(self, count: int) -> list[Entry]:
        with self._lock:
            return list(islice(self._offered.values(), count))

    def store(self, arrived: Iterable[Entry], retired: Iterable[str]) -> None:
        with self._lock:
            for entry in arrived:
                self._stored[entry.id] = entry
                self._offered.pop(entry.id, None)
            for id in retired:
                self._stored.pop(id, None)
                self._offered.pop(id, None)
            self.revision += 1

    def offer_all_again(self) -> None:
        with self._lock:
            self._stored, self._offered = {}, _newest(self._stored | self._offered, self.cap)


def _newest(entries: dict[str, Entry], count: int) -> dict[str, Entry]:
    excess = len(entries) - count
    return dict(islice(entries.items(), excess, None)) if excess > 0 else entries
