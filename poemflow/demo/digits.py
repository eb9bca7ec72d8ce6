"""The shipped slice of MNIST (LeCun, Cortes and Burges)."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from poemflow.engine.arrays import Ints, Pixels

UNSEEN = 2500


@dataclass(frozen=True)
class Digits:
    pixels: Pixels
    labels: Ints


@cache
def load_digits() -> tuple[Digits, Digits]:
    """Those to train and fit on, and those to stream. Both are shuffled."""
    with np.load(Path(__file__).with_name("digits.npz")) as stored:
        pixels, labels = stored["images"][..., None], stored["labels"].astype(np.int64)
    return Digits(pixels[UNSEEN:], labels[UNSEEN:]), Digits(pixels[:UNSEEN], labels[:UNSEEN])
