"""Hough transforms of a skeleton: each pixel votes for the lines and circles that pass through it.

A vote says which parts of a candidate the pixel lies on, so that scattered pixels cannot add up
to a line that is not there. The pictures are so small that all votes fit in a table. OpenCV's
own transforms are made for photos, and miss a pen stroke that wobbles by a pixel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from poemflow.engine.arrays import Bools, Floats, Ints
from poemflow.engine.flows.ink import SPAN
from poemflow.engine.flows.mosaic import SIZE, Bytes, Spot

PIXEL_REACH = 0.72  # along a stroke: half the diagonal, so that touching pixels leave no gap

LINE_PARTS = 16
LINE_LENGTH = 12  # half of the shape's longer side
ANGLES = 20
LINE_WOBBLE = 0.9  # pixels to either side
MOST_BOW = 0.42  # pixels from a piece's middle to its chord; a stretch of a ring has more
SAME_LINE_ANGLE = math.radians(30)
SAME_LINE_DISTANCE = 3.5

CIRCLE_PARTS = 32  # with fewer, a square's corners could slip between them
SAME_CIRCLE_DISTANCE = 3
AROUND = 2 * SIZE - 1  # a square of this side around any pixel holds the whole picture

_ROWS, _COLUMNS = np.indices((SIZE, SIZE)).reshape(2, -1)
_IN_AROUND = (_ROWS + SIZE - 1) * AROUND + _COLUMNS + SIZE - 1
_Y, _X = np.array([_ROWS, _COLUMNS], np.float32)[..., None] - (SIZE - 1) / 2


@dataclass(frozen=True)
class LineTemplates:
    votes: NDArray[np.uint16]  # (pixels, lines): a bit for each part
    nearby: NDArray[np.int16]  # (lines, some): the pixels that count for each line
    bows: NDArray[np.int8]  # for each of those: summed over a stroke, its bow in hundredths
    is_on: Bools  # for each of those
    shapes: list[list[float]]  # x and y from the middle, and the angle


@dataclass(frozen=True)
class CircleTemplates:
    votes: NDArray[np.uint32]  # (AROUND² pixels, circles)
    shapes: list[list[float]]  # x and y from the middle, and the radius


def _grid(*axes: ArrayLike) -> Floats:
    return np.stack(np.meshgrid(*axes), dtype=np.float32).reshape(len(axes), -1)


def _parts(position: Floats, reach: Floats | float) -> Ints:
    """The bits of the parts whose middles are within reach. Both are in parts, from the start."""
    first = np.ceil(position - reach - 0.5).clip(min=0).astype(np.int64)
    last = np.floor(position + reach - 0.5).clip(min=-1).astype(np.int64)
    return (1 << (last + 1)) - (1 << first)


@cache
def _lines() -> LineTemplates:
    angles = np.arange(ANGLES) * np.pi / ANGLES
    angle, offset, slide = _grid(angles, np.arange(-21, 22) * 0.75, np.arange(-9, 10, 3))
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = slide * cos - offset * sin, slide * sin + offset * cos
    extent = np.maximum(abs(x) + abs(cos) * LINE_LENGTH / 2, abs(y) + abs(sin) * LINE_LENGTH / 2)
    x, y, angle, cos, sin = np.array([x, y, angle, cos, sin])[:, extent <= SPAN / 2]
    across = (_Y - y) * cos - (_X - x) * sin
    along = ((_X - x) * cos + (_Y - y) * sin) / (LINE_LENGTH / 2)  # -1 to 1
    votes, bows = np.zeros(along.shape, np.uint16), np.zeros(along.shape, np.int8)
    on = (abs(across) <= LINE_WOBBLE) & (abs(along) <= 1.2)
    votes[on] = _parts((along[on] + 1) / 2 * LINE_PARTS, PIXEL_REACH * LINE_PARTS / LINE_LENGTH)
    # The least-squares weight of along² in across, for evenly spaced pixels.
    near = (abs(across) <= 2 * LINE_WOBBLE) & (abs(along) <= 1)
    weight = 45 / 4 / (LINE_LENGTH * np.maximum(abs(cos), abs(sin)))
    bows[near] = (100 * (across * weight)[near] * (along[near] ** 2 - 1 / 3)).clip(-127, 127)
    counts = (near | on).T
    nearby = np.argsort(~counts, axis=1, kind="stable")[:, : counts.sum(axis=1).max()]
    own = nearby, np.arange(len(nearby))[:, None]
    shapes = np.column_stack([x, y, angle]).tolist()
    return LineTemplates(votes, nearby.astype(np.int16), bows[own], votes[own] > 0, shapes)


@cache
def _circles() -> CircleTemplates:
    nudges = np.linspace(-1.2, 1.2, 5)
    x, y, radius = _grid(nudges, nudges, np.geomspace(3, 11.5, 11))
    down, across = np.indices((AROUND, AROUND), np.float32).reshape(2, -1, 1) - (SIZE - 1)
    distance = np.sqrt((across - x) ** 2 + (down - y) ** 2)
    pixel, ring = np.nonzero(abs(distance - radius) <= 0.6 + 0.08 * radius)
    turn = np.arctan2(down[pixel, 0] - y[ring], across[pixel, 0] - x[ring]) / (2 * np.pi)
    reach = PIXEL_REACH * CIRCLE_PARTS / (2 * np.pi * distance[pixel, ring])
    laps = _parts((turn + 1) * CIRCLE_PARTS, reach)  # a lap on, so that no bit falls below zero
    votes = np.zeros(distance.shape, np.uint32)
    votes[pixel, ring] = laps | laps >> CIRCLE_PARTS
    return CircleTemplates(votes, np.column_stack([x, y, radius]).tolist())


def find_lines(skeletons: Sequence[Ints]) -> tuple[Bytes, list[list[float]]]:
    """Return pictures of the skeletons' straight stretches, and their lines' degrees from level."""
    lines, count = _lines(), len(skeletons)
    parts = np.empty((count, len(lines.shapes)), np.uint16)
    is_inked = np.zeros((count, SIZE * SIZE), bool)
    for pixels, own, picture in zip(skeletons, parts, is_inked, strict=True):
        np.bitwise_or.reduce(lines.votes.take(pixels, axis=0), axis=0, out=own)
        picture[pixels] = True
    images, drawn = np.divmod(np.flatnonzero(parts == 2**LINE_PARTS - 1), len(lines.shapes))
    places = images[:, None] * SIZE**2 + lines.nearby[drawn]
    inked = is_inked.take(places)
    is_straight = abs((lines.bows[drawn] * inked).sum(axis=1)) <= 100 * MOST_BOW
    pictures = np.zeros((count, SIZE, SIZE), np.uint8)
    pictures.put(places[inked & lines.is_on[drawn] & is_straight[:, None]], 255)
    pieces: list[list[list[float]]] = [[] for _ in skeletons]
    for image, line in zip(images[is_straight].tolist(), drawn[is_straight].tolist(), strict=True):
        pieces[image].append(lines.shapes[line])
    return pictures, list(map(_angles, pieces))


def _angles(pieces: list[list[float]]) -> list[float]:
    angles = []
    while pieces:
        # A long line is many pieces at one angle, and a few at the angles beside it.
        ways = [angle for _, _, angle in pieces]
        x, y, angle = pieces[ways.index(max(set(ways), key=ways.count))]
        cos, sin = math.cos(angle), math.sin(angle)
        pieces = [
            piece
            for piece in pieces
            if SAME_LINE_ANGLE < abs(piece[2] - angle) < math.pi - SAME_LINE_ANGLE
            or abs((piece[1] - y) * cos - (piece[0] - x) * sin) > SAME_LINE_DISTANCE
        ]
        angles.append(90 - abs(90 - math.degrees(angle)))
    return angles


def find_circles(pixels: Ints, loops: list[Spot], picture: Bytes) -> list[Spot]:
    """Draw the circles that the skeleton follows all the way round. Return their centres.

    A circle encloses a region, so it is sought only around the middles of `loops`.
    """
    circles, rings, centres = _circles(), [], []
    for loop in loops:
        left, top = map(int, loop)
        seen_from_loop = _IN_AROUND[pixels] - (top * AROUND + left)
        parts = np.bitwise_or.reduce(circles.votes.take(seen_from_loop, axis=0), axis=0)
        for index in (parts == 2**CIRCLE_PARTS - 1).nonzero()[0].tolist():
            x, y, radius = circles.shapes[index]
            rings.append((left + x, top + y, radius))
    while rings:
        x, y, radius = rings[len(rings) // 2]
        rings = [ring for ring in rings if math.dist(ring, (x, y, radius)) > SAME_CIRCLE_DISTANCE]
        centres.append((x, y))
        cv2.ellipse(picture, ((x, y), (2 * radius, 2 * radius), 0), 255)
    return centres
