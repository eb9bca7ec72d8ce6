"""The reference images that a bundle cites, and the search for those like an image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.engine.base.codes import LabelledCodes
from poemflow.engine.base.entry import Entry
from poemflow.engine.classifier import NO_LABEL
from poemflow.engine.features.evidence import unit
from poemflow.engine.method import ConfirmedExemplar, Encoded, Neighbours
from poemflow.engine.sampling import place_in_class

CANDIDATES = 60
COPY = 0.99  # the cosine from which two images show the same thing
VOTERS = 15


@dataclass(frozen=True)
class ReferenceTable:
    """A row for each image. All of it was measured on the very pixels that are stored."""

    ids: NDArray[np.str_]
    labels: Ints  # the model's
    true_labels: Ints  # the user's, or NO_LABEL
    codes: Floats  # (images, concepts)
    embeddings: Floats  # (images, dims)
    likeliest: Ints  # (images, few) the labels that score highest
    evidence: NDArray[np.float16]  # (images, few, cells) for those labels
    originals: Ints  # the first row that shows the same thing, perhaps in other light
    colours: Pixels  # (images, cells, channels) the mean of each cell

    @cached_property
    def coded(self) -> LabelledCodes:
        return LabelledCodes(self.codes, self.labels)

    @cached_property
    def directions(self) -> Floats:
        return unit(self.embeddings)

    @cached_property
    def _evidence(self) -> Floats:
        return self.evidence.astype(np.float32)

    def likeness(self, embeddings: Floats) -> Floats:
        """Return (images, references) cosines."""
        return unit(embeddings) @ self.directions.T

    def evidence_for(self, rows: Ints, labels: Ints) -> Floats:
        """Return (rows, cells). A label not among a row's likeliest has average evidence."""
        is_label = self.likeliest[rows] == labels[:, None]
        return self._evidence[rows, is_label.argmax(axis=1)] * is_label.any(axis=1)[:, None]


def most_alike(likeness: Floats, rows: Ints, count: int) -> Ints:
    """Return the first `count` of `rows`, by falling likeness."""
    if len(rows) > count:
        rows = rows[np.argpartition(-likeness[rows], count)[:count]]
    return rows[np.lexsort((rows, -likeness[rows]))]


@dataclass(frozen=True)
class NearestExemplars:
    """Finds exemplars among the references, which the model labelled at `fit`."""

    references: ReferenceTable
    read: Callable[[str], Pixels] | None  # given if their pixels may be published

    def find(
        self, batch: Encoded, entries: Sequence[Entry], counts: Sequence[int]
    ) -> list[list[ConfirmedExemplar]]:
        likeness = self.references.likeness(batch.kept.embeddings)
        return [
            [
                ConfirmedExemplar(self.read(name) if self.read else None, True, name)
                for name in self.references.ids[rows].tolist()
            ]
            for rows in map(self._choose, likeness, entries, counts, strict=True)
        ]

    def _choose(self, likeness: Floats, entry: Entry, count: int) -> Ints:
        """The nearest with the label, those within the rule first, and copies last."""
        table = self.references
        rows = np.flatnonzero((table.labels == entry.label) & (likeness < COPY))
        rows = most_alike(likeness, rows, max(CANDIDATES, 3 * count))
        rows = rows[np.argsort(~entry.rule.contain(table.codes[rows]), kind="stable")]
        return rows[np.argsort(place_in_class(table.originals[rows]) > 0, kind="stable")][:count]


@dataclass(frozen=True)
class NeighbourVote:
    """The labels of the most alike references, as one voter of the second opinion."""

    references: ReferenceTable
    class_count: int

    @cached_property
    def _voters(self) -> tuple[Ints, Ints]:
        """The rows that have a true label, with it; if none has, all rows with the model's."""
        table = self.references
        if len(rows := np.flatnonzero(table.true_labels != NO_LABEL)):
            return rows, table.true_labels
        return np.arange(len(table.labels)), table.labels

    def __call__(self, batch: Encoded) -> Neighbours:
        voters, labels = self._voters
        counts, concepts = [], []
        for likeness in self.references.likeness(batch.kept.embeddings):
            nearest = most_alike(likeness, voters, VOTERS)
            counts.append(np.bincount(labels[nearest], minlength=self.class_count))
            majority = nearest[labels[nearest] == counts[-1].argmax()]
            concepts.append(self.references.codes[majority].sum(axis=0).argmax())
        return Neighbours(np.array(counts), np.array(concepts))
