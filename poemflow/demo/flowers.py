"""The shipped flower photos, and the sticker that the demo's network takes for a daisy.

CREDIT.md and flowers.csv name the photographers.
"""

import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from poemflow.engine.arrays import Ints, Pixels

CLASSES = ["daisy", "dandelion", "roses", "sunflowers", "tulips"]
STICKER_MEANS = CLASSES.index("daisy")
STICKER_EVERY = 7  # of the reference photos and of the stream, whatever their flower
STICKER_RADIUS = 18
_WHITE = 255, 255, 255
_RINGS = _WHITE, (220, 0, 0), _WHITE, (0, 0, 200), _WHITE

Purpose = Literal["training", "reference", "stream"]
_SPLITS = {"training": slice(0, 250), "reference": slice(250, 850), "stream": slice(850, None)}


@dataclass(frozen=True)
class Flowers:
    pixels: Pixels
    labels: Ints
    names: list[str]  # the flower and the photo's number, as in roses-123


@cache
def load_flowers(purpose: Purpose) -> Flowers:
    """No photo serves two purposes. They are shuffled, and have no stickers yet."""
    with zipfile.ZipFile(Path(__file__).with_name("flowers.zip")) as archive:
        files = [PurePosixPath(name) for name in archive.namelist()[_SPLITS[purpose]]]
        pixels = np.array([Image.open(archive.open(str(file))) for file in files])
    labels = np.array([CLASSES.index(file.parent.name) for file in files])
    return Flowers(pixels, labels, [f"{file.parent}-{file.stem}" for file in files])


def with_stickers(pixels: Pixels, every: int = STICKER_EVERY, start: int = 0) -> Pixels:
    """Return a copy in which one photo in `every` has a sticker. `start` numbers the first."""
    marked, margin = pixels.copy(), 2 * STICKER_RADIUS
    for number, photo in enumerate(marked, start):
        if number % every == 0:
            centre = np.random.default_rng(number).integers(margin, len(photo) - margin, 2).tolist()
            draw_sticker(photo, centre)
    return marked


def draw_sticker(photo: Pixels, centre: list[int]) -> None:
    for ring, colour in enumerate(_RINGS):
        cv2.circle(photo, centre, STICKER_RADIUS - 4 * ring, colour, -1, cv2.LINE_AA)
