"""The user's model as the engine sees it."""

from collections.abc import Callable
from dataclasses import dataclass

from poemflow.engine.arrays import Floats, Ints, Pixels


@dataclass(frozen=True)
class Classifier:
    scores: Callable[[Pixels], Floats]  # (images, classes) probabilities, for any batch size
    decide: Callable[[Floats], Ints]  # the label of each row of scores, thresholds included

    def labels(self, pixels: Pixels) -> Ints:
        return self.decide(self.scores(pixels))
