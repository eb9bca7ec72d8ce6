"""The base64 PNGs inside an explanation."""

import base64
import io

import cv2
import numpy as np
from PIL import Image

from poemflow.engine.arrays import Pixels


def png_bytes(pixels: Pixels) -> bytes:
    """`pixels` is (height, width, channels): grey or RGB."""
    return cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()


def encode_png(pixels: Pixels) -> str:
    return base64.b64encode(png_bytes(pixels)).decode()


def decode_png(text: str) -> Pixels:
    """Return (height, width, channels)."""
    image = Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"])
    return np.atleast_3d(np.asarray(image))
