"""Signed maps laid over an image, as small layers that the browser stacks."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from poemflow.engine.arrays import Floats, Pixels
from poemflow.images.png import decode_png, encode_png
from poemflow.schemas.explanation import PixelMap

# An orange red and a pale bluish green stay apart for every kind of colour blindness. The
# stylesheet stripes the green layer too, so that no meaning rests on colour alone.
RED = (255, 72, 40)
GREEN = (110, 245, 200)
OPACITIES = 32
LONGEST_SIDE = 200  # a layer is never drawn larger


@dataclass(frozen=True)
class Overlay:
    """Base64 PNG layers."""

    red: str
    green: str
    peak: float  # the size of the value that is drawn in full colour


def backdrop_of(pixels: Pixels) -> str:
    """The image in dim grey, on which both colours stand out."""
    grey = _shrunk(Image.fromarray((pixels.mean(axis=-1) * 0.4 + 16).astype(np.uint8)))
    return encode_png(np.asarray(grey)[..., None])


def map_values(published: PixelMap) -> Floats:
    """Return (height, width)."""
    return (decode_png(published.image)[..., 0] - np.float32(128)) * (published.scale / 127)


def change_between(before: Pixels, after: Pixels) -> Floats:
    """Return (height, width) in -1 to 1: how much brighter each pixel became.

    The channel that moved most speaks for a pixel, so that a change of hue shows too.
    """
    gain = (after.astype(np.float32) - before) / 255
    return np.take_along_axis(gain, np.abs(gain).argmax(axis=-1)[..., None], axis=-1)[..., 0]


def overlay_of(values: Floats) -> Overlay:
    """Positive values are red and negative ones green, on one scale."""
    peak = float(np.abs(values).max())
    scaled = values / (peak or 1)
    return Overlay(red=_layer(scaled, RED), green=_layer(-scaled, GREEN), peak=peak)


def _layer(strength: Floats, colour: tuple[int, int, int]) -> str:
    levels = np.rint(strength.clip(0, 1) * (OPACITIES - 1)).astype(np.uint8)
    layer = _shrunk(Image.fromarray(levels))
    layer.putpalette(bytes(colour) * OPACITIES)
    file = io.BytesIO()
    layer.save(file, "PNG", transparency=np.linspace(0, 255, OPACITIES).astype(np.uint8).tobytes())
    return base64.b64encode(file.getvalue()).decode()


def _shrunk(image: Image.Image) -> Image.Image:
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.BOX)
    return image
