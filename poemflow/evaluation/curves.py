"""Insertion and deletion curves (Petsiuk et al., 2018), which test a map against the model.

Unlike there, a removed pixel takes one flat colour in both curves, and a map is blurred first:
speckle sways a network but tells a person nothing, so it must earn nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from poemflow.engine.arrays import Bools, Floats, Ints, Pixels
from poemflow.engine.classifier import Classifier
from poemflow.engine.masking import blend

# A curve has 50 points. Its ends, the whole image and the blank one, cancel between the two
# curves, so the model is asked only about the steps between them.
POINTS = 50
ALL_STEPS = POINTS - 2
SOFT_EDGE = 0.025  # of the image's side


@dataclass(frozen=True)
class Curves:
    """The model's score for its own label, as pixels come or go in a map's order."""

    insertion: Floats  # (images, steps)
    deletion: Floats  # (images, steps)

    @property
    def scores(self) -> Floats:
        """The area between the curves, for each image. A random map scores 0."""
        return (self.insertion - self.deletion).mean(axis=1) * (ALL_STEPS / POINTS)


def saliency_scores(
    classifier: Classifier,
    pixels: Pixels,
    maps: Sequence[Floats] | Floats,
    fill: ArrayLike,
    steps: int = ALL_STEPS,
) -> Floats:
    """Score one signed (height, width) map an image, in `2 * steps + 1` model calls each.

    A smaller map is stretched. Any `steps` that divides 48 estimates the same score.
    """
    return trace_curves(classifier, pixels, classifier.labels(pixels), maps, fill, steps).scores


def trace_curves(
    classifier: Classifier,
    pixels: Pixels,
    labels: Ints,
    maps: Sequence[Floats] | Floats,
    fill: ArrayLike,
    steps: int = ALL_STEPS,
) -> Curves:
    """Trace both curves of each image. `fill` is one colour, or a background for each."""
    _, height, width, channels = pixels.shape
    counts = np.ceil(step_positions(height * width, steps)).astype(np.int32)[:, None, None, None]
    blanks = np.full(pixels.shape, np.rint(np.asarray(fill, np.float32)), np.uint8)
    tie_breaks = np.random.default_rng(0).random(height * width)
    traced = np.empty((len(pixels), 2 * steps), np.float32)
    for row, (image, blank, label, values) in enumerate(
        zip(pixels, blanks, labels, maps, strict=True)
    ):
        chosen = _ranks(values, height, width, tie_breaks).repeat(channels, axis=2) < counts
        masks = np.concatenate([chosen, ~chosen])
        if np.ndim(fill) == pixels.ndim:  # a hard edge between two images would look like a flaw
            shown = np.array([blend(blank, image, _softened(mask[..., 0])) for mask in masks])
        else:  # bytes wrap around, so this is exact; `np.where` takes up to five times as long
            shown = blank + masks * (image - blank)
        traced[row] = classifier.scores(shown)[:, label]
    np.nan_to_num(traced, copy=False)  # a model that has no answer gives its label no score
    return Curves(insertion=traced[:, :steps], deletion=traced[:, steps:])


def _softened(mask: Bools) -> Pixels:
    soft = cv2.GaussianBlur(mask * np.uint8(255), (0, 0), max(mask.shape) * SOFT_EDGE)
    return np.asarray(soft, np.uint8)[..., None]


def step_positions(whole: int, steps: int) -> NDArray[np.float64]:
    """How much of `whole` has come or gone at each step. A coarse step lies amid its fine ones."""
    return np.linspace(0, whole, POINTS)[1:-1].reshape(steps, -1).mean(axis=1)


def _ranks(
    values: Floats, height: int, width: int, tie_breaks: NDArray[np.float64]
) -> NDArray[np.int32]:
    """Return (height, width, 1): each pixel's place, with 0 for the most important."""
    stretched = cv2.resize(np.asarray(values, np.float64), (width, height))
    smooth = cv2.GaussianBlur(stretched, (0, 0), sigmaX=max(height, width) / 28)
    ranks = np.empty(height * width, np.int32)
    ranks[np.lexsort((tie_breaks, -smooth.ravel()))] = np.arange(height * width)
    return ranks.reshape(height, width, 1)
