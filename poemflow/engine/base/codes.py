"""Codes with their labels: all that rule induction knows of the reference images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poemflow.engine.arrays import Floats, Ints
from poemflow.engine.base.boxes import Boxes


@dataclass(frozen=True)
class LabelledCodes:
    """The codes of reference images, with the labels that the model gave those images."""

    codes: Floats  # (images, dims)
    labels: Ints  # (images,)

    @cached_property
    def _norms(self) -> Floats:
        return np.vecdot(self.codes, self.codes)

    @cached_property
    def _by_dimension(self) -> Floats:
        return np.asfortranarray(self.codes)  # comparing whole columns is several times faster

    def arrays(self) -> dict[str, Floats | Ints]:
        return {"codes": self.codes, "labels": self.labels}

    def __add__(self, other: LabelledCodes) -> LabelledCodes:
        codes, labels = np.vstack([self.codes, other.codes]), np.append(self.labels, other.labels)
        return LabelledCodes(codes, labels)

    def around(self, code: Floats, label: int, count: int) -> LabelledCodes:
        """The nearest `count` with this label, and as many of the nearest without it."""
        distances = self._norms - 2 * (self.codes @ code)
        sides = []
        for rows in np.flatnonzero(self.labels == label), np.flatnonzero(self.labels != label):
            if len(rows) > count:
                rows = rows[np.argpartition(distances[rows], count)[:count]]
            sides.append(rows)
        rows = np.sort(np.concatenate(sides))
        return LabelledCodes(self.codes[rows], self.labels[rows])

    def satisfying(self, rule: Boxes) -> Ints:
        return np.flatnonzero(rule.contain(self._by_dimension))
