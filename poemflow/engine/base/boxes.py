"""Rules as regions of the latent space."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from poemflow.engine.arrays import Bools, Floats

DECIMALS = 3


def as_published(values: Floats) -> Floats:
    """Round codes and bounds as they are printed, so that a reader compares them as we do."""
    return values.round(DECIMALS).astype(np.float32, copy=False)


@dataclass(frozen=True)
class Boxes:
    """Axis-aligned regions, open below and closed above like a tree's splits.

    Leading axes broadcast against those of the codes, so this is one box or many.
    """

    low: Floats  # (..., dims)
    high: Floats  # (..., dims)

    def __getitem__(self, index: Any) -> Boxes:
        return Boxes(self.low[index], self.high[index])

    def __and__(self, other: Boxes) -> Boxes:
        return Boxes(np.maximum(self.low, other.low), np.minimum(self.high, other.high))

    def contain(self, codes: Floats) -> Bools:
        return np.logical_and.reduce((codes > self.low) & (codes <= self.high), axis=-1)

    def failed_by(self, codes: Floats) -> Boxes:
        """Keep only the bounds that the codes break; the others become open."""
        return Boxes(
            np.where(codes <= self.low, self.low, -np.inf),
            np.where(codes > self.high, self.high, np.inf),
        )
