"""The pass over the calibration images, which also tries swaps on some of them."""

import math
from dataclasses import dataclass

import numpy as np

from poemflow.artefacts.features import SwapCalibration
from poemflow.engine.arrays import Floats, Ints, joined
from poemflow.engine.base.codes import LabelledCodes
from poemflow.engine.drift.signals import Signals, measure_signals
from poemflow.engine.features.swaps import SLACK, SwapFinder
from poemflow.engine.method import Encoded
from poemflow.engine.sampling import classes_in_turn
from poemflow.schemas.model import ModelSpec
from poemflow.training.features.measuring import BATCH
from poemflow.training.schedule import in_parallel
from poemflow.training.splits import ReferenceSet
from poemflow.training.trainer import FitContext

SWAP_TRIALS = 160
FIRST_YIELD = 0.7
FAILING = 0.2  # the share of first swaps that may fall short
FEWEST_TRIALS = 15  # for a label to get a yield of its own


@dataclass(frozen=True)
class Calibration:
    coded: LabelledCodes
    signals: Signals
    swaps: SwapCalibration
    # The swapped images. They lie near the boundary, where a model's training images seldom do.
    edits: LabelledCodes | None


@dataclass(frozen=True)
class _Trials:
    labels: Ints  # before the swap
    yields: Floats  # the highest with which each swap would do
    edited_codes: Floats
    edited_labels: Ints


def first_calibration(spec: ModelSpec) -> SwapCalibration:
    offsets = np.zeros(spec.class_count, np.float32)
    for label, threshold in spec.thresholds.items():
        offsets[label] = math.log((1 - threshold) / threshold)
    return SwapCalibration(np.full(spec.class_count, FIRST_YIELD, np.float32), offsets)


def calibrate(context: FitContext, data: ReferenceSet, finder: SwapFinder) -> Calibration:
    """Encode the calibration images, and learn from swaps on some how far evidence holds."""
    rows = data.calibration.rows[classes_in_turn(data.calibration.labels)]

    def measure(start: int) -> tuple[LabelledCodes, Signals, _Trials | None]:
        batch = finder.encoder.encode(np.asarray(data.inputs.pixels[rows[start : start + BATCH]]))
        measured, hits = finder.encoder.measure(batch), np.ones(len(batch.labels), bool)
        return (
            LabelledCodes(batch.codes, batch.labels),
            measure_signals(*measured, batch.scores, batch.labels, hits),
            _try_swaps(finder, batch) if start < SWAP_TRIALS else None,
        )

    starts = context.schedule.items("calibration", "Trying swaps", range(0, len(rows), BATCH))
    coded, signals, tried = zip(*in_parallel(measure, starts), strict=True)
    yields, edits = finder.yields, None
    if any(tried):
        trials = joined([each for each in tried if each])
        yields = _yields(trials, yields)
        edits = LabelledCodes(trials.edited_codes, trials.edited_labels)
    swaps = SwapCalibration(yields, finder.offsets)
    return Calibration(joined(coded), Signals.join(signals), swaps, edits)


def _try_swaps(finder: SwapFinder, batch: Encoded) -> _Trials | None:
    table = finder.references
    attempts = {r: a for r, a in finder.plan(batch).items() if a.expected > 0}
    if not attempts:
        return None
    donors = {row: finder.read(table.ids[attempt.donor]) for row, attempt in attempts.items()}
    _, edited = finder.ask(batch, attempts, donors)
    yields = []
    for (row, attempt), scores in zip(attempts.items(), edited.scores, strict=True):
        label, rival = int(batch.labels[row]), table.labels[attempt.donor]
        lead, left = (finder.lead(each, label, rival) for each in (batch.scores[row], scores))
        # A swap aims SLACK past the boundary, and need only reach it.
        yields.append((lead - left) / attempt.expected * (lead + SLACK) / lead.clip(min=0.01))
    labels, achieved = batch.labels[list(attempts)], np.array(yields)
    usable = np.isfinite(achieved)
    return _Trials(labels[usable], achieved[usable], edited.codes[usable], edited.labels[usable])


def _yields(trials: _Trials, first: Floats) -> Floats:
    yields = first.copy()
    if len(trials.yields) >= FEWEST_TRIALS:
        yields[:] = np.quantile(trials.yields, FAILING)
    for label in np.flatnonzero(np.bincount(trials.labels) >= FEWEST_TRIALS):
        own = np.quantile(trials.yields[trials.labels == label], FAILING)
        yields[label] = (yields[label] + own) / 2
    return yields.clip(0.4, 1)
