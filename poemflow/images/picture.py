"""An image as the model sees it. `fit`, `explain` and the stream all come through here."""

import io
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from poemflow.engine.arrays import Pixels
from poemflow.images import tiff
from poemflow.images.decoding import as_bad_input, open_image, restore_end_marker
from poemflow.images.levels import ValueRange, array_to_eight_bit
from poemflow.images.resizing import to_model_pixels
from poemflow.schemas.errors import BadInput
from poemflow.schemas.model import Geometry


@dataclass(frozen=True)
class Picture:
    pixels: Pixels  # (height, width, channels) of the model's geometry
    sha256: str  # of the file's bytes, or of an array's 8-bit pixels
    width: int  # of the upright original
    height: int
    region: tuple[int, int, int, int]  # where `pixels` lie in it; padding reaches past its edges
    pages: int = 1  # of a TIFF; `pixels` are the first


def read_picture(data: bytes, geometry: Geometry) -> Picture:
    """Decode the bytes of an image file (its first frame), or raise BadInput."""
    digest = sha256(data).hexdigest()
    try:
        try:
            picture = _resized(open_image(data), geometry, digest, data)
        except OSError:
            if not (whole := restore_end_marker(data)):
                raise
            picture = _resized(open_image(whole), geometry, digest, whole)
    except Exception as error:
        raise as_bad_input(error) from None
    if data.startswith(tiff.SIGNATURES):
        return replace(picture, pages=max(1, len(tiff.page_offsets(io.BytesIO(data)))))
    return picture


def picture_of(
    image: ArrayLike | Image.Image, geometry: Geometry, values: ValueRange | None = None
) -> Picture:
    """Take a Pillow image, or an array of (height, width) or (height, width, channels).

    `values` is the range of the set that an array belongs to.
    """
    if isinstance(image, Image.Image):
        try:
            pixels, size, placement = to_model_pixels(image, geometry, None)
        except Exception as error:
            raise as_bad_input(error) from None
        return Picture(pixels, sha256(image.tobytes()).hexdigest(), *size, placement.region)
    array = np.asarray(image)
    _check_shape(array, geometry)
    array = np.atleast_3d(array_to_eight_bit(array, values, geometry.white_level))
    digest = sha256(array.data).hexdigest()
    if array.shape == geometry.shape and not geometry.crop_from:
        height, width, _ = array.shape
        return Picture(array, digest, width, height, (0, 0, width, height))
    image = Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
    return _resized(image, geometry, digest, None)


def _resized(image: Image.Image, geometry: Geometry, digest: str, file: bytes | None) -> Picture:
    pixels, size, placement = to_model_pixels(image, geometry, file)
    return Picture(pixels, digest, *size, placement.region)


def _check_shape(array: np.ndarray, geometry: Geometry) -> None:
    if not array.size:
        raise BadInput("empty_image", f"an array of shape {array.shape} has no pixels")
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise BadInput(
            "not_an_image", f"an array of shape {array.shape} is not (height, width, channels)"
        )
    height, width, channels = geometry.shape
    if array.ndim == 2 and height > 1 and array.shape[1] == height * width * channels:
        raise BadInput(
            "not_an_image",
            f"an array of shape {array.shape} looks like flattened images; "
            f"reshape it to (-1, {height}, {width}, {channels})",
        )
