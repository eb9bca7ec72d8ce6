"""Builds the fitted base, and measures the images that drift is judged against."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.engine.base.codes import LabelledCodes
from poemflow.engine.base.entry import Entry
from poemflow.engine.base.matching import Base
from poemflow.engine.drift.signals import Signals, measure_signals
from poemflow.engine.method import Encoded, EntryBuilder, Method
from poemflow.engine.sampling import classes_in_turn
from poemflow.training.schedule import in_parallel
from poemflow.training.splits import ReferenceSet

PRECISE_ENOUGH = 0.95
BETTER_BY = 0.01


def build_base(
    builder: EntryBuilder,
    images: LabelledCodes,
    pixels_of: Callable[[int], Pixels],
    tries: Iterable[float],
) -> list[Entry]:
    """Cover every image with a rule, then those whose rule is weak with a better one.

    It makes one try for each item of `tries`. Any first part of the result is itself a good base.
    """
    precisions = np.zeros(len(images.labels), np.float32)  # of the best entry that fits each image
    entries = []
    for _, index in zip(tries, _least_covered(precisions, images.labels), strict=False):
        image = pixels_of(index), images.codes[index], int(images.labels[index])
        best = precisions[index]
        if best and builder.draft(*image).smoothed_precision < best + BETTER_BY:
            continue
        entries.append(entry := builder.build(*image))
        covered = images.satisfying(entry.rule)
        covered = covered[images.labels[covered] == entry.label]
        precisions[covered] = np.maximum(precisions[covered], entry.smoothed_precision)
    return entries


def _least_covered(precisions: Floats, labels: Ints) -> Iterator[int]:
    """Reads `precisions` as they rise. An image is tried once: another would build the same."""
    order = classes_in_turn(labels)
    tried = set()
    for enough in (1e-9, PRECISE_ENOUGH):
        for index in order.tolist():
            if precisions[index] < enough and index not in tried:
                tried.add(index)
                yield index


def measure_reference(data: ReferenceSet, method: Method, entries: list[Entry]) -> Signals:
    """Return the signals of the held-out images."""
    base = Base(entries, method.dims, len(data.inputs.classes), max_learned=0)
    signals = []
    for batch in encode_all(data, method, data.held_out.rows):
        hits = base.match(batch.codes, batch.labels).fitted
        measured = method.encoder.measure(batch)
        signals.append(measure_signals(*measured, batch.scores, batch.labels, hits))
    return Signals.join(signals)


def drift_reference(data: ReferenceSet, held_out: Signals, calibration: Signals | None) -> Signals:
    """Add the calibration images, since a hundred held-out ones cannot prove a change in a few."""
    # A pass that was cut short has taken the labels in turn, which is not their usual mix.
    if calibration is None or len(calibration) < len(data.calibration.rows):
        return held_out
    # The base was built to cover these, so only held-out images tell how often it misses.
    hits = np.resize(held_out.fitted_hits, len(calibration))
    return Signals.join([held_out, replace(calibration, fitted_hits=hits)])


def encode_all(data: ReferenceSet, method: Method, rows: Ints) -> Iterator[Encoded]:
    """Only a graph is asked from several threads: a user's function may not be safe there."""
    mapped = in_parallel if data.inputs.model.spec.kind == "onnx" else map
    return mapped(method.encoder.encode, data.batches(rows))
