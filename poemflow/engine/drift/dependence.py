"""Measures how alike neighbouring images are, as in a lot of one class or the frames of a video.

A column's design effect (Kish, 1965) is how many neighbouring images tell as much as one
independent image would. It is 1 unless they are clearly dependent. It must not grow with a drift,
which is one step between otherwise independent images, so it is measured in ways that leave a step
out. Neighbours are by time of publication, since partitions and workers shuffle a stream.
"""

from copy import copy
from typing import Self

import numpy as np

from poemflow.engine.arrays import Bools, Doubles, Floats, Ints
from poemflow.engine.drift.reference import LABEL
from poemflow.engine.drift.window import BLOCK, LENGTH

SHORT_BLOCK, LONG_BLOCK = 10, 3 * BLOCK
SAFETY_FACTOR = 2  # blocks miss the part of a lot that crosses their border, and steps are left out
LOT_SHARE = 0.25  # of the labels' excess holds for every column: a rare class may not have come yet
LABEL_BINS = 16

PRESUMED_LOT = 25  # images that count as one, until dependent traffic has been measured
SAMPLE = 60  # images that are tested for dependence; a run this long is a change, and not two lots
MEASURABLE = 14  # dependent samples, among the latest images, that let it be measured
FIRST_IMAGES = 250


class RecentImages:
    """The rows of the latest fresh images, as they arrived, and their design effects.

    `skip` leaves out so many of the newest, so that a batch can be judged block by block.
    """

    def __init__(self, columns: int, groups: list[Ints]) -> None:
        """The columns of a group, such as the dimensions of a code, share their largest effect."""
        self.rows: Floats = np.zeros((0, columns), np.float32)
        self.times: Doubles = np.zeros(0)  # of publication
        self.count = 0  # of all the images so far
        self._groups = groups
        self._measured: dict[bool, tuple[int, Floats]] = {}
        self._measurable_until = 0

    @property
    def remeasure_after(self) -> int:
        """How many images a design effect holds for: longer while the labels come in lots."""
        _, effects = self._measured.get(True, (0, None))
        return 6 * BLOCK if effects is not None and effects[LABEL] > 2 * SAFETY_FACTOR else BLOCK

    def add(self, rows: Floats, times: Doubles) -> None:
        self.rows = np.concatenate([self.rows[-LENGTH:], rows])
        self.times = np.concatenate([self.times[-LENGTH:], times])
        self.count += len(rows)

    def in_published_order(self, skip: int = 0) -> Self:
        """Return a copy that holds the last LENGTH images, in the order of their publication."""
        end = len(self.rows) - skip
        start = max(end - LENGTH, 0)
        order, ordered = start + np.argsort(self.times[start:end], kind="stable"), copy(self)
        ordered.rows, ordered.times = self.rows[order], self.times[order]
        return ordered

    def design_effects(self, conservative: bool, skip: int = 0, stale: int = BLOCK) -> Floats:
        """Return (columns,), measured at most `stale` images ago.

        `conservative` also heeds dependence that spans several blocks. That guards the start of an
        alarm, but a fault that comes and goes looks the same, and must not end one.
        """
        at, effects = self._measured.get(conservative, (0, None))
        if effects is None or abs(self.count - skip - at) >= stale:
            rows = self.in_published_order(skip).rows
            sizes = (SHORT_BLOCK, BLOCK, LONG_BLOCK) if conservative else (SHORT_BLOCK, BLOCK)
            ratios = np.max([_variance_ratios(_blocks(rows, size)) for size in sizes], axis=0)
            effects = effects_of_ratios(ratios, self._groups)
            self._measured[conservative] = self.count - skip, effects
        return effects

    def presumed_effect(self, label_shares: Floats, skip: int = 0) -> float:
        """Return the design effect to presume while dependence is too new to be measured."""
        rows = self.in_published_order(skip).rows
        if len(rows) < 2 or self.count - skip < self._measurable_until:
            return 1
        if _may_be_first_lots(rows, label_shares):
            return min(PRESUMED_LOT, len(rows))
        if not _is_dependent_now(rows):
            return 1
        if len(rows) >= SAMPLE and _are_autocorrelated(_blocks(rows, SAMPLE)).sum() >= MEASURABLE:
            self._measurable_until = self.count - skip + 4 * BLOCK
            return 1
        return min(PRESUMED_LOT, len(rows))


