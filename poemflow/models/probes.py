"""A few images with the model's answers at `fit`, to notice when it is another model."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from poemflow.engine.arrays import Floats, Pixels
from poemflow.engine.sampling import classes_in_turn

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
