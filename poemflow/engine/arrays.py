"""The arrays that the engine passes around, and the few operations that all of it shares."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Pixels = NDArray[np.uint8]  # (images, height, width, channels), grey or RGB

# A network takes its inputs in order, each with the batch as first axis, and has one output.
Network = Callable[..., Floats]
Size = tuple[int, int]  # height, width


def resized[Value: np.generic](images: NDArray[Value], size: Size) -> NDArray[Value]:
    """Bring (images, height, width, ...) to `size`, averaging when it shrinks."""
    if images.shape[1:3] == size:
        return images
    shrinks = size[0] * size[1] < images.shape[1] * images.shape[2]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    result = np.empty((len(images), *size, *images.shape[3:]), images.dtype)
    for image, room in zip(images, result, strict=True):
        cv2.resize(image, size[::-1], room, interpolation=method)
    return result


@np.errstate(invalid="ignore")
def softmax(logits: Floats) -> Floats:
    """Along the last axis. An infinite logit gives NaN, which callers look for."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def centred(logits: Floats) -> Floats:
    """Return logits that sum to 0 along the last axis, and give the same probabilities."""
    return logits - logits.mean(axis=-1, keepdims=True)


def cell_means(pictures: np.ndarray, cells: int) -> Floats:
    """From (images, height, width) to (images, cells, cells)."""
    _, height, width = pictures.shape
    return _shares(height, cells) @ pictures @ _shares(width, cells).T


@cache
def _shares(length: int, cells: int) -> Floats:
    """Return (cells, length): how much of each cell each pixel of a line makes up."""
    edges = np.arange(cells + 1)[:, None] * length / cells
    covered = (edges - np.arange(length)).clip(0, 1)
    return (np.diff(covered, axis=0) * cells / length).astype(np.float32)


@cache
def gaussian_shares(coarse: Size, fine: Size, width: float) -> Floats:
    """Return (coarse cells, fine cells): how each fine cell is shared among the coarse ones.

    `width` is the Gaussian's, as a share of the image's side.
    """
    kernels = []
    for few, many in zip(coarse, fine, strict=True):
        apart = (np.arange(few)[:, None] + 0.5) / few - (np.arange(many) + 0.5) / many
        kernel = np.exp(-np.square(apart / width) / 2)
        kernels.append(kernel / kernel.sum(axis=0))
    return np.kron(*kernels).astype(np.float32)


def joined[Table](batches: Sequence[Table]) -> Table:
    """Join dataclasses whose fields are arrays with a row for each image."""
    columns = ([getattr(b, field.name) for b in batches] for field in fields(batches[0]))  # type: ignore[arg-type]
    return type(batches[0])(*map(np.concatenate, columns))
