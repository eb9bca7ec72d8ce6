"""Where to look for counterexemplars: straight lines in the latent space, past a counter-rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from poemflow.engine.arrays import Bools, Floats, Ints
from poemflow.engine.boxes import Boxes
from poemflow.engine.entry import Entry
from poemflow.engine.reference import Landmarks
from poemflow.schemas.settings import ExplainSettings

OVERSHOOT = 1.5  # the last step lies this far along the way to the real image


def step_past(codes: Floats, failed: Boxes, margin: float) -> Floats:
    """Move the failing dimensions to their thresholds ± margin."""
    return np.clip(codes, failed.low + margin, failed.high - margin)


@dataclass(frozen=True)
class Routes:
    """One for each image and counter-rule. Every code on it meets the conditions that it failed."""

    open: Bools  # (images, rules); an entry with fewer counter-rules leaves the last ones closed
    labels: Ints  # (images, rules)
    failed: Boxes  # (images, rules, dims)
    start: Floats  # (images, rules, dims)
    end: Floats

    def __getitem__(self, index: Any) -> "Routes":
        return Routes(**{name: column[index] for name, column in vars(self).items()})

    def at(self, where: tuple[Ints, Ints], shares: Floats) -> Floats:
        return self.start[where] + shares[:, None] * (self.end[where] - self.start[where])


def plan_routes(
    codes: Floats, entries: Sequence[Entry], landmarks: Landmarks, settings: ExplainSettings
) -> Routes:
    """Each image's routes come shortest first."""
    counts = np.array([len(entry.counter_labels) for entry in entries])
    present = np.arange(max(1, counts.max())) < counts[:, None]
    labels = np.zeros(present.shape, np.int64)
    low, high = np.zeros((2, *present.shape, codes.shape[1]), np.float32)
    labels[present] = np.concatenate([entry.counter_labels for entry in entries])
    low[present] = np.concatenate([entry.counter_rules.low for entry in entries])
    high[present] = np.concatenate([entry.counter_rules.high for entry in entries])

    origins = codes[:, None]
    failed = Boxes(low, high).failed_by(origins)
    start = step_past(origins, failed, settings.epsilon)
    if settings.towards_reference:
        way = landmarks.nearest(codes, labels) - origins
        end = step_past(origins + OVERSHOOT * way, failed, settings.epsilon)
    else:
        end = step_past(origins, failed, settings.epsilon * settings.max_steps)
    lengths = np.where(present, np.vecdot(end - origins, end - origins), np.inf)
    order = np.arange(len(codes))[:, None], lengths.argsort(axis=1, kind="stable")
    return Routes(present, labels, failed, start, end)[order]
