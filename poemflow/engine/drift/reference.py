"""The columns that drift is tested on, and the reference that they are compared with.

A region is a set of images whose share is compared: those with one label, the misses, or those
in which one column lies above one of its cuts.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from poemflow.engine.arrays import Bools, Floats, Ints
from poemflow.engine.drift.novelty import Spread
from poemflow.engine.drift.signals import GREY_LEVEL, SKETCH_SIDE, UNFAMILIAR, Signals
from poemflow.engine.drift.window import Overdispersion

# Dense in the tails, where a change in one image of ten shows.
QUANTILES = np.array([0.002, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.998])
# Cuts stand this far outside their quantile, so that neither rounding on another machine nor
# a grey level of noise moves a heap of equal values across one.
MARGIN = 1.5 * GREY_LEVEL
RELATIVE_MARGIN = 1e-3  # a source's history is kept in half precision
# A model that doubts so few of its reference images may have been trained on them. It is then less
# sure of new images, so that its confidence and its misses there count as a sample of this size.
DOUBTFUL, FEW_DOUBTS, MEMORISED_SIZE = 0.9, 0.05, 20

LABEL, _MISS, _FIRST_MEASURE = 0, 1, 2  # columns of a row
PIXEL_SIGNALS = ("brightness", "contrast", "sharpness", "colour", "layout")  # owe the model nothing
_MEDIAN, _RARE = np.searchsorted(QUANTILES, [0.5, 0.95]).tolist()


def _layout_patterns() -> Floats:
    """Return (cells, 5): left to right, top to bottom, middle to sides (twice), and slant."""
    flat, tilt, bow = np.cos(
        np.outer(range(3), (np.arange(SKETCH_SIDE) + 0.5) * np.pi / SKETCH_SIDE)
    )
    pairs = [(flat, tilt), (tilt, flat), (flat, bow), (bow, flat), (tilt, tilt)]
    return np.stack([np.outer(*pair).ravel() for pair in pairs], axis=1).astype(np.float32)


_LAYOUTS = _layout_patterns()


class Columns:
    """Lays signals out as a row of numbers for each image, and names its columns and regions."""

    def __init__(self, reference: Signals, class_count: int) -> None:
        self.class_count = class_count
        self._spreads = {name: Spread.of(each) for name, each in reference.positions().items()}
        measures = self._measures(reference[:1], own=False)
        names = [name for name, values in measures for _ in range(values.size)]
        self.names = ["label_mix", "misses", *names]  # the signal of each column
        self.of_region = columns_of_regions(len(self.names), class_count)
        self.of_positions = [np.flatnonzero(np.equal(self.names, name)) for name in self._spreads]

    def rows(self, signals: Signals, own: bool = False) -> Floats:
        """Return (images, columns). `own` says that these are the reference's very images."""
        measures = [values for _, values in self._measures(signals, own)]
        return np.column_stack([signals.labels, ~signals.fitted_hits, *measures]).astype(np.float32)

    def signal_of(self, region: int) -> tuple[str, int]:
        """Return a region's signal, and which label, concept or other column of it that is."""
        column = int(self.of_region[region])
        name = self.names[column]
        return name, region if column == LABEL else column - self.names.index(name)

    def unfamiliar_region(self) -> int | None:
        """Return the region of images that match the concepts worse than 95% of the reference."""
        if UNFAMILIAR not in self.names:
            return None
        return int(np.flatnonzero(self.of_region == self.names.index(UNFAMILIAR))[_RARE])

    def _measures(self, signals: Signals, own: bool) -> Iterator[tuple[str, Floats]]:
        """Yield each measure under its signal's name. Stored checkpoints rely on this order."""
        yield from signals.errors()
        yield "confidence", signals.confidences
        yield from zip(("brightness", "contrast", "sharpness"), signals.looks.T, strict=False)
        yield "colour", signals.looks[:, 3:]
        sketches = signals.sketches.astype(np.float32)
        yield "brightness", sketches.min(axis=1) * GREY_LEVEL
        yield "brightness", sketches.max(axis=1) * GREY_LEVEL
        spread = sketches.std(axis=1, keepdims=True) + 1
        yield "layout", sketches @ _LAYOUTS / (SKETCH_SIDE**2 * spread)
        for name, points in signals.positions().items():
            yield name, self._spreads[name].distances(points, own)
            yield name, points
        yield from signals.amounts()


def columns_of_regions(columns: int, class_count: int) -> Ints:
    """Return the column that each region is cut from."""
    measures = [len(QUANTILES)] * (columns - _FIRST_MEASURE)
    return np.repeat(np.arange(columns), [class_count, 1, *measures])


