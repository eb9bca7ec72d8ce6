"""Draws a signed map over its image.

The result is one flat picture, stripes included, since PDF renderers drop a stylesheet's masks.
"""

import cv2
import numpy as np

from poemflow.engine.arrays import Floats, Pixels
from poemflow.images.png import decode_png
from poemflow.schemas.explanation import PixelMap

# An orange red and a pale bluish green stay apart for every kind of colour blindness. The green
# is striped too, so that no meaning rests on colour alone.
RED = (255, 72, 40)
GREEN = (110, 245, 200)
STRIPE, STRIPE_PERIOD = 4, 7  # pixels along a row
BETWEEN_STRIPES = 0.2  # of the green's strength


def map_values(published: PixelMap) -> Floats:
    """Return (height, width)."""
    return (decode_png(published.image)[..., 0] - np.float32(128)) * (published.scale / 127)


def change_between(before: Pixels, after: Pixels) -> Floats:
    """Return (height, width) in -1 to 1: how much brighter each pixel became.

    The channel that moved most speaks for a pixel, so that a change of hue shows too.
    """
    gain = (after.astype(np.float32) - before) / 255
    return np.take_along_axis(gain, np.abs(gain).argmax(axis=-1)[..., None], axis=-1)[..., 0]


def overlay(values: Floats, image: Pixels | None, side: int) -> Pixels:
    """Return the image in dim grey, with positive values in red and negative ones in green.

    Both share one scale. The picture's longer side is about `side`, the size at which it is shown.
    """
    longest = max(values.shape)
    scale = side / longest if side < 2 * longest else round(side / longest)
    height, width = (max(1, round(length * scale)) for length in values.shape)

    def sized(plane: np.ndarray) -> Floats:
        method = cv2.INTER_NEAREST if scale >= 2 else cv2.INTER_AREA
        return np.asarray(cv2.resize(plane, (width, height), interpolation=method), np.float32)

    strength = sized(values / (np.abs(values).max() or 1))
    brightness = 0 if image is None else sized(image).reshape(height, width, -1).mean(axis=2)
    on_stripe = np.add.outer(np.arange(height), np.arange(width)) % STRIPE_PERIOD < STRIPE
    red = strength.clip(min=0)
    green = np.where(on_stripe, -1, -BETWEEN_STRIPES) * strength.clip(max=0)
    plain = (16 + 0.4 * brightness) * (1 - red - green)
    planes = [plain + red * r + green * g for r, g in zip(RED, GREEN, strict=True)]
    return np.rint(np.stack(planes, axis=-1)).astype(np.uint8)
