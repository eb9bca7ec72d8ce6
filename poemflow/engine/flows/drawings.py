"""A batch of images seen as pen drawings. What several properties need is worked out once."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from poemflow.engine.arrays import Bools, Ints, Pixels
from poemflow.engine.flows.findings import SIZE, Bytes
from poemflow.engine.flows.hough import find_circles
from poemflow.engine.flows.ink import ink_sheet
from poemflow.engine.flows.sheets import PITCH, Spot, cells, outlines
from poemflow.engine.flows.skeleton import grown, skeletonise

SMALLEST_OVAL = 20  # square pixels; a smaller loop has no shape to speak of
OVAL_MISFIT = 0.04  # the share by which a loop's area may differ from its fitted ellipse's


@dataclass(frozen=True)
class Marks:
    pictures: Bytes  # (images, SIZE, SIZE)
    centres: list[list[Spot]]


@dataclass(frozen=True)
class Drawings:
    """`ink`, `skeleton` and `holes` are sheets of 0 and 255."""

    ink: Bytes

    @classmethod
    def of(cls, pixels: Pixels) -> "Drawings":
        return cls(ink_sheet(pixels))

    def __len__(self) -> int:
        return self.ink.shape[1] // PITCH

    @cached_property
    def blank(self) -> Bools:
        return ~self.ink.any(axis=0).reshape(-1, PITCH).any(axis=1)

    @cached_property
    def holes(self) -> Bytes:
        """Paper that the ink cuts off from the border."""
        paper = ~self.ink
        cv2.floodFill(paper, None, (0, 0), 0)
        return paper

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
        return Marks(pictures, list(map(find_circles, self.skeleton_pixels, pictures)))

    @cached_property
    def ovals(self) -> Marks:
        """The ellipses that closely fit the rim of an enclosed region."""
        pictures = np.zeros((len(self), SIZE, SIZE), np.uint8)
        centres: list[list[Spot]] = [[] for _ in range(len(self))]
        for image, rim in outlines(grown(self.holes)):
            area = cv2.contourArea(rim)
            if area < SMALLEST_OVAL:
                continue
            (x, y), (short, long), angle = cv2.fitEllipse(rim - (image * PITCH, 0))
            if abs(np.pi / 4 * short * long / area - 1) <= OVAL_MISFIT:
                cv2.ellipse(pictures[image], ((x, y), (short, long), angle), 255)
                centres[image].append((x, y))
        return Marks(pictures, centres)
