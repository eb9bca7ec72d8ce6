"""Reads every reference image at the model's size, and scores it."""

import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.images.sets import ImageSet
from poemflow.models.model import Model
from poemflow.schemas.errors import BadInput, PoemflowError
from poemflow.schemas.model import Geometry
from poemflow.training.progress import Progress

IN_MEMORY_BYTES = 500_000_000  # a larger set is kept in a temporary file
_CHUNK_VALUES = 2**21
_WORTH_A_THREAD = 200 * 200  # pixels; for less, Python's lock costs more than a thread gains


@dataclass(frozen=True)
class Decoded:
    rows: Ints  # of the images that could be read
    pixels: Pixels
    failures: list[str]


@dataclass(frozen=True)
class Scored:
    rows: Ints
    pixels: Pixels
    scores: Floats
    seconds_per_call: float
    failures: list[str]


def decode(images: ImageSet, rows: Sequence[int], geometry: Geometry, threads: int) -> Decoded:
    read = partial(images.picture, geometry=geometry)
    first = read(rows[0])
    if isinstance(first, BadInput) or first.width * first.height < _WORTH_A_THREAD:
        pictures = [first, *map(read, rows[1:])]
    else:
        with ThreadPoolExecutor(threads) as pool:
            pictures = [first, *pool.map(read, rows[1:])]
    pixels, failures = {}, []
    for row, picture in zip(rows, pictures, strict=True):
        if isinstance(picture, BadInput):
            failures.append(f"{images.ids[row]}: {picture}")
        else:
            pixels[row] = picture.pixels
    stacked = np.array(list(pixels.values()), np.uint8).reshape(-1, *geometry.shape)
    return Decoded(np.array(list(pixels), np.int64), stacked, failures)


@contextmanager
def read_and_score(
    images: ImageSet, model: Model, threads: int, progress: Progress
) -> Iterator[Scored]:
    """An image that cannot be read, or that the model scores as NaN, is left out."""
    geometry = model.spec.geometry
    image_bytes = math.prod(geometry.shape)
    step = int(np.clip(_CHUNK_VALUES // image_bytes, 32, 1024))
    rows, scores, failures, seconds = [], [], [], 0.0
    with tempfile.TemporaryFile(prefix="poemflow-", buffering=0) as file:
        for start in progress.track(range(0, len(images), step), "Reading and scoring images"):
            chunk = decode(images, range(len(images))[start : start + step], geometry, threads)
            began = time.perf_counter()
            chunk_scores = model.classifier.scores(chunk.pixels)
            seconds += time.perf_counter() - began
            is_finite = np.isfinite(chunk_scores).all(axis=1)
            failures += chunk.failures
            failures += [
                f"{images.ids[row]}: the model gives NaN" for row in chunk.rows[~is_finite]
            ]
            rows.append(chunk.rows[is_finite])
            scores.append(chunk_scores[is_finite])
            try:
                chunk.pixels[is_finite].tofile(file)
            except OSError:
                raise PoemflowError(
                    f"the images take {len(images) * image_bytes / 1e9:.1f} GB at the model's "
                    f"size, which {tempfile.gettempdir()} cannot hold; set TMPDIR to a larger disk"
                ) from None
        count = sum(map(len, rows))
        stored = np.memmap(file, np.uint8, "r", shape=(count, *geometry.shape))
        pixels = np.array(stored) if stored.nbytes <= IN_MEMORY_BYTES else stored
        yield Scored(
            np.concatenate(rows), pixels, np.concatenate(scores), seconds / count, failures
        )
