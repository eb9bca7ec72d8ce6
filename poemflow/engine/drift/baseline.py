"""A source's history, kept in bounded memory, and the baseline that is made from it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from poemflow.engine.arrays import Bools, Doubles, Floats
from poemflow.engine.drift.dependence import (
    SAFETY_FACTOR,
    RecentImages,
    effects_of_ratios,
    pair_ratios,
)
from poemflow.engine.drift.reference import LABEL, Columns, DriftReference, shared_pixel_columns
from poemflow.engine.drift.window import BLOCK, LENGTH

SEGMENT = 2 * BLOCK  # consecutive images, and the fewest that make a baseline
KEPT_SEGMENTS = 48
HISTORY_SECONDS = 14 * 24 * 3600  # so that a weekend recurs
ALIKE = 4  # standard errors, within which two segments are of one regime
LEAST_SPREAD = 0.1  # of ranks from 0 to 1; it links the segments of a gradual change
PLAIN_VARIATION = 0.05  # a share of one half then differs by about 0.1 between regimes
FEWEST_FOR_LIMITS = 10  # segments
EVEN = 0.7  # of the variance that independent images would give a share
RARE = 0.03  # of images; a few segments do not show how so small a share varies
_GOLDEN = (math.sqrt(5) - 1) / 2
_LARGEST = np.finfo(np.float16).max


@dataclass(frozen=True)
class Segment:
    """Consecutive fresh images of one source."""

    rows: NDArray[np.floating]  # (images, columns)
    start: int  # how many of the source's fresh images came before
    began: float
    ended: float

    @property
    def end(self) -> int:
        return self.start + len(self.rows)


@dataclass
class SourceHistory:
    """An even sample of the segments of the last two weeks, the oldest first."""

    segments: list[Segment] = field(default_factory=list)
    is_saved: bool = True

    def sample(self, recent: RecentImages, added: int) -> None:
        """Consider each segment that the last `added` images have completed."""
        first = (recent.count - added) // SEGMENT * SEGMENT
        for start in range(first, recent.count - SEGMENT + 1, SEGMENT):
            new = _segment(recent, start, start + SEGMENT)
            kept = [old for old in self.segments if old.ended > new.ended - HISTORY_SECONDS]
            if len(kept) >= KEPT_SEGMENTS:
                last = max(kept, key=_priority)
                if _priority(last) < _priority(new):
                    continue
                kept = [old for old in kept if old is not last]
            halved = new.rows.clip(-_LARGEST, _LARGEST).astype(np.float16)
            self.segments, self.is_saved = [*kept, replace(new, rows=halved)], False

    def with_recent(
        self, recent: RecentImages, first: int = 0, step: int | None = None
    ) -> list[Segment]:
        """Return the sample and then all the recent images, from image `first` on.

        No segment holds any of the block that starts at `step`, if that is given.
        """
        oldest = max(recent.count - len(recent.rows), first)
        spans = [(oldest, recent.count)]
        if step is not None:
            spans = [(oldest, step), (max(step + BLOCK, oldest), recent.count)]
        older = [each for each in self.segments if first <= each.start and each.end <= oldest]
        return older + [each for span in spans for each in _segments(recent, *span)]


def _priority(segment: Segment) -> float:
    """Multiples of the golden ratio spread evenly, and fall in step with no cycle."""
    return segment.start // SEGMENT * _GOLDEN % 1


def _segment(recent: RecentImages, start: int, end: int) -> Segment:
    offset = recent.count - len(recent.rows)
    rows = slice(max(start - offset, 0), end - offset)
    return Segment(recent.rows[rows], start, recent.times[rows].min(), recent.times[rows].max())


def _segments(recent: RecentImages, start: int, end: int) -> Iterator[Segment]:
    borders = np.linspace(start, end, max(end - start, 0) // SEGMENT + 1).astype(int).tolist()
    return (_segment(recent, *pair) for pair in pairwise(borders))


def usual_segments(segments: Sequence[Segment], design_effects: Floats) -> list[Segment]:
    """Return those of the present regime, and of regimes that have alternated with it.

    A regime is a set of segments that are linked by likeness, so a gradual change is one regime.
    Any other came once and went, as a fault does, or was there before the source was changed.
    """
    regimes = _regimes(segments, design_effects)
    present = regimes == regimes[-1]
    visit = np.cumsum(present)  # the same for the segments of one absence from the present regime
    kept = [
        regime
        for regime in np.unique(regimes)
        # Two segments may be the way into one fault and the way out of it.
        if regime == regimes[-1]
        or (np.ptp(visit[regimes == regime]) and (regimes == regime).sum() > 2)
    ]
    return [each for each, regime in zip(segments, regimes, strict=True) if regime in kept]


def _regimes(segments: Sequence[Segment], design_effects: Floats) -> NDArray[np.int32]:
    values = _stacked(segments).astype(np.float16)  # so that equal values stay equal
    ranks = np.empty(values.shape, np.float32)
    for column, ordered in enumerate(np.sort(values.reshape(-1, values.shape[2]), axis=0).T):
        sides = (ordered.searchsorted(values[..., column], side) for side in ("left", "right"))
        ranks[..., column] = sum(sides) / (2 * len(ordered))
    means, spreads = ranks.mean(axis=1), np.median(ranks.std(axis=1), axis=0)
    errors = np.maximum(spreads, LEAST_SPREAD) * np.sqrt(2 * design_effects / SEGMENT)
    alike = (np.abs(means[:, None] - means) < ALIKE * errors).all(axis=2)
    return connected_components(alike, directed=False)[1]


def _stacked(segments: Sequence[Segment]) -> Floats:
    """Return (segments, SEGMENT, columns)."""
    return np.array([each.rows[-SEGMENT:] for each in segments], np.float32)


@dataclass(frozen=True)
class Relearning:
    """The part of a baseline that a change of bundle has voided, and how it is learned again."""

    first: int  # of the source's fresh images, the first that may be learned from
    images: int  # as many as the old baseline needed to see its regimes


@dataclass(frozen=True)
class Baseline:
    """A source's own traffic, as its reference."""

    reference: DriftReference
    images: int  # from its first to its last, of which the reference is a sample
    seconds: float | None  # None if 0.1.0 made it
    relearning: Relearning | None = None

    @classmethod
    def of(cls, segments: Sequence[Segment], columns: Columns, effects: Floats) -> Self:
        """Make a baseline of segments. `effects` are the latest images' design effects."""
        rows = np.concatenate([each.rows for each in segments], dtype=np.float32)
        reference, stacked = DriftReference.of(rows, columns.class_count), _stacked(segments)
        halves = pair_ratios(stacked[:, :BLOCK], stacked[:, BLOCK:])
        effects = np.maximum(effects, effects_of_ratios(halves, columns.of_positions))
        shares = np.array([reference.locate(each).mean(axis=0) for each in stacked])
        reference = replace(
            reference,
            design_effects=effects,
            effect_limits=_effect_limits(shares),
            variation=_variation(shares, effects[columns.of_region]),
        )
        first, last = segments[0], segments[-1]
        return cls(reference, last.end - first.start, max(last.ended - first.began, 0))

    @property
    def unjudged(self) -> Bools:
        """(columns,) those that are still to be learned again."""
        reference = self.reference
        return np.bincount(reference.column_of_region, reference.variation >= 1) > 0

    def varying_signals(self, columns: Columns) -> list[str]:
        """Return those in which its regimes differ plainly."""
        variation = self.reference.variation
        varying = columns.of_region[(variation > PLAIN_VARIATION) & (variation < 1)]
        return list(dict.fromkeys(columns.names[column] for column in varying))

    @property
    def images_to_relearn(self) -> int:
        """As many as it takes to meet its regimes or its lots again."""
        reference = self.reference
        if self.relearning:
            return self.relearning.images
        if (reference.variation > PLAIN_VARIATION).any():
            return self.images
        return (
            reference.size if reference.design_effects[LABEL] > 1 else min(reference.size, LENGTH)
        )

    def carried_over(
        self, bundle: DriftReference, names: list[str], old_names: list[str]
    ) -> DriftReference:
        """Return what holds under another bundle: the pixel measures among `old_names`."""
        old = self.reference
        unjudged = replace(bundle, size=old.size, variation=np.ones_like(bundle.variation))
        return unjudged.with_columns_of(old, shared_pixel_columns(names, old_names))

    def completed_by(self, learned: Baseline) -> Self:
        """Return this baseline, with `learned` in the place of what it has lost."""
        kept = {column: column for column in np.flatnonzero(~self.unjudged).tolist()}
        reference = learned.reference.with_columns_of(self.reference, kept)
        return replace(self, reference=reference, relearning=None)


