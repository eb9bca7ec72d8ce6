"""A decision tree that grows only the branches that an explanation reads.

A whole tree spends its splits on the bulk of the neighbourhood, and often ends with the wrong
label for the one code that matters. Growing a branch for a given code and label (a lazy tree:
Friedman, Kohavi and Yun, 1996) cannot do that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from poemflow.engine.arrays import Bools, Doubles, Floats
from poemflow.engine.base.boxes import Boxes, as_published
from poemflow.engine.base.codes import LabelledCodes

BINS = 64
PURE_ENOUGH = 0.995
PHANTOMS = 2  # of each side, which keep a narrow rule from looking perfect


@dataclass(frozen=True)
class TreeSplit:
    dim: int
    threshold: float
    above: bool

    def holds(self, codes: Floats) -> Bools:
        return (codes[..., self.dim] > self.threshold) == self.above

    def flipped(self) -> TreeSplit:
        return replace(self, above=not self.above)


def region(path: Sequence[TreeSplit], dims: int) -> Boxes:
    low, high = np.full(dims, -np.inf, np.float32), np.full(dims, np.inf, np.float32)
    for split in path:
        if split.above:
            low[split.dim] = max(low.item(split.dim), split.threshold)
        else:
            high[split.dim] = min(high.item(split.dim), split.threshold)
    return Boxes(low, high)


class LazyTree:
    def __init__(self, points: LabelledCodes, weights: Floats, rising: Bools | None = None) -> None:
        """With `rising`, those dimensions are bounded only from below, the others from above."""
        self._rising = rising
        self._points = points
        self._weights = weights
        low = points.codes.min(axis=0)
        width = (points.codes.max(axis=0) - low) / BINS + 1e-6
        self._thresholds = as_published(low[:, None] + width[:, None] * np.arange(1, BINS))
        bins = ((points.codes - low) / width).astype(np.intp).clip(max=BINS - 1)
        self._cells = bins + BINS * np.arange(len(low))

    def grow(
        self, code: Floats, label: int, depth: int, path: Sequence[TreeSplit] = ()
    ) -> list[TreeSplit]:
        """Extend `path` by up to `depth` splits that hold for `code` and single out `label`."""
        grown = list(path)
        inside, wanted = self._inside(path), self._points.labels == label
        for _ in range(depth):
            best = self._best_split(code, inside & wanted, inside & ~wanted)
            if best is None:
                break
            grown.append(best)
            inside &= best.holds(self._points.codes)
        return grown

    def tighten(
        self, code: Floats, label: int, path: Sequence[TreeSplit], depth: int
    ) -> list[TreeSplit]:
        """Choose each of `depth` splits again, given the others, for the best smoothed precision.

        Growing keeps as many points as it can at each step, and so needs more splits to get pure.
        """
        path, wanted = list(path), self._points.labels == label
        above = code[:, None] > self._thresholds
        for place in [*range(depth)] * 2:
            rest = [*path[:place], *path[place + 1 :]]
            inside = self._inside(rest)
            right, right_before = self._kept(inside & wanted, above)
            wrong, wrong_before = self._kept(inside & ~wanted, above)
            gains = _smoothed(right, wrong) - _smoothed(right_before, wrong_before)
            best = self._split_of(gains, above)
            path = [*rest[:place], *([best] if best else []), *rest[place:]]
        return path

    def _inside(self, path: Sequence[TreeSplit]) -> Bools:
        inside = np.ones(len(self._weights), bool)
        for split in path:
            inside &= split.holds(self._points.codes)
        return inside

    def _best_split(self, code: Floats, wanted: Bools, others: Bools) -> TreeSplit | None:
        """By FOIL's gain: the wanted weight that is kept, times the rise in log precision."""
        above = code[:, None] > self._thresholds
        right, right_before = self._kept(wanted, above)
        wrong, wrong_before = self._kept(others, above)
        if right_before >= PURE_ENOUGH * (right_before + wrong_before):
            return None
        # One phantom point of another label keeps a tiny leaf from looking perfect.
        precision = (right + 1e-9) / (right + wrong + 1)
        gains = right * np.log(
            precision * (right_before + wrong_before + 1) / (right_before + 1e-9)
        )
        return self._split_of(gains, above)

    def _split_of(self, gains: Floats, above: Bools) -> TreeSplit | None:
        if self._rising is not None:
            gains[above != self._rising[:, None]] = 0
        dim, step = divmod(int(gains.argmax()), BINS - 1)
        if gains[dim, step] <= 1e-6:
            return None
        return TreeSplit(dim, float(self._thresholds[dim, step]), bool(above[dim, step]))

    def _kept(self, rows: Bools, above: Bools) -> tuple[Doubles, float]:
        """The weight of `rows` on the code's side of every threshold, and their whole weight."""
        dims = len(above)
        weights = self._weights[rows].repeat(dims)
        histogram = np.bincount(self._cells[rows].ravel(), weights, dims * BINS)
        below = histogram.reshape(dims, BINS).cumsum(axis=1)
        return np.where(above, below[:, -1:] - below[:, :-1], below[:, :-1]), float(below[0, -1])


def _smoothed(right: Any, wrong: Any) -> Any:
    return (right + PHANTOMS) / (right + wrong + 2 * PHANTOMS)
