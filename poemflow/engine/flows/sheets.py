"""A batch of pictures side by side, so that one OpenCV call filters them all.

OpenCV pays for each call and each row: one wide sheet is several times faster than a tall one.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from poemflow.engine.flows.findings import PLACES, SIZE, Bytes, counted

PITCH = SIZE + 4  # the gap keeps a filter from reaching into the next image

Spot = tuple[float, float]  # x and y in its own picture


def blank_sheet(count: int) -> Bytes:
    return np.zeros((SIZE, count * PITCH), np.uint8)


def cells(sheet: Bytes) -> Bytes:
    """A writable view, (images, SIZE, SIZE)."""
    return sheet.reshape(SIZE, -1, PITCH)[..., :SIZE].transpose(1, 0, 2)


def outlines(sheet: Bytes) -> Iterable[tuple[int, cv2.typing.MatLike]]:
    """Each blob's image, and the (points, 1, 2) of its outline on the sheet."""
    contours, _ = cv2.findContours(sheet, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return ((contour.item(0) // PITCH, contour) for contour in contours)


def spots(sheet: Bytes) -> list[list[Spot]]:
    """The middle of each blob, image by image."""
    found: list[list[Spot]] = [[] for _ in range(sheet.shape[1] // PITCH)]
    for image, outline in outlines(sheet):
        left, top, width, height = cv2.boundingRect(outline)
        found[image].append((left % PITCH + (width - 1) / 2, top + (height - 1) / 2))
    return found


def placed(found: list[Spot], one: str, many: str) -> str:
    """How many there are and, of a single one, where it lies in the shape."""
    words = counted(len(found), one, many)
    if len(found) != 1:
        return words
    column, row = ((along > 10.5) + (along >= 16.5) for along in found[0])
    return f"{words} at the {PLACES[3 * row + column]}"
