"""From an image of any size and polarity to its ink, centred in a small square."""

import math

import cv2
import numpy as np

from poemflow.engine.arrays import Pixels
from poemflow.engine.flows.mosaic import SIZE, Bytes, blank_mosaic, cells

SPAN = SIZE - 4  # of the shape's longer side
FAINTEST_INK = 24  # grey levels between ink and paper; less is a blank page with noise
INK_FROM = 0.42  # of the way from paper to ink: below a half, so that thin diagonals stay joined
PLAIN_BORDER = 0.9
OTHER_INKS = 0.01  # of the colours' variance along the way from paper to ink

_BESIDE = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.uint8)


def greys(pixels: Pixels) -> Bytes:
    """(images, height, width)."""
    count, height, width, channels = pixels.shape
    if channels == 1:
        return pixels[..., 0]
    grey = cv2.cvtColor(pixels.reshape(count, height * width, 3), cv2.COLOR_RGB2GRAY)
    return np.asarray(grey, np.uint8).reshape(count, height, width)


def border(images: np.ndarray) -> np.ndarray:
    """(images, pixels, ...): the outermost rows and columns."""
    return np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], axis=1)


def ink_mosaic(pixels: Pixels) -> Bytes:
    """Ink is 255 and paper 0. Each shape is cut out and scaled to SPAN, keeping its proportions."""
    mosaic = blank_mosaic(len(pixels))
    for cell, grey in zip(cells(mosaic), _light_on_dark(greys(pixels)), strict=True):
        paper, ink, _, _ = cv2.minMaxLoc(grey)
        if ink - paper >= FAINTEST_INK:
            shape = _cut_out(grey, paper + INK_FROM * (ink - paper))
            height, width = shape.shape
            top, left = (SIZE - height) // 2, (SIZE - width) // 2
            cell[top : top + height, left : left + width] = shape
    is_pinhole = cv2.erode(mosaic, _BESIDE, borderValue=0)  # too small to be seen as a loop
    return mosaic | np.asarray(is_pinhole, np.uint8)


def are_drawings(pixels: Pixels) -> bool:
    """Whether the images are in one ink, on paper that is their lightest or their darkest tone.

    Products that are photographed on white have the paper, but many colours.
    """
    flat = _light_on_dark(greys(pixels)).reshape(len(pixels), -1)
    paper, usual, ink = np.percentile(flat, [0, 50, 100], axis=1)
    colours = pixels[:, ::4, ::4].reshape(-1, pixels.shape[3])
    spreads = np.linalg.eigvalsh(np.atleast_2d(np.cov(colours.T)))
    is_one_ink = spreads[:-1].sum() <= OTHER_INKS * spreads[-1]
    return bool(is_one_ink and np.mean(usual - paper <= 0.15 * (ink - paper)) > 0.75)


def _light_on_dark(grey: Bytes) -> Bytes:
    """Paper is the tone of a plain border or, where ink runs along the border, the commoner one."""
    flat = grey.reshape(len(grey), -1)
    middle = ((flat.min(axis=1).astype(np.uint16) + flat.max(axis=1)) // 2).astype(np.uint8)
    light_border = border(grey) > middle[:, None]
    rim = light_border.sum(axis=1) / light_border.shape[1]
    is_light = rim > 0.5
    for row in (abs(rim - 0.5) < PLAIN_BORDER - 0.5).nonzero()[0]:
        is_light[row] = 2 * np.count_nonzero(flat[row] > middle[row]) > flat.shape[1]
    return grey ^ (is_light * np.uint8(255))[:, None, None]


def _cut_out(grey: Bytes, level: float) -> cv2.typing.MatLike:
    _, ink = cv2.threshold(grey, level, 255, cv2.THRESH_BINARY)
    left, top, width, height = cv2.boundingRect(ink)
    box = np.s_[top : top + height, left : left + width]
    shrink = max(width, height) / SPAN
    size = max(1, round(width / shrink)), max(1, round(height / shrink))
    if shrink <= 1:
        return cv2.threshold(cv2.resize(grey[box], size), level, 255, cv2.THRESH_BINARY)[1]
    # A hairline would fade away in shrinking, so it is first made a new pixel wide.
    edges, _ = cv2.findContours(ink[box], cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    pen_width = 2 * cv2.countNonZero(ink) / max(1, sum(cv2.arcLength(edge, True) for edge in edges))
    missing = max(0, math.ceil(shrink - pen_width))
    shape = cv2.dilate(ink[box], np.ones((missing + 1, missing + 1), np.uint8))
    shape = cv2.resize(shape, size, interpolation=cv2.INTER_AREA)
    return cv2.threshold(shape, 255 * INK_FROM, 255, cv2.THRESH_BINARY)[1]
