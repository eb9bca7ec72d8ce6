"""Learns the map's correction from the model's answers on masked reference images."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from poemflow.engine.arrays import (
    Bools,
    Floats,
    Ints,
    Pixels,
    Size,
    centred,
    gaussian_shares,
    resized,
)
from poemflow.engine.classifier import NO_LABEL, Classifier
from poemflow.engine.features.encoder import tapped_pass
from poemflow.engine.features.evidence import FeatureMaps, Readout, against_rivals, log_scores
from poemflow.engine.features.saliency import Correction, gates, spreading
from poemflow.engine.masking import masked

FIELD = 56, 56  # the cells on which a mask is drawn
BLOBS_ACROSS = 4, 10
KEPT_AREA = 0.15, 0.6
SWAY_IMAGES, SWAY_AREA, FEWEST_SWAYED = 64, 0.25, 8
WINDOWS, WINDOW_WIDTH = 4, 0.15  # across the image, and as a share of its side
REACH = 0.12  # of the side: how far a pixel's effect spreads among the last layer's cells
PRIOR_PAIRS = 700  # the ridge's penalty, as the pairs that it takes to outweigh it
FEWEST_PAIRS = 30


def fill_sways(
    classifier: Classifier, pixels: Pixels, labels: Ints, fill: Pixels, random: np.random.Generator
) -> bool:
    """Whether a blob of the fill turns most images of other labels into one label."""
    kept = np.array([~_highest(_noise(random), SWAY_AREA) for _ in pixels])
    after = classifier.labels(masked(pixels, kept, fill))
    for label in np.unique(after[after != NO_LABEL]):
        turned = after[labels != label] == label
        if turned.sum() >= FEWEST_SWAYED and turned.mean() > 0.5:
            return True
    return False


@dataclass(frozen=True)
class MaskedPairs:
    """A mask's kept part less its complement, in a row for each window of each image."""

    count: int  # of images
    features: Floats  # (rows, channels of both layers + 1)
    columns: Floats  # (rows, classes, terms + 1): each term of the mix, and the model's answer


def ask_about_masks(
    classifier: Classifier,
    readout: Readout,
    batch: tuple[Pixels, Floats, FeatureMaps],
    fill: Pixels,
    random: np.random.Generator,
) -> MaskedPairs:
    """Make two calls for each image of a batch, which is its pixels, scores and maps.

    Under average pooling, the masked images' own evidence tells what the mask did in each part of
    the frame. A pair then teaches many times as much as its logits alone.
    """
    pixels, scores, maps = batch
    grid, fine = maps.cells.shape[1:3], maps.detail.shape[1:3]
    evidence = readout.evidence(maps)
    pulls = np.vecdot(evidence, against_rivals(scores, classifier.decide(scores))[:, None])
    masks = np.array([_mask(pull.reshape(grid), random) for pull in pulls])
    kept, rest = (tapped_pass(classifier, masked(pixels, each, fill)) for each in (masks, ~masks))
    signs = resized(masks * np.float32(2) - 1, fine).reshape(len(masks), 1, -1)
    if readout.pooling == "mean":
        windows = gaussian_shares((WINDOWS, WINDOWS), grid, WINDOW_WIDTH)
        answers = windows @ (readout.evidence(kept[1]) - readout.evidence(rest[1]))
        signs = signs * (windows @ gaussian_shares(grid, fine, REACH))
    else:
        answers = centred(log_scores(kept[0]) - log_scores(rest[0]))[:, None]
    features, terms = _terms(maps, evidence, signs)
    usable = np.isfinite(answers).all(axis=2)
    columns = np.concatenate([terms, answers[..., None]], axis=3)
    return MaskedPairs(len(pixels), features[usable], columns[usable])


class CorrectionFit:
    """A ridge regression, gathered batch by batch. The mix is not penalised."""

    def __init__(self) -> None:
        self._count = 0
        self._products: list[Any] = [0, 0, 0]

    def add(self, pairs: MaskedPairs) -> None:
        features, columns = pairs.features, pairs.columns
        flat = columns.reshape(-1, columns.shape[2]).astype(float)
        self._count += pairs.count
        self._products[0] += features.T @ features
        self._products[1] += np.tensordot(features, columns, (0, 0))
        self._products[2] += flat.T @ flat

    def solve(self, last_channels: int, blank_scores: Floats) -> Correction | None:
        """None if there were too few pairs, or the model has no answer for the fill alone."""
        if self._count < FEWEST_PAIRS or not np.isfinite(blank_scores).all():
            return None
        gram, crossed, of_columns = self._products
        # Each layer's channels are penalised alike, so that a quiet channel is not blown up.
        layers = np.split(gram.diagonal(), [last_channels, -1])
        usual = np.concatenate([np.full(len(each), each.mean() + 1e-30) for each in layers])
        penalised = gram.astype(float) + np.diag(usual * PRIOR_PAIRS / self._count)
        solved = np.linalg.solve(penalised, crossed.reshape(len(gram), -1)).reshape(crossed.shape)
        left = of_columns - np.tensordot(crossed, solved, ((0, 1), (0, 1)))
        mix = np.linalg.lstsq(left[:-1, :-1], left[:-1, -1], rcond=1e-4)[0]
        weights = solved[..., -1] - solved[..., :-1] @ mix
        blank = centred(log_scores(blank_scores))
        return Correction(mix.astype(np.float32), weights.astype(np.float32), blank)


def _terms(maps: FeatureMaps, evidence: Floats, signs: Floats) -> tuple[Floats, Floats]:
    """Sum each term that a Correction has, under `signs`: (images, windows, fine cells)."""
    spread = spreading(maps.cells.shape[1:3], maps.detail.shape[1:3])
    cells, fine = spread.shape
    on_cells, on_detail = signs @ spread.T @ maps.flat / cells, signs @ maps.flat_detail / fine
    features = np.concatenate([on_cells, on_detail, signs.mean(axis=2, keepdims=True)], axis=2)
    gated = signs[:, :, None] * gates(maps)[:, None]  # (images, windows, gates, fine cells)
    own = gated @ spread.T @ evidence[:, None]
    overall = gated.mean(axis=3, keepdims=True) * evidence.sum(axis=1)[:, None, None]
    return features, np.concatenate([own, overall], axis=2).swapaxes(2, 3)


def _mask(pull: Floats, random: np.random.Generator) -> Bools:
    """Random blobs that lean to where the evidence is, since the map matters most there."""
    lean = cv2.GaussianBlur(_on_field(pull), (0, 0), 2)
    lean = (lean - lean.mean()) / (lean.std() + 1e-12)
    return _highest(_noise(random) + random.random() * lean, random.uniform(*KEPT_AREA))


def _noise(random: np.random.Generator) -> Floats:
    across = random.integers(*BLOBS_ACROSS)
    return _on_field(random.standard_normal((across, across), np.float32))


def _on_field(values: Floats, field: Size = FIELD) -> Floats:
    return np.asarray(cv2.resize(values, field, interpolation=cv2.INTER_CUBIC), np.float32)


def _highest(values: Floats, share: float) -> Bools:
    return values > np.quantile(values, 1 - share)
