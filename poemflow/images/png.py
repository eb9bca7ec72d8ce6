"""The PNGs inside an explanation.

An explanation holds a dozen tiny ones, for which a library's set-up costs more than the work.
So the three chunks are written here, around zlib.
"""

import base64
import io
import struct
import zlib
from functools import lru_cache

import numpy as np
from PIL import Image

from poemflow.engine.arrays import Pixels

# Compressing a 28×28 image takes five times as long as storing it, to save some 400 bytes that
# Kafka's compression of the whole batch saves too.
_STORED_VALUES = 4096
_FILTER_UP = 2


def _chunk(kind_and_data: bytes) -> bytes:
    length, check = len(kind_and_data) - 4, zlib.crc32(kind_and_data)
    return b"".join((length.to_bytes(4), kind_and_data, check.to_bytes(4)))


_END = _chunk(b"IEND")


@lru_cache(maxsize=16)
def _header(height: int, width: int, channels: int) -> bytes:
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    fields = struct.pack(">IIBBBBB", width, height, 8, colour_type, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR" + fields)


def png_bytes(pixels: Pixels) -> bytes:
    """`pixels` is (height, width, channels): grey or RGB, with or without alpha."""
    height, width, channels = pixels.shape
    rows = pixels.reshape(height, -1)
    lines = np.zeros((height, 1 + width * channels), np.uint8)  # each begins with its filter
    lines[:, 1:] = rows
    if pixels.size <= _STORED_VALUES:
        deflate = zlib.compressobj(0, zlib.DEFLATED, 9, 1)  # the least state to set up
    else:
        lines[:, 0] = _FILTER_UP
        lines[1:, 1:] -= rows[:-1]
        deflate = zlib.compressobj(1)
    data = _chunk(b"IDAT" + deflate.compress(lines.data) + deflate.flush())
    return _header(height, width, channels) + data + _END


def encode_png(pixels: Pixels) -> str:
    return base64.b64encode(png_bytes(pixels)).decode()


def decode_png(text: str) -> Pixels:
    """Return (height, width, channels)."""
    image = Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"])
    return np.atleast_3d(np.asarray(image))


def read_plain_png(data: bytes, shape: tuple[int, int, int]) -> Pixels | None:
    """Decode an 8-bit PNG of just this shape and with no other chunks; else return None.

    It goes to the same decoder as any PNG, without the parsing that takes most of the time.
    """
    header = _header(*shape)
    start, end = len(header) + 8, len(data) - len(_END) - 4
    if end < start or not data.startswith(header + (end - start).to_bytes(4) + b"IDAT"):
        return None
    if not data.endswith(_END):
        return None
    height, width, channels = shape
    mode = "L" if channels == 1 else "RGB"
    image = Image.frombytes(mode, (width, height), data[start:end], "zip", mode)
    return np.frombuffer(image.tobytes(), np.uint8).reshape(shape)
