"""A convolutional map network, for photos of which the model has time to score many.

A photo's subject can lie anywhere, which a perceptron learns poorly from one label's scores. This
network learns what each cell adds to every class, which is far more to learn from in each call.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poemflow.engine.arrays import Bools, Floats, Ints, Pixels, centred
from poemflow.engine.classifier import Classifier
from poemflow.engine.features.evidence import log_scores
from poemflow.engine.masking import masked_answers
from poemflow.training.autoencoder.networks import Shape, convolution, halved, ink, to_planes

MOST_AXES = 32
WIDTH = 32
SOFTNESS = 0.3  # on the logits: in a part of the picture, more rivals matter than in the whole


@dataclass(frozen=True)
class LogitAxes:
    """The main axes of the model's logits, so that many classes cost no more than a few."""

    axes: Floats  # (classes, axes)
    blank: Floats  # (classes,) the logits of an image that is all fill
    classifier: Classifier
    fill: Pixels

    @classmethod
    def of(cls, classifier: Classifier, scores: Floats, image: Pixels, fill: Pixels) -> Self:
        """`scores` are those of reference images, and `image` has their shape."""
        logits = _logits(scores)
        _, axes = np.linalg.eigh(logits.T @ logits)
        blank = _logits(classifier.scores(np.full_like(image, fill)[None]))[0]
        return cls(axes[:, 1:][:, -MOST_AXES:].copy(), np.nan_to_num(blank), classifier, fill)

    def ask(self, pixels: Pixels, labels: Ints, masks: Bools) -> Floats:
        """Return (images, pairs, axes): the logits with a mask's cells, less those without."""
        contrasts = [
            np.subtract(*np.unstack(_logits(scores), axis=2)) @ self.axes
            for _, scores in masked_answers(self.classifier, pixels, masks, self.fill)
        ]
        return np.nan_to_num(np.concatenate(contrasts))


def _logits(scores: Floats) -> Floats:
    return centred(log_scores(scores.clip(min=0)))


class PhotoMapNetwork(nn.Module):
    """Pixels and a label to a map at half the size: each cell's share of the label's log-odds."""

    def __init__(self, shape: Shape, logits: LogitAxes) -> None:
        super().__init__()
        self.grid, coarse, count = halved(shape, 1), halved(shape, 2), logits.axes.shape[1]
        self.fill = nn.Buffer(to_planes(torch.tensor(logits.fill)[None, None, None]))
        self.axes, self.blank = (nn.Buffer(torch.tensor(x)) for x in (logits.axes, logits.blank))
        self.early = convolution(shape[2], WIDTH, side=5)
        self.late = nn.Sequential(convolution(WIDTH, WIDTH), convolution(WIDTH, WIDTH, stride=1))
        self.detail = nn.Conv2d(WIDTH, count, 1)
        self.anywhere = nn.Conv2d(WIDTH, count, 3, padding=1)
        self.by_place = nn.Parameter(torch.empty(math.prod(coarse), WIDTH, count))
        for start in (*self.detail.parameters(), *self.anywhere.parameters(), self.by_place):
            nn.init.zeros_(start)
        # Enlarging by a matrix product trains several times faster than by interpolation.
        each = torch.eye(math.prod(coarse)).unflatten(1, (1, *coarse))
        spread = functional.interpolate(each, self.grid, mode="bilinear")
        self.spread = nn.Buffer(spread.flatten(1).T.contiguous())
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor, labels: Tensor) -> Tensor:
        cells = self._evidence(pixels)
        logits = cells.sum(dim=1) @ self.axes.T + self.blank
        is_own = labels[:, None] == torch.arange(len(self.axes))
        rivals = (SOFTNESS * logits).masked_fill(is_own, -math.inf).softmax(dim=1)
        weights = (is_own.float() - rivals) @ self.axes
        return (cells @ weights[..., None]).reshape(-1, *self.grid)

    def loss(self, pixels: Tensor, labels: Tensor, signs: Tensor, contrasts: Tensor) -> Tensor:
        return functional.mse_loss((signs @ self._evidence(pixels)).float(), contrasts)

    def _evidence(self, pixels: Tensor) -> Tensor:
        """Return (images, cells, axes)."""
        planes = to_planes(pixels) - self.fill
        early = self.early(planes)
        late = self.late(early)
        placed = (_by_cell(late).transpose(0, 1) @ self.by_place).transpose(0, 1)
        coarse = self.spread @ (_by_cell(self.anywhere(late)) + placed)
        cells = coarse + _by_cell(self.detail(early))
        return cells * _by_cell(ink(planes).sqrt() * (30 / math.prod(self.grid)))


def _by_cell(planes: Tensor) -> Tensor:
    return planes.permute(0, 2, 3, 1).flatten(1, 2)
