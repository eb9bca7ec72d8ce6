"""How well a model's labels agree with the true ones, and whether a renaming would do better."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from poemflow.engine.arrays import Ints

_CLASS_WEIGHT = 50  # images; a larger class counts for no more, so it cannot hide a rare one


@dataclass(frozen=True)
class Agreement:
    confusion: np.ndarray  # (true, predicted), each row scaled down to _CLASS_WEIGHT at most
    count: int

    @classmethod
    def of(cls, labels: Ints, predicted: Ints, class_count: int) -> Self:
        confusion = np.zeros((class_count, class_count), np.float32)
        np.add.at(confusion, (labels, predicted), 1)
        sizes = confusion.sum(axis=1, keepdims=True)
        return cls(confusion * _CLASS_WEIGHT / np.maximum(sizes, _CLASS_WEIGHT), len(labels))

    def kappa(self) -> tuple[float, float]:
        """Cohen's kappa (0 by chance, 1 if always right), and its standard error."""
        shares = self.confusion / self.confusion.sum()
        right, by_chance = np.trace(shares), shares.sum(axis=0) @ shares.sum(axis=1)
        room = max(1 - by_chance, 1e-6)
        error = np.sqrt(max(0, right * (1 - right)) / self.count)
        return float((right - by_chance) / room), float(error / room)

    def better_order(self) -> Ints | None:
        """The class that each of the model's outputs seems to mean, if that is clearly another."""
        staying = 0.5 * np.eye(len(self.confusion), dtype=np.float32)  # settles ties
        _, meant = linear_sum_assignment((self.confusion + staying).T, maximize=True)
        moved = np.flatnonzero(meant != np.arange(len(meant)))
        before, after = (
            self.confusion[moved, moved].sum(),
            self.confusion[meant[moved], moved].sum(),
        )
        is_clear = after > 1.5 * before + 3 * np.sqrt(before + after)
        return meant if is_clear and after >= 0.5 * self.confusion[moved].sum() else None
