"""Reads every reference image at the model's size, and scores it."""

import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.images.sets import ImageSet
from poemflow.models.model import Model
from poemflow.progress import Progress
from poemflow.schemas.errors import BadInput, ModelUnavailable, PoemflowError
from poemflow.schemas.model import Geometry

IN_MEMORY_BYTES = 500_000_000  # a larger set is kept in a temporary file
_CHUNK_VALUES = 2**21


@dataclass(frozen=True)
class DecodedImages:
    rows: Ints  # of the images that could be read
    pixels: Pixels
    failures: list[str]


@dataclass(frozen=True)
class ScoredImages:
    rows: Ints
    pixels: Pixels
    scores: Floats
    seconds_per_call: float
    failures: list[str]


def decode(
    images: ImageSet, rows: Sequence[int], geometry: Geometry, threads: int
) -> DecodedImages:
    pixels, failures = {}, []
    for row, picture in zip(rows, images.pictures(rows, geometry, threads), strict=True):
        if isinstance(picture, BadInput):
            failures.append(f"{images.ids[row]}: {picture}")
        else:
            pixels[row] = picture.pixels
    stacked = np.array(list(pixels.values()), np.uint8).reshape(-1, *geometry.shape)
    return DecodedImages(np.array(list(pixels), np.int64), stacked, failures)


def read_and_score(
    images: ImageSet,
    rows: Sequence[int],
    model: Model,
    file: IO[bytes],
    threads: int,
    progress: Progress,
) -> ScoredImages:
    """Decode the rows into `file` and score them, but for those that fail or score NaN."""
    geometry = model.spec.geometry
    step = int(np.clip(_CHUNK_VALUES // math.prod(geometry.shape), 32, 1024))
    kept, scores, failures, seconds = [], [], [], 0.0
    for start in progress.track(range(0, len(rows), step), "Reading and scoring images"):
        chunk = decode(images, rows[start : start + step], geometry, threads)
        began = time.perf_counter()
        chunk_scores = _score(model, chunk, images)
        seconds += time.perf_counter() - began
        is_finite = np.isfinite(chunk_scores).all(axis=1)
        failures += chunk.failures
        failures += [f"{images.ids[row]}: the model gives NaN" for row in chunk.rows[~is_finite]]
        kept.append(chunk.rows[is_finite])
        scores.append(chunk_scores[is_finite])
        _append(file, chunk.pixels[is_finite], len(rows))
    count = sum(map(len, kept))
    stored = np.memmap(file, np.uint8, "r", shape=(count, *geometry.shape))
    pixels = np.array(stored) if stored.nbytes <= IN_MEMORY_BYTES else stored
    return ScoredImages(
        np.concatenate(kept), pixels, np.concatenate(scores), seconds / count, failures
    )


def _score(model: Model, chunk: DecodedImages, images: ImageSet) -> Floats:
    try:
        return model.classifier.scores(chunk.pixels)
    except ModelUnavailable:
        raise
    except Exception as error:
        first, last = (images.ids[row] for row in chunk.rows[[0, -1]])
        raise PoemflowError(
            f"the model fails on an image between {first} and {last}: "
            f"{type(error).__name__}: {error}"
        ) from error


def _append(file: IO[bytes], pixels: Pixels, total: int) -> None:
    try:
        pixels.tofile(file)
    except OSError:
        raise PoemflowError(
            f"the images take {total * math.prod(pixels.shape[1:]) / 1e9:.1f} GB at the model's "
            f"size, which {tempfile.gettempdir()} cannot hold; set TMPDIR to a larger disk"
        ) from None
