"""Hough transforms of a skeleton: each pixel votes for the lines and circles that pass through it.

The pictures are so small that all those votes fit in a table. OpenCV's own transforms are made
for photos: they cost more, and miss a pen stroke that wobbles by a pixel.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from poemflow.engine.arrays import Floats, Ints
from poemflow.engine.flows.findings import SIZE, Bytes
from poemflow.engine.flows.sheets import Spot

LINE_LENGTH = 12  # half of the shape's longer side
ANGLES = 20
RADII = (3, 3.7, 4.4, 5.1, 5.8, 6.5, 7.2, 7.9, 8.6, 9.3, 10, 10.7, 11.4)
WOBBLE = 0.8  # pixels to either side

_Y, _X = np.indices((SIZE, SIZE), np.float32).reshape(2, -1, 1) - (SIZE - 1) / 2


@dataclass(frozen=True)
class Candidates:
    passes: Bytes  # (pixels, candidates): 1 where a pixel votes for a candidate
    needed: Floats  # (candidates,) the votes of one that is drawn in full, less a small allowance
    shapes: Floats  # (candidates, parameters)

    def best(self, pixels: Ints) -> int | None:
        votes = np.add.reduce(self.passes.take(pixels, axis=0), axis=0, dtype=np.uint8)
        surplus = votes - self.needed
        winner = int(surplus.argmax())
        return winner if surplus[winner] >= 0 else None


def _grid(*axes: np.ndarray | tuple[float, ...]) -> Floats:
    return np.stack(np.meshgrid(*axes), dtype=np.float32).reshape(len(axes), -1)


@cache
def _segments() -> Candidates:
    """Parameters: the angle, the offset from the middle, and the position along the line."""
    shapes = _grid(np.arange(ANGLES) * np.pi / ANGLES, np.arange(-15.5, 16), np.arange(-9, 10, 3))
    angle, offset, position = shapes
    cos, sin = np.cos(angle), np.sin(angle)
    reach = np.maximum(
        np.abs(position * cos - offset * sin) + np.abs(cos) * (LINE_LENGTH - 1) / 2,
        np.abs(position * sin + offset * cos) + np.abs(sin) * (LINE_LENGTH - 1) / 2,
    )
    fits = reach <= SIZE / 2 - 2
    offset, position, cos, sin = offset[fits], position[fits], cos[fits], sin[fits]
    passes = (np.abs(_Y * cos - _X * sin - offset) <= WOBBLE) & (
        np.abs(_X * cos + _Y * sin - position) <= LINE_LENGTH / 2
    )
    needed = LINE_LENGTH * np.maximum(np.abs(cos), np.abs(sin)) - 0.6
    return Candidates(passes.view(np.uint8), needed, shapes[:, fits].T)


@cache
def _rings() -> Candidates:
    """Parameters: x and y from the middle, and the radius."""
    shapes = _grid(np.arange(-9, 10), np.arange(-9, 10), RADII)
    shapes = shapes[:, np.abs(shapes[:2]).max(axis=0) + shapes[2] <= SIZE / 2 - 2]
    x, y, radius = shapes
    passes = np.abs(np.sqrt((_X - x) ** 2 + (_Y - y) ** 2) - radius) <= WOBBLE
    # A ring of pixels that touch at their corners has 4√2 of them for each pixel of radius.
    return Candidates(passes.view(np.uint8), 0.92 * 4 * 2**0.5 * radius, shapes.T)


def find_lines(pixels: Ints, picture: Bytes) -> list[float]:
    """Mark the skeleton's straight stretches. Return their angles, in degrees from level."""
    segments, angles = _segments(), []
    while len(pixels) >= 8 and (best := segments.best(pixels)) is not None:
        angle, offset, _ = segments.shapes[best].tolist()
        across = _Y[pixels, 0] * np.cos(angle) - _X[pixels, 0] * np.sin(angle)
        on_line = np.abs(across - offset) <= 2 * WOBBLE
        picture.flat[pixels[on_line]] = 255
        pixels = pixels[~on_line]
        angles.append(90 - abs(90 - angle * 180 / np.pi))
    return angles


def find_circles(pixels: Ints, picture: Bytes) -> list[Spot]:
    """Draw the circles that the skeleton follows nearly all the way round. Return their centres."""
    rings, centres = _rings(), []
    while (best := rings.best(pixels)) is not None:
        x, y, radius = rings.shapes[best].tolist()
        centres.append((x + (SIZE - 1) / 2, y + (SIZE - 1) / 2))
        cv2.ellipse(picture, (centres[-1], (2 * radius, 2 * radius), 0), 255)
        pixels = pixels[rings.passes[pixels, best] == 0]
    return centres
