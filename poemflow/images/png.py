"""The PNGs inside an explanation."""

import io

import cv2
import numpy as np
import pybase64
from PIL import Image

from poemflow.engine.arrays import Pixels

# Compressing a 28×28 image takes six times as long as storing it, to save some 300 bytes.
_STORED_VALUES = 4096
_STORED = cv2.IMWRITE_PNG_COMPRESSION, 0, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE
# A photo has few repeats to look for: runs alone take half the time. Grey in RGB grows by half.
_COMPRESSED = (
    *(cv2.IMWRITE_PNG_COMPRESSION, 1, cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_RLE),
    *(cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP),
)
_AS_BGR = {3: cv2.COLOR_RGB2BGR, 4: cv2.COLOR_RGBA2BGRA}


def png_bytes(pixels: Pixels, small: bool = False) -> bytes:
    """Encode (height, width, channels) in grey, RGB or RGBA. `small` always compresses."""
    channels = pixels.shape[2]
    image = pixels if channels == 1 else cv2.cvtColor(pixels, _AS_BGR[channels])
    flags = _COMPRESSED if small or pixels.size > _STORED_VALUES else _STORED
    return cv2.imencode(".png", image, flags)[1].tobytes()


def encode_png(pixels: Pixels, small: bool = False) -> str:
    return pybase64.b64encode_as_string(png_bytes(pixels, small))


def decode_png(text: str) -> Pixels:
    """Return (height, width, channels)."""
    image = Image.open(io.BytesIO(pybase64.b64decode(text)), formats=["PNG"])
    return np.atleast_3d(np.asarray(image))
