"""Turns a Pillow image into the pixels that the model sees."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from poemflow.engine.arrays import Pixels
from poemflow.images.decoding import MAX_PIXELS
from poemflow.images.depth import STRIP_PIXELS, SampleFormat, flatten, to_eight_bit
from poemflow.schemas.errors import BadInput
from poemflow.schemas.model import Geometry

# Up to here an image is resized in one step. A larger one is first averaged down by a whole
# factor, which is several times faster and keeps no second copy of it in memory.
_LARGE_PIXELS = 4_000_000
_OVERSAMPLING = 3  # what that first step leaves, as a multiple of the model's size
_OPENCV_FILTERS = {
    "opencv-linear": cv2.INTER_LINEAR,
    "opencv-cubic": cv2.INTER_CUBIC,
    "opencv-area": cv2.INTER_AREA,
    "opencv-nearest": cv2.INTER_NEAREST,
    "opencv-lanczos": cv2.INTER_LANCZOS4,
}

Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True)
class Placement:
    """`box` of the upright original is resized to `size`, and laid on the input at `offset`."""

    box: Box
    size: tuple[int, int]
    offset: tuple[int, int]
    region: tuple[int, int, int, int]  # the whole input, padding included, in the original


@lru_cache(64)  # a camera sends one size
def place(width: int, height: int, geometry: Geometry) -> Placement:
    """Fit an image to the model's input, rounding as torchvision's Resize and CenterCrop do."""
    scaled_width, scaled_height = _scaled_size(width, height, geometry)
    left, right, x, inner_width, outer_left, outer_right = _centre(
        width, scaled_width, geometry.width, geometry.crop_rounding
    )
    top, bottom, y, inner_height, outer_top, outer_bottom = _centre(
        height, scaled_height, geometry.height, geometry.crop_rounding
    )
    return Placement(
        box=(left, top, right, bottom),
        size=(inner_width, inner_height),
        offset=(x, y),
        region=(outer_left, outer_top, outer_right, outer_bottom),
    )


def _scaled_size(width: int, height: int, geometry: Geometry) -> tuple[int, int]:
    target_width = geometry.crop_from or geometry.width
    target_height = geometry.crop_from or geometry.height
    if geometry.resize == "stretch":
        return target_width, target_height
    is_wider = width * target_height > height * target_width
    if is_wider == (geometry.resize == "crop"):
        return max(1, width * target_height // height), target_height
    return target_width, max(1, height * target_width // width)


def _centre(
    original: int, scaled: int, wanted: int, rounding: str
) -> tuple[float, float, int, int, int, int]:
    """Along one axis: the span read, where it is laid, its length there, and the span covered."""
    half = round((scaled - wanted) / 2) if rounding == "nearest" else (scaled - wanted) // 2
    start = half if scaled >= wanted else -((wanted - scaled) // 2)
    first, last = start * original / scaled, (start + wanted) * original / scaled
    offset, length = max(0, -start), min(scaled, wanted)
    return max(0, first), min(original, last), offset, length, round(first), round(last)


@dataclass(frozen=True)
class _Orientation:
    """The stored image is transposed, and then mirrored, to stand upright."""

    transposed: bool = False
    mirrored_x: bool = False
    mirrored_y: bool = False

    def swap(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.transposed else (width, height)

    def stored_box(self, box: Box, width: int, height: int) -> Box:
        left, top, right, bottom = box
        if self.mirrored_x:
            left, right = width - right, width - left
        if self.mirrored_y:
            top, bottom = height - bottom, height - top
        return (top, left, bottom, right) if self.transposed else (left, top, right, bottom)

    def upright(self, pixels: Pixels) -> Pixels:
        pixels = pixels.swapaxes(0, 1) if self.transposed else pixels
        return pixels[:: -1 if self.mirrored_y else 1, :: -1 if self.mirrored_x else 1]


_EXIF_ORIENTATIONS = {
    2: _Orientation(False, True, False),
    3: _Orientation(False, True, True),
    4: _Orientation(False, False, True),
    5: _Orientation(True, False, False),
    6: _Orientation(True, True, False),
    7: _Orientation(True, True, True),
    8: _Orientation(True, False, True),
}


def to_model_pixels(
    image: Image.Image, geometry: Geometry, file: bytes | None
) -> tuple[Pixels, tuple[int, int], Placement]:
    """Return the pixels, the upright original's size, and where in it they lie.

    `file` is what `image` was just opened from. With it, a large JPEG is decoded at a fraction of
    its size, which changes `image`.
    """
    stored_size, samples = image.size, SampleFormat.of(image, file)
    factor, drafted = _shrink_factor(image, geometry), 1
    if file and factor > 1 and image.format in ("JPEG", "MPO"):
        draft = image.draft(None, (image.width // factor, image.height // factor))
        drafted = round(stored_size[0] / draft[1][2]) if draft else 1
    image.load()
    orientation = _orientation(image) if geometry.exif_orientation else _Orientation()
    image = to_eight_bit(image, samples, file, geometry.white_level)
    factor //= drafted
    flat = _flatten_in_strips(image, samples.bits, geometry, factor)

    upright_size = orientation.swap(*stored_size)
    placement = place(*upright_size, geometry)
    if geometry.interpolation in _OPENCV_FILTERS:
        resized = _resize_with_opencv(orientation.upright(_as_array(flat)), placement, geometry)
    else:
        stored_box = orientation.stored_box(placement.box, *upright_size)
        left, top, right, bottom = (edge / (factor * drafted) for edge in stored_box)
        size, box = orientation.swap(*placement.size), (left, top, right, bottom)
        if size != flat.size or box != (0, 0, *size):
            flat = flat.resize(size, Image.Resampling[geometry.interpolation.upper()], box)
        resized = orientation.upright(_as_array(flat))
    (x, y), (width, height) = placement.offset, placement.size
    pixels = np.zeros(geometry.shape, np.uint8)
    pixels[y : y + height, x : x + width] = resized
    return pixels, upright_size, placement


def _as_array(image: Image.Image) -> Pixels:
    return np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, image.width, -1)


def _resize_with_opencv(upright: Pixels, placement: Placement, geometry: Geometry) -> Pixels:
    """OpenCV cannot resize part of an image, so the whole is resized and then cropped."""
    height, width, _ = upright.shape
    size = _scaled_size(width, height, geometry)
    if size[0] * size[1] > MAX_PIXELS:
        raise BadInput(
            "image_too_large", f"a {width}×{height} image is too thin to resize and crop"
        )
    resized: Any = cv2.resize(upright, size, interpolation=_OPENCV_FILTERS[geometry.interpolation])
    left = round(placement.box[0] * size[0] / width)
    top = round(placement.box[1] * size[1] / height)
    return np.atleast_3d(resized)[top : top + placement.size[1], left : left + placement.size[0]]


def _shrink_factor(image: Image.Image, geometry: Geometry) -> int:
    needs_every_pixel = geometry.interpolation in ("nearest", *_OPENCV_FILTERS)
    if needs_every_pixel or image.width * image.height <= _LARGE_PIXELS:
        return 1
    longest = max(geometry.width, geometry.height, geometry.crop_from or 0)
    return max(1, min(image.size) // (_OVERSAMPLING * longest))


def _orientation(image: Image.Image) -> _Orientation:
    """Read the EXIF tag. Call it after loading, when Pillow turns a TIFF and drops its tag."""
    try:
        return _EXIF_ORIENTATIONS.get(
            image.getexif().get(ExifTags.Base.Orientation, 1), _Orientation()
        )
    except SyntaxError, ValueError:  # broken metadata, around pixels that are whole
        return _Orientation()


def _flatten_in_strips(
    image: Image.Image, bits: int, geometry: Geometry, factor: int
) -> Image.Image:
    """Return the image in mode L or RGB, averaged down by `factor`."""
    width, height = image.size
    if width * height <= _LARGE_PIXELS:
        flat = flatten(image, bits, geometry)
        return flat.reduce(factor) if factor > 1 else flat
    rows = factor * max(1, STRIP_PIXELS // (width * factor))
    mode = flatten(image.crop((0, 0, 1, 1)), bits, geometry).mode
    flat = Image.new(mode, (-(-width // factor), -(-height // factor)))
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(height, top + rows)))
        flat.paste(flatten(strip, bits, geometry).reduce(factor), (0, top // factor))
    return flat
