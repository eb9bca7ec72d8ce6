"""The latest images of a stream as counts by region, and the test of those counts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import rel_entr

from poemflow.engine.arrays import Bools, Doubles, Floats, Ints

BLOCK = 50  # images between tests
SPANS = np.array([1, 4, 12, 30])  # in blocks: the short for sudden change, the long for slight
LENGTH = BLOCK * int(SPANS[-1])
LONG_SPAN = 10 * BLOCK
_IN_SPAN = (np.arange(SPANS[-1]) < SPANS[:, None]).astype(np.float32)


@dataclass(frozen=True)
class Comparison:
    """The shares of the latest images against the usual ones, as (spans, regions)."""

    sizes: Doubles  # (spans,) in images
    observed: Doubles
    usual: Doubles
    evidence: Doubles  # in nats: without a change that matters, exp(-evidence) bounds its chance


@dataclass(frozen=True)
class Overdispersion:
    """How much more the shares vary than they would among independent images."""

    design_effects: Floats  # (columns,) so many of the stream's images count as one
    effect_limits: Floats  # (regions,) the most that do so in a long span; often infinite
    variance: Floats  # (regions,) added to the 1 / size of a reference of independent images
    column_of_region: Ints

    def at_least(self, design_effects: Floats | float) -> Self:
        return replace(self, design_effects=np.maximum(self.design_effects, design_effects))

    def effects_in(self, sizes: Doubles, regions: Ints) -> Floats:
        """Return the design effect of each region, in a span of each size."""
        limits = np.where(sizes >= LONG_SPAN, self.effect_limits[regions], np.inf)
        return np.minimum(self.design_effects[self.column_of_region[regions]], limits)


def evidence_limit(regions: int, false_alarms_per_image: float) -> float:
    """Return the evidence that starts an alarm.

    The false alarms are shared out over regions, spans, both directions, and both tests that an
    image enters: its source's and the whole stream's.
    """
    return float(np.log(regions * len(SPANS) * 2 * 2 / (false_alarms_per_image * BLOCK)))


@dataclass(frozen=True)
class Window:
    """Blocks of images, the newest first. The arrays change in place."""

    counts: Floats  # (blocks, regions)
    expected: Floats  # (blocks, regions) by the reference of each image's own source
    inverse_sizes: Floats  # (blocks,) the sum over images of 1 / the size of that reference
    sizes: Floats  # (blocks,)
    began: Doubles  # (blocks,) seconds since the epoch

    @classmethod
    def empty(cls, regions: int) -> Self:
        counts, expected = np.zeros((2, SPANS[-1], regions), np.float32)
        inverse_sizes, sizes = np.zeros((2, SPANS[-1]), np.float32)
        return cls(counts, expected, inverse_sizes, sizes, np.zeros(SPANS[-1]))

    @property
    def room(self) -> int:
        """How many more images complete a block."""
        return BLOCK - int(self.sizes[0]) % BLOCK

    def add(self, inside: Bools, usual: Floats, inverse_sizes: Floats, time: float) -> bool:
        """Take at most `room` images, and return whether they complete a block."""
        if self.room == BLOCK:
            for column in vars(self).values():
                column[1:] = column[:-1]
                column[0] = 0
            self.began[0] = time
        self.counts[0] += inside.sum(axis=0, dtype=np.uint8)
        self.expected[0] += usual.sum(axis=0)
        self.inverse_sizes[0] += inverse_sizes.sum()
        self.sizes[0] += len(inside)
        return self.room == BLOCK

    def compare(self, min_change: float, excess: Overdispersion | None = None) -> Comparison:
        """Test each share by a likelihood ratio of two samples, as the reference is a sample too.

        The reference's share is first moved `min_change` towards the observed one, so that what
        remains is evidence of a change that is larger than that. `excess` makes each sample count
        as a smaller one (Rao and Scott, 1992), so it can only lower the evidence.
        """
        sizes = (_IN_SPAN @ self.sizes).astype(np.float64)
        observed = _IN_SPAN @ self.counts / sizes[:, None]
        usual = np.minimum(_IN_SPAN @ self.expected / sizes[:, None], 1)
        start, end = np.arcsin(np.sqrt(usual)), np.arcsin(np.sqrt(observed))
        beyond = np.abs(end - start) > min_change / 2  # Cohen's h is twice this angle

        spans, regions = beyond.nonzero()
        size, variance = sizes[spans], (_IN_SPAN @ self.inverse_sizes / sizes)[spans]
        if excess:
            size = size / excess.effects_in(size, regions)
            variance = variance + excess.variance[regions]
        seen, reference_size = observed[beyond], 1 / variance
        allowed = np.sin(start[beyond] + np.sign(end - start)[beyond] * min_change / 2) ** 2
        pooled = (size * seen + reference_size * allowed) / (size + reference_size)
        evidence = np.zeros_like(observed)
        evidence[beyond] = size * _divergence(seen, pooled)
        evidence[beyond] += reference_size * _divergence(allowed, pooled)
        if excess:
            evidence[:, excess.variance >= 1] = 0
        return Comparison(sizes, observed, usual, evidence)

    def onset(self, region: int) -> float:
        """Return when the block began from which on this region's count is the most surprising."""
        excess = np.cumsum(self.counts[:, region] - self.expected[:, region])
        return float(self.began[np.argmax(excess**2 / np.cumsum(self.sizes))])


def _divergence(share: Doubles, other: Doubles) -> Doubles:
    other = np.clip(other, 1e-12, 1 - 1e-12)
    return rel_entr(share, other) + rel_entr(1 - share, 1 - other)
