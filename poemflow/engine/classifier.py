"""The user's model as the engine sees it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.schemas.errors import ModelChanged, ModelUnavailable, PoemflowError

NO_LABEL = -1


@dataclass(frozen=True)
class Classifier:
    scores: Callable[[Pixels], Floats]  # (images, classes) probabilities, for any batch size
    decide: Callable[[Floats], Ints]  # the label of each row of scores, thresholds included
    tapped: Callable[[Pixels], list[Floats]] | None = None  # the scores, and then feature maps

    def labels(self, pixels: Pixels) -> Ints:
        return self.labels_of(self.scores(pixels)) if len(pixels) else np.empty(0, np.int64)

    def labels_of(self, scores: Floats) -> Ints:
        """An image that the model answers with NaN gets NO_LABEL, and so confirms nothing."""
        return np.where(np.isfinite(scores.sum(axis=1)), self.decide(scores), NO_LABEL)


class ModelFailed(PoemflowError):
    """The model is up, but some image of this batch is too much for it."""


class CallCounter:
    """Counts the images that the model scores, and tells its failures from ours."""

    def __init__(self, classifier: Classifier) -> None:
        self.calls = 0
        tapped = classifier.tapped and partial(self._call, classifier.tapped)
        self.classifier = Classifier(
            partial(self._call, classifier.scores), classifier.decide, tapped
        )

    def _call(self, model: Callable[[Pixels], Any], pixels: Pixels) -> Any:
        self.calls += len(pixels)
        try:
            return model(pixels)
        except ModelUnavailable, ModelChanged:
            raise
        except Exception as error:
            raise ModelFailed(f"the model raised {type(error).__name__}: {error}") from error
