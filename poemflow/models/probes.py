"""Detects a changed or failing model, with a few images and the scores that they had at `fit`."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from poemflow.engine.arrays import Floats, Pixels
from poemflow.engine.sampling import classes_in_turn
from poemflow.schemas.errors import ModelChanged, ModelUnavailable

PROBES_FILE = "probes.npz"
TOLERANCE = 0.01  # of a probability; well above what other hardware or another batch size does
_VALUES = 2**18  # a worker asks about them after every batch, so large probes are few


@dataclass(frozen=True)
class Probes:
    pixels: Pixels
    scores: Floats  # (probes, classes)

    @classmethod
    def choose(cls, pixels: Pixels, scores: Floats) -> Self:
        """Take each class's least certain images in turn: new weights move those the most."""
        count = np.clip(_VALUES // pixels[0].size, 4, 16)
        by_doubt = np.argsort(scores.max(axis=1), kind="stable")
        chosen = by_doubt[classes_in_turn(scores.argmax(axis=1)[by_doubt])[:count]]
        return cls(np.array(pixels[chosen]), scores[chosen])

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as arrays:
            return cls(arrays["pixels"], arrays["scores"])

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, pixels=self.pixels, scores=self.scores)
        return file.getvalue()


def score_or_diagnose(scores: Callable[[Pixels], Floats], probe: Pixels, pixels: Pixels) -> Floats:
    """Score the images; on a failure, tell a bad image from a model that is down.

    Raises ModelUnavailable if the model also fails on a probe, which it answered at `fit`.
    """
    for is_last_try in (False, True):
        failure = None
        try:
            found = scores(pixels)
            if np.isfinite(found).all():
                return found
        except ModelUnavailable, ModelChanged:
            raise
        except Exception as error:
            failure = error
        _require_answer(scores, probe)
        if is_last_try and failure:
            raise failure
    return found


def _require_answer(scores: Callable[[Pixels], Floats], probe: Pixels) -> None:
    try:
        answered = np.isfinite(scores(probe)).all()
    except ModelUnavailable, ModelChanged:
        raise
    except Exception as error:
        raise ModelUnavailable(f"the model fails on every image: {error}") from error
    if not answered:
        raise ModelUnavailable("the model gives NaN for every image")
