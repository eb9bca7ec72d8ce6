"""The map: each cell's evidence for the label against its rivals, and a learned correction.

A cell sees far beyond its own pixels, so its evidence is only roughly what removing those pixels
would cost. The correction is a linear fit to the model's answers on masked reference images. It
weighs the evidence by a finer layer's activity or by attention, and adds terms of both layers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels, Size, resized, softmax
from poemflow.engine.classifier import Classifier
from poemflow.engine.features.evidence import FeatureMaps, Readout, against_rivals, log_scores
from poemflow.engine.masking import Refinement, masked_scores
from poemflow.engine.method import Encoded

RIVALS = 6  # of the image, and as many of the blank image
SHOWN = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.9], np.float32)  # shares of the picture
DOUBT = 1.5  # softens the logits of a part of the picture, which are only estimates


@dataclass(frozen=True)
class Correction:
    """What each fine cell adds to the logits, against the fill."""

    mix: Floats  # (gates * 2,) on a cell's own evidence, and on the image's mean evidence
    weights: Floats  # (channels of both layers + 1, classes)
    blank: Floats  # (classes,) the logits of an image that is all fill

    def contributions(self, maps: FeatureMaps, evidence: Floats, classes: Ints) -> Floats:
        """Return (fine cells, classes) for one image, whose `evidence` is (cells, all classes)."""
        on_cells, on_detail, bias = np.split(self.weights[:, classes], [maps.cells.shape[3], -1])
        spread = spreading(maps.cells.shape[1:3], maps.detail.shape[1:3]).T
        own, overall = (self.mix.reshape(2, -1) @ gates(maps)[0])[..., None]
        evidence, count = evidence[:, classes], len(spread)
        coarse = spread @ (maps.flat[0] @ on_cells) / len(evidence)
        fine = (maps.flat_detail[0] @ on_detail + bias + overall * evidence.sum(axis=0)) / count
        return own * (spread @ evidence) + coarse + fine

    def map_of(self, maps: FeatureMaps, evidence: Floats, scores: Floats, label: int) -> Floats:
        """Return (fine cells,) for one image.

        Which rival matters changes as the picture comes and goes: the runner-up in the whole, and
        what the fill looks like in a small part. So rivals are weighed over that whole way.
        """
        likeliest = (np.argsort(-each)[:RIVALS] for each in (scores, self.blank))
        classes = np.array([label, *sorted(set(np.concatenate([*likeliest]).tolist()) - {label})])
        cells = self.contributions(maps, evidence, classes)
        whole, blank = log_scores(scores[classes]), self.blank[classes]
        first = cells @ against_rivals(scores[None, classes], np.zeros(1, np.int64))[0]
        totals = cells[np.argsort(-first)].cumsum(axis=0)
        unplaced = whole - blank - totals[-1]
        kept = totals[(SHOWN * len(cells)).astype(int)] + SHOWN[:, None] * unplaced
        chances = softmax(np.vstack([blank + kept, whole - kept]) / DOUBT)
        rivals = chances[:, 0] @ chances[:, 1:] + 1e-30
        return cells[:, 0] - cells[:, 1:] @ (rivals / rivals.sum())


def gates(maps: FeatureMaps) -> Floats:
    """Return (images, 3, fine cells): powers of each cell's activity, against its image's mean."""
    activity = np.abs(maps.flat_detail).mean(axis=2)
    activity /= activity.mean(axis=1, keepdims=True) + 1e-30
    return np.stack([np.ones_like(activity), np.sqrt(activity), activity], axis=1)


@cache
def spreading(grid: Size, fine: Size) -> Floats:
    """Return (cells, fine cells): linear interpolation that keeps a map's sum."""
    count = math.prod(grid)
    each = resized(np.eye(count, dtype=np.float32).reshape(count, *grid), fine)
    return each.reshape(count, -1) * np.float32(count / math.prod(fine))


@dataclass(frozen=True)
class EvidenceMaps:
    readout: Readout
    correction: Correction | None
    refinement: Refinement | None
    classifier: Classifier
    backgrounds: Callable[[Encoded], list[Pixels]]  # what a refinement's masks reveal
    _cells: WeakKeyDictionary[Encoded, Floats] = field(default_factory=WeakKeyDictionary)

    def maps(self, batch: Encoded) -> Floats:
        cells, size = self.cells(batch), batch.pixels.shape[1:3]
        if self.refinement:
            masks, backgrounds = self.refinement.masks, self.backgrounds(batch)
            scores = [
                masked_scores(self.classifier, image[None], label[None], masks, fill)
                for image, label, fill in zip(batch.pixels, batch.labels, backgrounds, strict=True)
            ]
            cells = self.refinement.correct(cells, np.concatenate(scores))
        return resized(cells * np.float32(cells[0].size / math.prod(size)), size)

    def cells(self, batch: Encoded) -> Floats:
        """Return (images, rows, columns): the map on its own grid, which costs no call."""
        if batch not in self._cells:  # both the map and the concepts' boxes need it
            self._cells[batch] = self._cells_of(batch)
        return self._cells[batch]

    def _cells_of(self, batch: Encoded) -> Floats:
        maps, evidence = batch.kept.maps, batch.kept.evidence
        if self.correction is None:
            rivals = against_rivals(batch.scores, batch.labels)
            cells = np.vecdot(evidence, rivals[:, None])
            if self.readout.pooling == "max":
                cells = _each_alone(self.readout, maps, rivals, np.abs(cells).max(axis=1))
            return cells.reshape(maps.cells.shape[:3])
        each = [
            self.correction.map_of(maps[row : row + 1], evidence[row], batch.scores[row], label)
            for row, label in enumerate(batch.labels.tolist())
        ]
        return np.array(each, np.float32).reshape(maps.detail.shape[:3])


def _each_alone(readout: Readout, maps: FeatureMaps, rivals: Floats, peaks: Floats) -> Floats:
    """Return (images, cells): what the head would read in each cell alone, scaled to `peaks`.

    A share of each channel's maximum leaves out what speaks against the label in the same cell.
    """
    alone = np.vecdot(maps.flat, (rivals @ readout.weights.T)[:, None])
    alone -= np.median(alone, axis=1, keepdims=True)
    return alone * (peaks / (np.abs(alone).max(axis=1) + 1e-30))[:, None]
