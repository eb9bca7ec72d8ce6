"""Three properties of large photos, whose classifiers see how much of a thing there is, not where.

A photo's subject can lie anywhere and its telling detail is fine, so a picture of 28 pixels keeps
little of either. These count over the photo at up to 112 pixels.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from poemflow.engine.flows.ink import greys
from poemflow.engine.flows.mosaic import SIZE, Bytes, Findings
from poemflow.engine.flows.photos import Photos, scaled

HUE_NAMES = (
    *("red", "orange", "yellow", "yellow-green", "green", "green"),
    *("turquoise", "blue", "blue", "purple", "pink", "pink"),
)
PALETTE_BINS = len(HUE_NAMES), 4, 4  # hue, saturation and value
NOTABLE_HUE = 0.08  # of the picture
SCALES = 3
DIRECTIONS, STRENGTHS = 8, 8
SHARP = 5  # the first strength that is a clear outline: a step of 32 grey levels
SPOT_BINS, CLEAR_SPOT = 32, 24  # grey levels from the surroundings
_SPOT_REACH = np.ones((5, 5), np.uint8)


def palette(photos: Photos) -> Findings:
    """How much of the picture has each colour."""
    counts, found = [], []
    for image in photos.detailed:
        rgb = image if image.shape[2] == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
        hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)
        hsv[..., 0] = (hsv[..., 0] + 7) % 180  # so that red is one bin, and not the two ends
        shares = cv2.calcHist([hsv], [0, 1, 2], None, PALETTE_BINS, [0, 180, 0, 256, 0, 256])
        counts.append(shares.ravel() / hsv[..., 0].size)
        coloured = counts[-1].reshape(PALETTE_BINS)[:, 1:, 1:].sum(axis=(1, 2))
        hues = [HUE_NAMES[hue] for hue in np.argsort(-coloured)[:2] if coloured[hue] >= NOTABLE_HUE]
        found.append(f"a palette of {' and '.join(dict.fromkeys(hues)) or 'greys'}")
    return Findings(photos.small // 64 * np.uint8(85), found, _as_features(counts))


def outlines(photos: Photos) -> Findings:
    """How much of the picture is an edge of each direction and strength, at three scales."""
    counts, pictures, found = [], [], []
    for image in greys(photos.detailed):
        own = []
        for level in _pyramid(image):
            across, down = (cv2.Sobel(level, cv2.CV_32F, dx, 1 - dx) for dx in (1, 0))
            strength, angle = cv2.cartToPolar(across, down)
            octave = np.log2(strength / 4 + 1).clip(max=STRENGTHS - 1).astype(np.uint8)
            direction = (angle * (DIRECTIONS / np.pi) + 0.5).astype(np.uint8) % DIRECTIONS
            bins = (octave * DIRECTIONS + direction).ravel()
            own.append(np.bincount(bins, minlength=STRENGTHS * DIRECTIONS) / bins.size)
            if len(own) == 1:
                pictures.append((octave >= SHARP) * np.uint8(255))
        sharp = own[0][SHARP * DIRECTIONS :].sum()
        found.append(
            f"{'many' if sharp > 0.2 else 'some' if sharp > 0.03 else 'few'} sharp outlines"
        )
        counts.append(np.concatenate(own))
    return Findings(scaled(np.array(pictures), SIZE), found, _as_features(counts))


def spots(photos: Photos) -> Findings:
    """How much of the picture is a spot or a thin line, darker or lighter than its surroundings."""
    counts, pictures, found = [], [], []
    for image in greys(photos.detailed):
        marks = [
            cv2.morphologyEx(level, kind, _SPOT_REACH)
            for level in _pyramid(image)
            for kind in (cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT)
        ]
        depths = (
            cv2.calcHist([np.minimum(each, 127)], [0], None, [SPOT_BINS], [0, 128])
            for each in marks
        )
        counts.append(np.concatenate([each.ravel() / each.sum() for each in depths]))
        dark, light = (np.count_nonzero(each >= CLEAR_SPOT) / each.size for each in marks[:2])
        shade = "dark" if dark > 2 * light else "light" if light > 2 * dark else "dark and light"
        amount = "many" if dark + light > 0.15 else "some"
        found.append(f"{amount} small {shade} marks" if dark + light > 0.002 else "no small marks")
        pictures.append(np.maximum(*marks[:2]))
    return Findings(scaled(np.array(pictures), SIZE), found, _as_features(counts))


def _pyramid(image: Bytes) -> Iterator[Bytes]:
    for _ in range(SCALES):
        yield image
        image = np.asarray(cv2.pyrDown(image), np.uint8)


def _as_features(shares: list[np.ndarray]) -> Bytes:
    """Turn shares into bytes. The cube root lets a few pixels count, as those of a crack must."""
    return (np.cbrt(shares) * 255).astype(np.uint8)
