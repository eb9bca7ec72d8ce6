"""The user's model as the engine sees it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels

NO_LABEL = -1


@dataclass(frozen=True)
class Classifier:
    scores: Callable[[Pixels], Floats]  # (images, classes) probabilities, for any batch size
    decide: Callable[[Floats], Ints]  # the label of each row of scores, thresholds included

    def labels(self, pixels: Pixels) -> Ints:
        """An image that the model answers with NaN gets NO_LABEL, and so confirms nothing."""
        if not len(pixels):
            return np.empty(0, np.int64)
        scores = self.scores(pixels)
        return np.where(np.isfinite(scores.sum(axis=1)), self.decide(scores), NO_LABEL)
