"""Hough transforms of a skeleton: each pixel votes for the lines and circles that pass through it.

A vote says which parts of a candidate the pixel lies on, so that scattered pixels cannot add
up to a line that is not there. The pictures are so small that all votes fit in a table. OpenCV's
own transforms are made for photos, and miss a pen stroke that wobbles by a pixel.
"""

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from poemflow.engine.arrays import Floats, Ints
from poemflow.engine.flows.findings import SIZE, Bytes
from poemflow.engine.flows.ink import SPAN
from poemflow.engine.flows.sheets import Spot

PARTS = 16
WHOLE = 2**PARTS - 1
PIXEL_REACH = 0.72  # along a stroke: half the diagonal, so that touching pixels leave no gap

LINE_LENGTH = 12
ANGLES = 20
LINE_WOBBLE = 0.7  # pixels to either side
SAME_LINE_ANGLE = math.radians(30)
SAME_LINE_DISTANCE = 3.5

MIDDLE = (SIZE - 1) / 2
_Y, _X = np.indices((SIZE, SIZE), np.float32).reshape(2, -1, 1) - MIDDLE


@dataclass(frozen=True)
class Candidates:
    votes: NDArray[np.uint16]  # (pixels, candidates): a bit for each part
    shapes: list[list[float]]  # x and y from the middle, then a line's angle or a circle's radius


def _grid(*axes: ArrayLike) -> Floats:
    return np.stack(np.meshgrid(*axes), dtype=np.float32).reshape(len(axes), -1)


def _parts(position: Floats, reach: Floats | float) -> Ints:
    """The bits of the parts whose middles are within reach. Both are in parts, from the start."""
    first = np.ceil(position - reach - 0.5).clip(min=0).astype(np.int64)
    last = np.floor(position + reach - 0.5).clip(min=-1).astype(np.int64)
    return (1 << (last + 1)) - (1 << first)


@cache
def _lines() -> Candidates:
    angles = np.arange(ANGLES) * np.pi / ANGLES
    angle, offset, slide = _grid(angles, np.arange(-15.5, 16, 2 / 3), np.arange(-9, 10, 3))
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = slide * cos - offset * sin, slide * sin + offset * cos
    extent = np.maximum(abs(x) + abs(cos) * LINE_LENGTH / 2, abs(y) + abs(sin) * LINE_LENGTH / 2)
    fits = extent <= SPAN / 2
    x, y, angle, cos, sin, offset, slide = np.array([x, y, angle, cos, sin, offset, slide])[:, fits]
    pixel, line = np.nonzero(abs(_Y * cos - _X * sin - offset) <= LINE_WOBBLE)
    along = _X[pixel, 0] * cos[line] + _Y[pixel, 0] * sin[line] - slide[line] + LINE_LENGTH / 2
    per_pixel = PARTS / LINE_LENGTH
    votes = np.zeros((SIZE**2, len(x)), np.uint16)
    votes[pixel, line] = _parts(along * per_pixel, PIXEL_REACH * per_pixel) & WHOLE
    return Candidates(votes, np.column_stack([x, y, angle]).tolist())


@cache
def _circles() -> Candidates:
    shapes = _grid(np.arange(-9, 10), np.arange(-9, 10), np.geomspace(3, 11.5, 11))
    x, y, radius = shapes[:, abs(shapes[:2]).max(axis=0) + shapes[2] <= SPAN / 2]
    distance = np.sqrt((_X - x) ** 2 + (_Y - y) ** 2)
    pixel, ring = np.nonzero(abs(distance - radius) <= 0.6 + 0.06 * radius)
    turn = np.arctan2(_Y[pixel, 0] - y[ring], _X[pixel, 0] - x[ring]) / (2 * np.pi)
    reach = PIXEL_REACH * PARTS / (2 * np.pi * distance[pixel, ring])
    laps = _parts((turn + 1) * PARTS, reach)  # a lap on, so that no bit falls below zero
    votes = np.zeros((SIZE**2, len(x)), np.uint16)
    votes[pixel, ring] = (laps | laps >> PARTS) & WHOLE
    return Candidates(votes, np.column_stack([x, y, radius]).tolist())


def _drawn(candidates: Candidates, pixels: Ints) -> tuple[list[list[float]], Ints]:
    """The candidates that the pixels cover from end to end, and the pixels that do so."""
    votes = candidates.votes.take(pixels, axis=0)
    drawn = (np.bitwise_or.reduce(votes, axis=0) == WHOLE).nonzero()[0]
    if not len(drawn):
        return [], drawn
    shapes = [candidates.shapes[index] for index in drawn.tolist()]
    return shapes, pixels[np.logical_or.reduce(votes.take(drawn, axis=1), axis=1)]


def find_lines(pixels: Ints, picture: Bytes) -> list[float]:
    """Mark the skeleton's straight stretches. Return each line's angle, in degrees from level."""
    pieces, straight = _drawn(_lines(), pixels)
    picture.put(straight, 255)
    angles = []
    while pieces:
        # A long line is many pieces at one angle, and a few at the angles beside it.
        votes = [angle for _, _, angle in pieces]
        x, y, angle = pieces[votes.index(max(set(votes), key=votes.count))]
        cos, sin = math.cos(angle), math.sin(angle)
        pieces = [
            piece
            for piece in pieces
            if SAME_LINE_ANGLE < abs(piece[2] - angle) < math.pi - SAME_LINE_ANGLE
            or abs((piece[1] - y) * cos - (piece[0] - x) * sin) > SAME_LINE_DISTANCE
        ]
        angles.append(90 - abs(90 - math.degrees(angle)))
    return angles


def find_circles(pixels: Ints, picture: Bytes) -> list[Spot]:
    """Draw the circles that the skeleton follows all the way round. Return their centres."""
    rings, _ = _drawn(_circles(), pixels)
    centres = []
    while rings:
        x, y, radius = rings[len(rings) // 2]
        rings = [ring for ring in rings if math.dist(ring, (x, y, radius)) > 3]
        centres.append((x + MIDDLE, y + MIDDLE))
        cv2.ellipse(picture, (centres[-1], (2 * radius, 2 * radius), 0), 255)
    return centres
