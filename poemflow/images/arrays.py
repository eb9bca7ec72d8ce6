"""Arrays of images or labels, in memory or in .npy, .npz and idx files."""

import gzip
import re
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np

from poemflow.engine.arrays import Pixels
from poemflow.schemas.errors import BadInput, PoemflowError

_NPZ = re.compile(r"(.*\.npz)(?::(.+))?", re.IGNORECASE)
_IDX = re.compile(r".*([-._]idx\d?(-ubyte)?|ubyte)(\.gz)?", re.IGNORECASE)
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def is_array_file(source: str) -> bool:
    return source.lower().endswith(".npy") or bool(_NPZ.fullmatch(source) or _IDX.fullmatch(source))


def open_array(source: str) -> np.ndarray:
    """Map the array from disk, so that it need not fit in memory. Nothing is unpickled."""
    try:
        if match := _NPZ.fullmatch(source):
            return _open_npz(*match.groups())
        if source.lower().endswith(".npy"):
            return _open_npy(source)
        if source.lower().endswith(".gz"):
            with gzip.open(source) as stream:
                return _unpacked(stream, _open_idx)
        return _open_idx(source)
    except FileNotFoundError as error:
        raise PoemflowError(f"{error.filename} does not exist") from None
    except (
        ValueError, EOFError, struct.error, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile
    ) as error:  # fmt: skip
        raise PoemflowError(f"{source} cannot be read as an array of numbers: {error}") from None


def as_images(array: np.ndarray, name: str) -> np.ndarray:
    """Return a view with one image a row, channels last."""
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4)):
        return array[None]
    if array.ndim == 3 or (array.ndim == 4 and array.shape[3] in (1, 3, 4)):
        return array
    if array.ndim == 4 and array.shape[1] in (1, 3, 4):
        return array.transpose(0, 2, 3, 1)
    raise PoemflowError(
        f"{name} has shape {array.shape}; images are (n, height, width), "
        "(n, height, width, channels) or (n, channels, height, width)"
    )


def white_level(array: np.ndarray) -> int:
    """The value that stands for white. Judge a whole set at once, so a dark image stays dark."""
    if array.dtype.kind == "u" and array.dtype.itemsize <= 2:
        return int(np.iinfo(array.dtype).max)
    if array.dtype.kind not in "biuf":
        raise BadInput("not_an_image", f"an array of {array.dtype} holds no pixels")
    low, high = array.min(initial=0), array.max(initial=0)
    if not (low >= 0 and high <= 255):
        raise BadInput(
            "unsupported_image",
            f"the array runs from {low:.4g} to {high:.4g}; give pixels as they were before "
            "normalising: 0 to 1, 0 to 255, or uint16",
        )
    return 1 if high <= 1 else 255


def as_eight_bit(array: np.ndarray, white: int) -> Pixels:
    if array.dtype != np.uint8:
        array = np.rint(array.astype(np.float32) * np.float32(255 / white))
    return np.ascontiguousarray(array, np.uint8)


def _open_npy(path: str) -> np.ndarray:
    return np.asarray(np.lib.format.open_memmap(path, "r"))


def _open_npz(path: str, key: str | None) -> np.ndarray:
    with zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
        if key is None and len(keys) == 1:
            key = keys[0]
        if key not in keys:
            raise PoemflowError(f"write {path}:KEY, where KEY is one of {', '.join(keys)}")
        with archive.open(archive.namelist()[keys.index(key)]) as stream:
            return _unpacked(stream, _open_npy)


def _open_idx(path: str) -> np.ndarray:
    with Path(path).open("rb") as file:
        zero, code, rank = struct.unpack(">HBB", file.read(4))
        if zero or code not in _IDX_TYPES:
            raise ValueError("it does not begin as an idx file does")
        shape = struct.unpack(f">{rank}I", file.read(4 * rank))
    return np.asarray(np.memmap(path, _IDX_TYPES[code], "r", 4 + 4 * rank, shape))


def _unpacked(stream: IO[bytes] | gzip.GzipFile, open_: Callable[[str], np.ndarray]) -> np.ndarray:
    """The mapping outlives the file's name, and its disk space is freed with the array."""
    with tempfile.NamedTemporaryFile(prefix="poemflow-") as file:
        shutil.copyfileobj(stream, file)
        file.flush()
        return open_(file.name)
