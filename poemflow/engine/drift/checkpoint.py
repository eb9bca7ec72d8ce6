"""A source's or the whole stream's part of the detector, as plain arrays and back.

A source has two sets of arrays. Its checkpoint is as 0.1.0 reads and writes it, so either release
can take over from the other. Its history holds the rest, and 0.1.0 leaves that alone.

Whether an alarm is on is not kept here: the caller stores alarms with the events that it sent.
"""

from collections.abc import Mapping
from dataclasses import astuple, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poemflow.engine.drift.alarm import DriftAlarm
from poemflow.engine.drift.baseline import Baseline, Relearning, Segment, SourceHistory
from poemflow.engine.drift.reference import DriftReference
from poemflow.engine.drift.repeats import RepeatFilter
from poemflow.engine.drift.source import SourceState
from poemflow.engine.drift.window import LENGTH, Window

Arrays = Mapping[str, NDArray[Any]]
_SCALARS = ("repeat_count", "seen_at", "run_began")
_DISPERSION = ("design_effects", "effect_limits", "variation")
# In the order of Window's fields; "doubt" is the stored name of `inverse_sizes`.
_WINDOW = [f"window.{name}" for name in ("counts", "expected", "doubt", "sizes", "began")]


def save_window(alarm: DriftAlarm) -> Arrays:
    return dict(zip(_WINDOW, vars(alarm.window).values(), strict=True))


def load_window(alarm: DriftAlarm, checkpoint: Arrays) -> None:
    alarm.window = Window(*(checkpoint[name] for name in _WINDOW))


def save_source(source: SourceState) -> Arrays:
    recent, reference = source.alarm.recent, source.reference
    values = {name: getattr(source, name) for name in ("fresh_count", *_SCALARS)}
    values |= {"recent": recent.rows[-LENGTH:], "recent_times": recent.times[-LENGTH:]}
    values |= {f"repeats.{name}": each for name, each in vars(source.repeats).items()}
    if source.baseline:
        values |= {f"baseline.{n}": getattr(reference, n) for n in ("cuts", "shares", "size")}
    values |= save_window(source.alarm)
    return {name: np.asarray(each) for name, each in values.items()}


def save_history(source: SourceState, geometry: str) -> Arrays:
    """Return a source's segments, and what its checkpoint leaves out of its baseline.

    `geometry` says how the pixels were prepared, for a later bundle to compare.
    """
    segments = source.history.segments
    values: dict[str, Any] = {
        "geometry": geometry,
        "columns": source.columns.names,
        "rows": [each.rows for each in segments],
        "extents": [(each.start, each.began, each.ended) for each in segments],
    }
    if baseline := source.baseline:
        values |= {name: getattr(baseline.reference, name) for name in ("cuts", *_DISPERSION)}
        values |= {"images": baseline.images, "seconds": [baseline.seconds or 0]}
        values["relearning"] = astuple(baseline.relearning) if baseline.relearning else []
    return {name: np.asarray(each) for name, each in values.items()}


def load_source(source: SourceState, checkpoint: Arrays, history: Arrays) -> None:
    """Restore a source in place. `history` is empty if only 0.1.0 has stored it."""
    for name in _SCALARS:
        setattr(source, name, checkpoint[name].item())
    recent = source.alarm.recent
    recent.add(checkpoint["recent"], checkpoint["recent_times"])
    recent.count = int(checkpoint["fresh_count"])
    load_window(source.alarm, checkpoint)
    source.repeats = RepeatFilter(*(checkpoint[f"repeats.{name}"] for name in vars(source.repeats)))
    source.baseline = load_baseline(checkpoint, history)
    stored = zip(history.get("rows", []), history.get("extents", []), strict=True)
    segments = [Segment(rows, int(start), *times) for rows, (start, *times) in stored]
    source.history = SourceHistory(
        [each for each in segments if each.end <= recent.count], bool(history)
    )


def load_baseline(checkpoint: Arrays, history: Arrays) -> Baseline | None:
    if "baseline.cuts" not in checkpoint:
        return None
    cuts, size = checkpoint["baseline.cuts"], int(checkpoint["baseline.size"])
    reference = DriftReference.steady(cuts, checkpoint["baseline.shares"], size)
    if not np.array_equal(history.get("cuts", []), cuts):  # 0.1.0 has made this one
        return Baseline(reference, size, None)
    dispersion: dict[str, Any] = {name: history[name] for name in _DISPERSION}
    reference = replace(reference, **dispersion)
    relearning = Relearning(*history["relearning"].tolist()) if history["relearning"].size else None
    images, seconds = int(history["images"]), history["seconds"].item() or None
    return Baseline(reference, images, seconds, relearning)


def comparable_columns(history: Arrays, geometry: str) -> list[str]:
    """Return the signals of its columns, or none if its pixels may have been prepared otherwise."""
    return history["columns"].tolist() if history and history["geometry"] == geometry else []
