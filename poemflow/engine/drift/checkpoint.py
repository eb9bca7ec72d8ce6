"""A source's or the whole stream's part of the detector, as plain arrays and back.

Whether an alarm is on is not kept here: the caller stores alarms with the events that it sent.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poemflow.engine.drift.features import Reference
from poemflow.engine.drift.repeats import Repeats
from poemflow.engine.drift.source import Source
from poemflow.engine.drift.watch import Watch
from poemflow.engine.drift.window import Window

Arrays = Mapping[str, NDArray[Any]]
_SCALARS = ("fresh_count", "repeat_count", "seen_at", "run_began")


def save_watch(watch: Watch) -> Arrays:
    return _flatten("window", watch.window)


def load_watch(watch: Watch, arrays: Arrays) -> None:
    watch.window = Window(**_pick("window", arrays))


def save_source(source: Source) -> Arrays:
    names = ("recent", "recent_times", *_SCALARS)
    return {
        **{name: np.asarray(getattr(source, name)) for name in names},
        **save_watch(source.watch),
        **_flatten("repeats", source.repeats),
        **(_flatten("baseline", source.baseline) if source.baseline else {}),
    }


def load_source(source: Source, arrays: Arrays) -> None:
    for name in _SCALARS:
        setattr(source, name, arrays[name].item())
    source.recent, source.recent_times = arrays["recent"], arrays["recent_times"]
    load_watch(source.watch, arrays)
    source.repeats = Repeats(**_pick("repeats", arrays))
    if baseline := _pick("baseline", arrays):
        source.baseline = Reference(baseline["cuts"], baseline["shares"], int(baseline["size"]))


def _flatten(prefix: str, part: Window | Repeats | Reference) -> Arrays:
    return {f"{prefix}.{name}": np.asarray(value) for name, value in vars(part).items()}


def _pick(prefix: str, arrays: Arrays) -> Arrays:
    return {
        name.removeprefix(f"{prefix}."): arrays[name]
        for name in arrays
        if name.startswith(f"{prefix}.")
    }
