"""Where to look for counterexemplars: straight lines in the latent space, past a counter-rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from poemflow.engine.arrays import Floats, Ints
from poemflow.engine.autoencoder.space import Landmarks
from poemflow.engine.base.boxes import Boxes
from poemflow.engine.base.entry import Entry
from poemflow.engine.classifier import NO_LABEL
from poemflow.schemas.settings import ExplainSettings

OVERSHOOT = 1.5  # the last step lies this far along the way to the real image


def step_past(codes: Floats, failed: Boxes, margin: float) -> Floats:
    """Move the failing dimensions to their thresholds ± margin."""
    return np.minimum(np.maximum(codes, failed.low + margin), failed.high - margin)


@dataclass(frozen=True)
class Routes:
    """One for each image and counter-rule. Every code on it meets the conditions that it failed."""

    labels: Ints  # (images, rules)
    failed: Boxes  # (images, rules, dims)
    start: Floats  # (images, rules, dims)
    end: Floats

    def __getitem__(self, index: Any) -> Routes:
        return Routes(**{name: column[index] for name, column in vars(self).items()})

    def at(self, where: tuple[Ints, Ints], shares: Floats) -> Floats:
        start = self.start[where]
        return start + shares[:, None] * (self.end[where] - start)


def plan_routes(
    codes: Floats, entries: Sequence[Entry], landmarks: Landmarks, settings: ExplainSettings
) -> Routes:
    """Each image's routes come shortest first."""
    # Where an entry has fewer counter-rules than another, the padding sorts last.
    widest = max(1, *(len(entry.counter_labels) for entry in entries))
    labels = np.full((len(codes), widest), NO_LABEL)
    low, high = np.zeros((2, *labels.shape, codes.shape[1]), np.float32)
    for row, entry in enumerate(entries):
        own = row, slice(len(entry.counter_labels))
        labels[own] = entry.counter_labels
        low[own], high[own] = entry.counter_rules.low, entry.counter_rules.high

    origins = codes[:, None]
    failed = Boxes(low, high).failed_by(origins)
    start = step_past(origins, failed, settings.epsilon)
    if settings.towards_reference:
        way = landmarks.nearest(codes, labels) - origins
        end = step_past(origins + OVERSHOOT * way, failed, settings.epsilon)
    else:
        end = step_past(origins, failed, settings.epsilon * settings.max_steps)
    spans = end - origins
    lengths = np.where(labels == NO_LABEL, np.inf, np.vecdot(spans, spans))
    order = np.arange(len(codes))[:, None], lengths.argsort(axis=1, kind="stable")
    return Routes(labels, failed, start, end)[order]
