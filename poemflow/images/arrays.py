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

from poemflow.schemas.errors import PoemflowError

_NPZ = re.compile(r"(.*\.npz)(?::(.+))?", re.IGNORECASE)
_IDX = re.compile(r".*([-._]idx\d?(-ubyte)?|ubyte)(\.gz)?", re.IGNORECASE)
_CHANNELS = (1, 3, 4)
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


def as_images(array: np.ndarray, name: str, is_tensor: bool = False) -> np.ndarray:
    """Return a view with one image a row, channels last. A torch tensor has its channels first."""
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNELS):
        return array[None]
    if is_tensor and array.ndim == 3 and len(array) == 3:
        return as_one_image(array)[None]
    if is_tensor and array.ndim == 3 and len(array) == 4:
        raise PoemflowError(
            f"a tensor of shape {array.shape} may be four grey images or one with transparency; "
            "give it a fourth axis, as tensor[:, None] or tensor[None]"
        )
    if array.ndim == 3 or (array.ndim == 4 and array.shape[3] in _CHANNELS):
        return array
    if array.ndim == 4 and array.shape[1] in _CHANNELS:
        return array.transpose(0, 2, 3, 1)
    raise PoemflowError(
        f"{name} has shape {array.shape}; images are (n, height, width), "
        "(n, height, width, channels) or (n, channels, height, width)"
    )


def as_one_image(array: np.ndarray) -> np.ndarray:
    """Return a view, channels last, of an array that is known to be a single image."""
    is_channels_first = array.ndim == 3 and len(array) <= 4 and array.shape[2] not in _CHANNELS
    return array.transpose(1, 2, 0) if is_channels_first else array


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
    """Unpack the stream to a temporary file and map that. Its space is freed with the array."""
    with tempfile.NamedTemporaryFile(prefix="poemflow-") as file:
        shutil.copyfileobj(stream, file)
        file.flush()
        return open_(file.name)
