"""Brings any of Pillow's modes to opaque 8-bit grey or RGB."""

import numpy as np
from PIL import Image

from poemflow.schemas.errors import BadInput
from poemflow.schemas.model import Geometry

_GREY_MODES = ("1", "L")


def flatten(image: Image.Image, bits: int, geometry: Geometry) -> Image.Image:
    """Return mode L or RGB. `bits` is the depth of a sample in the file."""
    if image.mode.startswith(("I", "F")):
        image = _eight_bit_grey(image, bits)
    elif "transparency" in image.info and image.mode in ("L", "RGB") and bits != 8:
        image = _with_eight_bit_key(image, bits)
    if image.has_transparency_data:
        front = image.convert("RGBA")
        image = Image.new("RGB", image.size, geometry.background)
        image.paste(front, mask=front)
    if image.mode not in (*_GREY_MODES, "RGB"):
        image = image.convert("RGB")
    mode = "L" if geometry.channels == 1 or image.mode in _GREY_MODES else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _eight_bit_grey(image: Image.Image, bits: int) -> Image.Image:
    """Scale deep samples, where Pillow's own conversion would clip them."""
    samples = np.asarray(image)
    white = 1 if image.mode == "F" else 2 ** min(bits, 16) - 1
    if not (samples.min() >= 0 and samples.max() <= white):
        raise BadInput(
            "unsupported_image",
            f"the image has values outside 0 to {white}; save it with 8 or 16 unsigned bits",
        )
    grey = Image.fromarray(np.rint(samples * np.float32(255 / white)).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(samples != image.info["transparency"]))
    return grey


def _with_eight_bit_key(image: Image.Image, bits: int) -> Image.Image:
    """Pillow brings a PNG's samples to 8 bits, but leaves its transparent colour as it was."""
    key = image.info["transparency"]
    image = image.copy()
    image.info["transparency"] = (
        tuple(sample >> 8 for sample in key) if bits == 16 else key * 255 // (2**bits - 1)
    )
    return image
