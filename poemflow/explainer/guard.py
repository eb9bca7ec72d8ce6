"""Counts the calls of the user's model, and tells its failures from ours."""

from poemflow.engine.arrays import Floats, Pixels
from poemflow.engine.classifier import Classifier
from poemflow.schemas.errors import ModelChanged, ModelUnavailable, PoemflowError


class ModelFailed(PoemflowError):
    """The model is up, but some image of this batch is too much for it."""


class Guard:
    def __init__(self, classifier: Classifier) -> None:
        self.calls = 0
        self.classifier = Classifier(self._scores, classifier.decide)
        self._unguarded = classifier.scores

    def _scores(self, pixels: Pixels) -> Floats:
        self.calls += len(pixels)
        try:
            return self._unguarded(pixels)
        except (ModelUnavailable, ModelChanged):
            raise
        except Exception as error:
            raise ModelFailed(f"the model raised {type(error).__name__}: {error}") from error
