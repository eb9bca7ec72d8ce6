"""What the builders of an explanation's parts are given, and what they return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from poemflow.engine.base.entry import Entry
from poemflow.engine.method import ConfirmedCounterexemplar, ConfirmedExemplar, Encoded, Method
from poemflow.schemas.explanation import Note, Part


@dataclass(frozen=True, slots=True)
class Built[Value]:
    """One part of one explanation, with the reasons why it is missing or short."""

    value: Value
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Batch:
    """Images to explain. Examples are found on first use, once for all parts that need them."""

    method: Method
    images: Encoded
    entries: Sequence[Entry | None]
    parts: Sequence[frozenset[Part]]  # those asked for
    exemplar_counts: Sequence[int]

    def asking(self, parts: frozenset[Part], with_entry: bool) -> list[int]:
        """Return the rows that ask for any of `parts`."""
        return [
            row
            for row, own in enumerate(self.parts)
            if not own.isdisjoint(parts) and (self.entries[row] or not with_entry)
        ]

    def entries_of(self, rows: list[int]) -> list[Entry]:
        return [entry for row in rows if (entry := self.entries[row])]

    @cached_property
    def exemplars(self) -> dict[int, list[ConfirmedExemplar]]:
        """By row."""
        rows = self.asking(frozenset(["exemplars", "exemplar_difference"]), with_entry=True)
        if not rows:
            return {}
        counts = [self.exemplar_counts[row] for row in rows]
        found = self.method.exemplars.find(self.images.take(rows), self.entries_of(rows), counts)
        return dict(zip(rows, found, strict=True))

    @cached_property
    def counterexemplars(self) -> dict[int, list[ConfirmedCounterexemplar]]:
        """By row."""
        rows = self.asking(frozenset(["counterexemplars"]), with_entry=True)
        if not rows:
            return {}
        found = self.method.counterexemplars.find(self.images.take(rows), self.entries_of(rows))
        return dict(zip(rows, found, strict=True))


# Builds its part for some rows of a batch, in their order.
type Builder[Value] = Callable[[Batch, list[int]], Sequence[Built[Value]]]
