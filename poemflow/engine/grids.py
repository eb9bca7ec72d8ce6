"""Pictures averaged down to a few equal cells."""

from functools import cache

import numpy as np

from poemflow.engine.arrays import Floats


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
