"""Converts any of Pillow's modes to opaque 8-bit grey or RGB, as the file describes its samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageMode

from poemflow.images.levels import ValueRange, scale_to_eight_bit
from poemflow.schemas.errors import BadInput
from poemflow.schemas.model import Geometry, WhiteLevel

STRIP_PIXELS = 1_000_000  # a large image is converted in strips, to keep no second copy of it
_GREY_MODES = ("1", "L")
_TAG = ExifTags.Base


@dataclass(frozen=True)
class SampleFormat:
    """What a file says of its samples, which Pillow's mode does not always tell."""

    bits: int
    is_signed: bool = False
    is_inverted: bool = False  # the lowest value is white
    significant_bits: int | None = None

    @classmethod
    def of(cls, image: Image.Image, file: bytes | None = None) -> Self:
        """Read the format from the header. Call it before the image is loaded."""
        if own := image.info.get("sample_format"):
            return own
        if tags := getattr(image, "tag_v2", None):
            bits = max(tags.get(_TAG.BitsPerSample, (1,)))
            top = np.max(tags.get(_TAG.MaxSampleValue, 0))
            # Some writers give each image's own maximum, which is no depth.
            depth = next((depth for depth in range(8, 16) if top == 2**depth - 1), None)
            return cls(
                bits,
                is_signed=bits <= 16 and tags.get(_TAG.SampleFormat) == (2,),
                # Pillow itself inverts 8 bits and fewer.
                is_inverted=bits > 8 and tags.get(_TAG.PhotometricInterpretation) == 0,
                significant_bits=bits if 8 < bits < 16 else depth,
            )
        if image.format == "PNG" and (tiles := getattr(image, "tile", None)):
            mode = tiles[0].args[0] if image.info.get("interlace") else tiles[0].args
            bits = int(mode.partition(";")[2].rstrip("B") or 8)  # "L;4", "RGB;16B", "RGB"
            at = file.find(b"sBIT", 0, tiles[0].offset) if file and bits == 16 else -1
            return cls(bits, significant_bits=file[at + 4] if file and at > 0 else None)
        return cls(8 * int(ImageMode.getmode(image.mode).typestr[2:]))


def value_range(image: Image.Image, file: bytes | None) -> ValueRange | None:
    """Return the range of an image whose white level is open, and None for any other."""
    samples = SampleFormat.of(image, file)
    if samples.bits <= 8 or samples.significant_bits:
        return None
    colour = None if _is_deep_grey(image) else _deep_colour(image, file)
    return _range(image, colour, samples) if _is_deep_grey(image) or colour is not None else None


def to_eight_bit(
    image: Image.Image, samples: SampleFormat, file: bytes | None, stored: WhiteLevel
) -> Image.Image:
    """Scale deep samples, where Pillow's own conversion would clip them or drop their low bits."""
    if samples.bits <= 8:
        is_signed = samples.is_signed and image.mode == "L"
        return image.point(lambda value: value ^ 128) if is_signed else image
    if not _is_deep_grey(image):
        is_full_range = stored == "by_type" and not samples.significant_bits
        colour = None if is_full_range else _deep_colour(image, file)
        return image if colour is None else _scale_colour(image, colour, samples, stored)
    black, white = _levels(image, None, samples, stored)
    key = image.info.get("transparency")
    result = Image.new("L" if key is None else "LA", image.size)
    for top, strip in _strips(image):
        pixels = scale_to_eight_bit(strip, black, white)
        grey = Image.fromarray(255 - pixels if samples.is_inverted else pixels)
        if key is not None:
            grey.putalpha(Image.fromarray(strip != key))
        result.paste(grey, (0, top))
    return result


def flatten(image: Image.Image, bits: int, geometry: Geometry) -> Image.Image:
    """Return an 8-bit image in mode L or RGB. `bits` is the depth of a sample in the file."""
    if "transparency" in image.info and image.mode == "RGB" and bits == 16:
        image = _with_eight_bit_key(image)
    if image.has_transparency_data:
        front = image.convert("RGBA")
        image = Image.new("RGB", image.size, geometry.background)
        image.paste(front, mask=front)
    if image.mode not in (*_GREY_MODES, "RGB"):
        image = image.convert("RGB")
    mode = "L" if geometry.channels == 1 or image.mode in _GREY_MODES else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _deep_colour(image: Image.Image, file: bytes | None) -> np.ndarray | None:
    """Read 16-bit colour with OpenCV, as BGR(A): Pillow keeps only the high byte."""
    if file is None or image.mode not in ("RGB", "RGBA"):
        return None
    samples = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None or samples.dtype != np.uint16 or samples.ndim != 3:
        raise BadInput("unsupported_image", "the 16-bit colour cannot be read; save it as PNG")
    return samples


def _scale_colour(
    image: Image.Image, colour: np.ndarray, samples: SampleFormat, stored: WhiteLevel
) -> Image.Image:
    black, white = _levels(image, colour, samples, stored)
    if white == 2**16 - 1:
        return image
    if not np.array_equal(colour[..., 2] >> 8, np.asarray(image.getchannel("R"))):
        raise BadInput("unsupported_image", "the 16-bit colour cannot be read; save it as PNG")
    result = Image.fromarray(scale_to_eight_bit(np.arange(2**16), black, white)[colour[..., 2::-1]])
    if colour.shape[2] == 4:
        result.putalpha(Image.fromarray((colour[..., 3] >> 8).astype(np.uint8)))
    return result


def _levels(
    image: Image.Image, colour: np.ndarray | None, samples: SampleFormat, stored: WhiteLevel
) -> tuple[float, float]:
    values, bits = _range(image, colour, samples), samples.significant_bits
    if not bits or bits >= 16 or values.is_float or samples.is_signed:
        return values.levels("by_type" if bits == 16 else stored)
    if values.high >= 2**bits:
        return 0, 2**16 - 1
    if image.format == "PNG":
        # PNG asks that samples be scaled up, which leaves a dark image's low bits empty. Not
        # every writer does it.
        low_bits = (np.asarray(image) if colour is None else colour[..., :3]) % 2 ** (16 - bits)
        if low_bits.max() <= 2 ** max(0, 16 - 2 * bits) and values.high < 2**bits - 1:
            return 0, 2**16 - 1
    return 0, 2**bits - 1


def _range(image: Image.Image, colour: np.ndarray | None, samples: SampleFormat) -> ValueRange:
    if colour is not None:
        return ValueRange.of(colour[..., :3])
    values = ValueRange.join(ValueRange.of(strip) for _, strip in _strips(image))
    return replace(values, is_16_bit=not values.is_float, is_signed=samples.is_signed)


def _strips(image: Image.Image) -> Iterator[tuple[int, np.ndarray]]:
    image.load()  # a TIFF may turn as it loads
    rows = max(1, STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        yield top, np.asarray(image.crop((0, top, image.width, min(image.height, top + rows))))


def _with_eight_bit_key(image: Image.Image) -> Image.Image:
    """Bring a 16-bit PNG's transparent colour to 8 bits, as Pillow does only for its samples."""
    image = image.copy()
    image.info["transparency"] = tuple(sample >> 8 for sample in image.info["transparency"])
    return image
