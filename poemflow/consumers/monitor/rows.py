"""The rows of an observation: a worker packs its images' signals, and the monitor unpacks them."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from poemflow.engine.arrays import Pixels
from poemflow.engine.drift.changes import ExampleImage, ObservedImages
from poemflow.engine.drift.signals import UNFAMILIAR, UNFAMILIAR_BOX, Signals
from poemflow.explainer.jobs import Job
from poemflow.schemas.monitoring import Crop, Observation, SignalRows, Thumbnail

THUMBNAILS = 8  # for each batch
THUMBNAIL_SIDE = 48
PATCHES = 4  # for each batch, and at most one for every THUMBNAILS images


def pack_rows(jobs: Sequence[Job], signals: Signals, waits: list[int]) -> SignalRows:
    pictured = set(range(len(jobs)))
    if len(jobs) > THUMBNAILS:  # half for the oddest, half spread over the batch
        *_, (_, errors) = signals.errors()
        oddest = np.argsort(errors)[-THUMBNAILS // 2 :].tolist()
        pictured = {*oddest, *range(0, len(jobs), len(jobs) // (THUMBNAILS // 2) + 1)}
    return SignalRows(
        ids=[job.id for job in jobs],
        sources=[job.source or None for job in jobs],
        waits=waits,
        signals=pack_signals(signals),
        thumbnails=[Thumbnail(row=row, **_shrunk(jobs[row].picture.pixels)) for row in pictured],
        patches=_patches(jobs, signals) if UNFAMILIAR_BOX in signals.measures else [],
    )


def pack_signals(signals: Signals) -> bytes:
    table = np.empty(len(signals), _layout(signals))
    for name, column in signals.columns().items():
        table[name] = column
    return table.tobytes()


def unpack_rows(observations: Sequence[Observation], reference: Signals) -> ObservedImages | None:
    """Join the rows of observations from the bundle that has this reference."""
    layout = _layout(reference)
    packed, sources, times, waits, examples = [], [], [], [], []
    for observation in observations:
        rows = observation.rows
        if rows is None or len(rows.signals) != len(rows.ids) * layout.itemsize:
            continue
        thumbnails = {small.row: _pixels(small) for small in rows.thumbnails}
        patches = {crop.row: (crop.box, _pixels(crop)) for crop in rows.patches}
        packed.append(rows.signals)
        sources += rows.sources
        times += [observation.at.timestamp()] * len(rows.ids)
        waits += rows.waits
        examples += [
            ExampleImage(name, thumbnails.get(row), patches.get(row))
            for row, name in enumerate(rows.ids)
        ]
    if not examples:
        return None
    table = np.frombuffer(b"".join(packed), layout)
    signals = Signals.from_columns({n: np.ascontiguousarray(table[n]) for n in layout.names or ()})
    seen = np.array(times)
    return ObservedImages(signals, sources, seen, seen - np.array(waits) / 1000, examples)


def _layout(signals: Signals) -> np.dtype[np.void]:
    columns = signals.columns().items()
    return np.dtype([(name, c.dtype.newbyteorder("<"), c.shape[1:]) for name, c in columns])


def _patches(jobs: Sequence[Job], signals: Signals) -> list[Crop]:
    count, crops = min(PATCHES, math.ceil(len(jobs) / THUMBNAILS)), []
    for row in np.argsort(signals.measures[UNFAMILIAR])[-count:].tolist():
        left, top, right, bottom = box = tuple(map(int, signals.measures[UNFAMILIAR_BOX][row]))
        part = jobs[row].picture.pixels[top:bottom, left:right]
        crops.append(Crop(row=row, box=box, **_shrunk(part)))
    return crops


def _shrunk(pixels: Pixels) -> dict[str, Any]:
    """Shrink an image to THUMBNAIL_SIDE at most, and return its shape and its bytes."""
    height, width, channels = pixels.shape
    if (scale := THUMBNAIL_SIDE / max(height, width)) < 1:
        height, width = max(round(height * scale), 1), max(round(width * scale), 1)
        # `resized` takes ten times as long: averaging is quick only for a whole factor.
        pixels = np.asarray(cv2.resize(pixels, (2 * width, 2 * height)))
        pixels = np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))
    return {"shape": (height, width, channels), "pixels": pixels.tobytes()}


def _pixels(thumbnail: Thumbnail) -> Pixels:
    return np.frombuffer(thumbnail.pixels, np.uint8).reshape(thumbnail.shape)