def _variance_ratios(shares: Doubles) -> Doubles:
    """Return how much the (segments, regions) shares vary, against independent images."""
    mean = shares.mean(axis=0)
    return SEGMENT * shares.var(axis=0, ddof=1) / (mean * (1 - mean) + 1e-9)


def _effect_limits(shares: Doubles) -> Floats:
    """Return a limit for each share that evens out within a segment, and infinity for the rest.

    Where each object slides through every position, neighbours are alike and yet a hundred frames
    always hold the same mix of positions. Only such a share can show that the camera has moved.
    """
    if len(shares) < FEWEST_FOR_LIMITS:
        return np.full(shares.shape[1], np.inf, np.float32)
    ratios, is_common = _variance_ratios(shares), np.abs(shares.mean(axis=0) - 0.5) < 0.5 - RARE
    limits = np.maximum(SAFETY_FACTOR * ratios, 1)
    return np.where(is_common & (ratios < EVEN), limits, np.inf).astype(np.float32)


def _variation(shares: Doubles, design_effects: Floats) -> Floats:
    """Return `DriftReference.variation`, from the (segments, regions) shares of its images."""
    if len(shares) < 2:
        return np.zeros(shares.shape[1], np.float32)
    ratios = _variance_ratios(shares)
    is_clear = ratios > design_effects * (1 + 5 * np.sqrt(2 / (len(shares) - 1)))
    between = np.minimum((ratios - design_effects) / SEGMENT, 0.99)
    return np.where(is_clear, between, 0).astype(np.float32)