def effects_of_ratios(ratios: Floats, groups: list[Ints]) -> Floats:
    """Return design effects from each column's own variance ratio."""
    effects = np.where(ratios > 1, SAFETY_FACTOR * ratios, 1).astype(np.float32)
    for group in groups:
        effects[group] = effects[group].max()
    return np.maximum(effects, 1 + LOT_SHARE * (effects[LABEL] - 1))


def pair_ratios(first: Floats, second: Floats, steps: int = 0) -> Floats:
    """Return (columns,): how much neighbouring blocks differ, against independent images.

    Both are (pairs, images, columns). Each column's `steps` largest differences are left out, and
    a ratio that chance could give is 1.
    """
    pairs, size, columns = first.shape
    kept = pairs - steps
    if kept < 3:
        return np.ones(columns, np.float32)
    first, second = _with_indicators(first), _with_indicators(second)
    gaps = _pooled(np.square(first.mean(axis=1) - second.mean(axis=1)))
    variances = _pooled(first.var(axis=1) + second.var(axis=1)) / 2 + gaps / 4
    smallest = np.argsort(gaps, axis=0)[:kept]
    gaps, variances = (np.take_along_axis(each, smallest, 0).sum(0) for each in (gaps, variances))
    ratios = gaps * size / 2 / (variances + 1e-12)
    noise = np.sqrt(3 / kept)  # of a mean of overlapping χ² values
    is_widespread = ratios.mean() > 1 + 1.5 * noise
    return np.where(is_widespread | (ratios > 1 + 5 * noise), np.maximum(ratios, 1), 1)


def _variance_ratios(blocks: Floats) -> Floats:
    # A step inside a block spoils two pairs. A long history may hold the end of that drift too.
    return pair_ratios(blocks[:-1], blocks[1:], steps=2 if len(blocks) < 20 else 4)


def _is_dependent_now(rows: Floats) -> bool:
    """Return whether the latest sample is dependent, or more before it than a step explains."""
    *before, latest = _are_autocorrelated(_blocks(rows[-4 * SAMPLE :], min(SAMPLE, len(rows))))
    if SAMPLE + SHORT_BLOCK < len(rows) < 3 * SAMPLE:  # too few samples to tell a step from lots
        return bool(latest or _are_autocorrelated(rows[None, :-SAMPLE])[0])
    return bool(latest or sum(before) >= 2)


def _are_autocorrelated(samples: Floats) -> Bools:
    """Return for each sample whether images resemble their neighbours, by von Neumann's ratio."""
    values = _with_indicators(samples)
    variances = _pooled(values.var(axis=1, ddof=1))
    steps = _pooled(np.square(np.diff(values, axis=1)).mean(axis=1))
    varying = variances > 1e-10
    correlations = np.where(varying, 1 - steps / (2 * variances + 1e-12), 0)
    overall = correlations.sum(axis=1) / np.maximum(varying.sum(axis=1), 1)
    noise = 1 / np.sqrt(samples.shape[1])  # of one column's
    unequal = variances[:, LABEL].clip(1e-6, 0.9)  # the chance that two labels differ
    label_noise = noise * np.sqrt((1 - unequal) / unequal).clip(0.4, 1)
    return (overall > 0.9 * noise) | (correlations[:, LABEL] > 2.3 * label_noise)


def _blocks(rows: Floats, size: int) -> Floats:
    """Return (blocks, size, columns), ending with the last row."""
    return rows[len(rows) % size :].reshape(-1, size, rows.shape[1])


def _with_indicators(blocks: Floats) -> Floats:
    """Put LABEL_BINS columns of 0 and 1 in the place of the label, which is the first."""
    indicators = np.eye(LABEL_BINS, dtype=np.float32)[blocks[..., LABEL].astype(int) % LABEL_BINS]
    return np.concatenate([indicators, blocks[..., 1:]], axis=-1)


def _pooled(sums: Floats) -> Floats:
    """Make one column of the label's again."""
    return np.column_stack([sums[:, :LABEL_BINS].sum(axis=1), sums[:, LABEL_BINS:]])


def _may_be_first_lots(rows: Floats, label_shares: Floats) -> bool:
    """Return whether a source's first images are of one label, as a few lots may be by chance."""
    if len(rows) >= FIRST_IMAGES:
        return False
    counts = np.bincount(rows[:, LABEL].astype(int))
    share, usual = counts.max() / len(rows), label_shares[counts.argmax()]
    chance = usual ** (len(rows) / PRESUMED_LOT)
    return bool(
        share - usual > 0.6 * (1 - usual) and (len(rows) < 4 * PRESUMED_LOT or chance > 5e-4)
    )
