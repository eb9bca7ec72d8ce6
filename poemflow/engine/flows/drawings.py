"""A batch of images seen as pen drawings. What several properties need is worked out once."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from poemflow.engine.arrays import Bools, Ints, Pixels
from poemflow.engine.flows.hough import find_circles
from poemflow.engine.flows.ink import ink_mosaic
from poemflow.engine.flows.mosaic import PITCH, SIZE, Bytes, Contour, Spot, cells, contours, middles
from poemflow.engine.flows.skeleton import skeletonise

FEWEST_POINTS = 10  # a smaller loop has no shape to speak of


@dataclass(frozen=True)
class Marks:
    pictures: Bytes  # (images, SIZE, SIZE)
    centres: list[list[Spot]]


@dataclass(frozen=True)
class Drawings:
    """`ink` and `skeleton` are mosaics of 0 and 255."""

    ink: Bytes

    @classmethod
    def of(cls, pixels: Pixels) -> Drawings:
        return cls(ink_mosaic(pixels))

    def __len__(self) -> int:
        return self.ink.shape[1] // PITCH

    @cached_property
    def blank(self) -> Bools:
        return np.array([not edges for edges in self.edges])

    @cached_property
    def edges(self) -> list[list[Contour]]:
        """For each image, the ink's outer and inner edges."""
        return contours(self.ink, cv2.RETR_LIST)

    @cached_property
    def loops(self) -> list[list[Contour]]:
        """The inner edges, one around each enclosed region. Outer ones run the other way round."""
        return [
            [edge for edge in edges if cv2.contourArea(edge, oriented=True) > 0]
            for edges in self.edges
        ]

    @cached_property
    def loop_middles(self) -> list[list[Spot]]:
        return middles(self.loops)

    @cached_property
    def skeleton(self) -> Bytes:
        return skeletonise(self.ink)

    @cached_property
    def skeleton_pixels(self) -> list[Ints]:
        """For each image, indices into its flattened picture."""
        flat = cells(self.skeleton).reshape(len(self), -1) > 0
        return [picture.nonzero()[0] for picture in flat]

    @cached_property
    def circles(self) -> Marks:
        pictures = np.zeros((len(self), SIZE, SIZE), np.uint8)
        centres = map(find_circles, self.skeleton_pixels, self.loop_middles, pictures, strict=True)
        return Marks(pictures, list(centres))

    @cached_property
    def ovals(self) -> Marks:
        pictures = np.zeros((len(self), SIZE, SIZE), np.uint8)
        return Marks(pictures, list(map(find_ovals, self.loops, pictures, strict=True)))


def find_ovals(loops: list[Contour], picture: Bytes) -> list[Spot]:
    """Draw the ellipses that the loops follow. Return their centres."""
    centres = []
    for loop in loops:
        if len(loop) < FEWEST_POINTS:
            continue
        points = loop[:, 0] % PITCH
        (x, y), (width, height), degrees = cv2.fitEllipseDirect(points)
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        radii = [
            math.hypot(
                ((px - x) * cos + (py - y) * sin) / width,
                ((py - y) * cos - (px - x) * sin) / height,
            )
            for px, py in points.tolist()
        ]
        size = math.sqrt(width * height)
        # Coarse pixels explain 1.4 of the spread in radius. A square's is a fifth of its size.
        if (max(radii) - min(radii)) * size <= 1.4 + 0.08 * size:
            centres.append((x, y))
            cv2.ellipse(picture, (centres[-1], (width, height), degrees), 255)
    return centres
