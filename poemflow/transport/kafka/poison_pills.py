"""Finds a poison pill, a record that kills its worker, from marks in the offsets' metadata.

A worker cannot tell why its predecessor went, so it marks each batch of the records that may
have been in flight before it starts on it. Whoever finds a mark still in place takes that batch
one record at a time, counting each attempt in the mark first. So an ordinary restart costs a
few extra commits, and only a second death on the same batch slows the worker down.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

MAX_DEATHS_ALONE = 3
WATCHED_RECORDS = 256  # of each partition; a killer further on is met after the next restart


@dataclass(frozen=True)
class Mark:
    """A committed offset, and what a successor should think of the records from there on."""

    offset: int
    suspect_until: int = 0
    deaths: int = 0  # of workers that had the record at `offset` alone

    @classmethod
    def parse(cls, offset: int, metadata: str | None) -> Mark:
        found = re.fullmatch(r"v1 until=(\d+) deaths=(\d+)", metadata or "")
        return cls(offset, *map(int, found.groups())) if found else cls(offset)

    @property
    def metadata(self) -> str:
        return f"v1 until={self.suspect_until} deaths={self.deaths}" if self.suspect else ""

    @property
    def suspect(self) -> bool:
        return self.offset < self.suspect_until

    def moved_to(self, offset: int) -> Mark:
        if offset == self.offset:
            return self
        return Mark(offset, self.suspect_until if offset < self.suspect_until else 0)


class PoisonPillDetector:
    """Keeps the marks of one process. It outlives consumers, and so knows that it survived."""

    def __init__(self) -> None:
        self.marks: dict[int, Mark] = {}
        self._ends: dict[int, int] = {}
        self._watched: Counter[int] = Counter()
        self._in_flight: dict[int, Mark] = {}

    def take_over(self, found: dict[int, Mark], ends: dict[int, int]) -> None:
        self.marks = {
            partition: self.marks[partition] if self._in_flight.get(partition) == mark else mark
            for partition, mark in found.items()
        }
        self._in_flight = {p: mark for p, mark in self._in_flight.items() if found.get(p) == mark}
        self._ends = ends
        self._watched = Counter()

    def batch_length(self, waiting: Sequence[tuple[int, int]]) -> int:
        """How many of these (partition, offset), from the first, may share a batch."""
        for index, (partition, offset) in enumerate(waiting):
            if offset < self.marks[partition].suspect_until:
                return max(index, 1)
        return len(waiting)

    def is_poison_pill(self, partition: int, offset: int) -> bool:
        return self.marks[partition].moved_to(offset).deaths >= MAX_DEATHS_ALONE

    def marks_before(self, batch: Sequence[tuple[int, int]]) -> dict[int, Mark]:
        """The marks to commit before work on this batch begins. Usually none."""
        marks = {}
        for partition, offset in batch:
            mark = self.marks[partition]
            if offset < mark.suspect_until:
                mark = self.marks[partition] = mark.moved_to(offset)
                marks[partition] = Mark(offset, mark.suspect_until, mark.deaths + 1)
            elif offset < self._ends[partition] and self._watched[partition] < WATCHED_RECORDS:
                self._watched[partition] += 1
                marks[partition] = Mark(mark.offset, offset + 1)
        self._in_flight |= marks
        return marks

    def marks_to_leave(self) -> dict[int, Mark]:
        """The marks that undo those of `marks_before`, for a worker that leaves in good health."""
        return {partition: self.marks[partition] for partition in self._in_flight}

    def committed(self, marks: dict[int, Mark]) -> None:
        self.marks |= marks
        self._in_flight = {p: mark for p, mark in self._in_flight.items() if p not in marks}