def shared_pixel_columns(names: list[str], others: list[str]) -> dict[int, int]:
    """Return, for each pixel measure that two bundles both have, its column in each."""

    def numbered(signals: list[str]) -> dict[tuple[str, int], int]:
        seen, columns = Counter[str](), {}
        for column, name in enumerate(signals):
            columns[name, seen[name]] = column
            seen[name] += 1
        return columns

    own, other = numbered(names), numbered(others)
    return {own[key]: other[key] for key in own if key in other and key[0] in PIXEL_SIGNALS}


@dataclass(frozen=True)
class DriftReference:
    """Where the columns are cut, and the share of reference images in each region.

    The regions are, in order: each label, a miss, and each measure lying above each of its cuts.
    """

    cuts: Floats  # (measures, QUANTILES)
    shares: Floats  # (regions,)
    size: int
    design_effects: Floats  # (columns,) of its images; see dependence.py
    effect_limits: Floats  # (regions,) finite where dependence evens out over many images
    # (regions,) the variance of each share between regimes, over share × (1 - share).
    # At 1 any share is usual, and the region is not judged.
    variation: Floats

    @classmethod
    def of(cls, rows: Floats, class_count: int) -> Self:
        """Take the rows for independent images of one regime."""
        quantiles = np.quantile(rows[:, _FIRST_MEASURE:], QUANTILES, axis=0).T
        margins = MARGIN + RELATIVE_MARGIN * np.abs(quantiles)
        cuts = (quantiles + np.where(QUANTILES < 0.5, -margins, margins)).astype(np.float32)
        shares = _locate(rows, cuts, class_count).mean(axis=0, dtype=np.float32)
        return cls.steady(cuts, shares, len(rows))

    @classmethod
    def of_bundle(cls, signals: Signals, columns: Columns) -> Self:
        """Take a bundle's reference images, which the model may know by heart."""
        reference = cls.of(columns.rows(signals, own=True), columns.class_count)
        if np.mean(signals.confidences < DOUBTFUL) >= FEW_DOUBTS:
            return reference
        is_flattered = np.isin(columns.names, ["confidence", "misses"])[columns.of_region]
        return replace(reference, variation=(is_flattered / MEMORISED_SIZE).astype(np.float32))

    @classmethod
    def steady(cls, cuts: Floats, shares: Floats, size: int) -> Self:
        """Return a reference with no overdispersion."""
        independent = np.ones(_FIRST_MEASURE + len(cuts), np.float32)
        return cls(
            cuts, shares, size, independent, np.full_like(shares, np.inf), np.zeros_like(shares)
        )

    @property
    def class_count(self) -> int:
        return len(self.shares) - 1 - self.cuts.size

    @cached_property
    def column_of_region(self) -> Ints:
        return columns_of_regions(len(self.design_effects), self.class_count)

    @cached_property
    def medians(self) -> Floats:
        """(columns,), with 0 for the label and the miss."""
        return np.pad(self.cuts[:, _MEDIAN], (_FIRST_MEASURE, 0))

    @cached_property
    def overdispersion(self) -> Overdispersion:
        effects = np.minimum(self.design_effects[self.column_of_region], self.effect_limits)
        variance = (self.variation + (effects - 1) / self.size).astype(np.float32)
        return Overdispersion(
            self.design_effects, self.effect_limits, variance, self.column_of_region
        )

    def locate(self, rows: Floats) -> Bools:
        """Return (images, regions): whether each image lies in each region."""
        return _locate(rows, self.cuts, self.class_count)

    def with_columns_of(self, other: DriftReference, columns: dict[int, int]) -> Self:
        """Return this reference with some of its measures replaced by those of `other`."""
        own, theirs = (np.array(list(each), int) for each in (columns, columns.values()))
        cuts, effects = self.cuts.copy(), self.design_effects.copy()
        cuts[own - _FIRST_MEASURE] = other.cuts[theirs - _FIRST_MEASURE]
        effects[own] = other.design_effects[theirs]
        limits = self.effect_limits.copy()
        shares, variation = self.shares.copy(), self.variation.copy()
        for column, source in columns.items():
            regions, origin = self.column_of_region == column, other.column_of_region == source
            shares[regions], variation[regions] = other.shares[origin], other.variation[origin]
            limits[regions] = other.effect_limits[origin]
        return type(self)(cuts, shares, min(self.size, other.size), effects, limits, variation)


def _locate(rows: Floats, cuts: Floats, class_count: int) -> Bools:
    labels = np.arange(class_count)
    above = np.repeat(rows[:, _FIRST_MEASURE:], len(QUANTILES), axis=1) > cuts.ravel()
    return np.hstack([rows[:, [LABEL]] == labels, rows[:, [_MISS]] > 0, above])
