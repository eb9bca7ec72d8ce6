"""Counterexemplars: small edits of an image that the model labels otherwise.

POEM steps the failing dimensions past a counter-rule's thresholds, one model call a step. Here
the steps also head for a real image of the other label, are tried coarse to fine, and all
images' tries share each call.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poemflow.engine.abele import Abele
from poemflow.engine.arrays import Bools, Floats, Ints, Pixels
from poemflow.engine.boxes import Boxes
from poemflow.engine.classifier import NO_LABEL
from poemflow.engine.entry import Entry
from poemflow.engine.reference import Landmarks
from poemflow.schemas.settings import ExplainSettings

OVERSHOOT = 1.5  # the last step lies this far along the way to the real image
FIRST_TRIES = (0.3, 0.6)  # shares of the steps, on the nearest counter-rules
LATER_TRIES = (0.6, 1.0, 0.15, 0.8, 0.45)  # on every counter-rule, for images still without
HALVINGS = 2


@dataclass(frozen=True)
class Counterexemplar:
    pixels: Pixels  # (height, width, channels)
    label: int  # what the model said of these very pixels
    conditions: Boxes  # the bounds of its counter-rule that the image fails


def step_past(codes: Floats, failed: Boxes, margin: float) -> Floats:
    """Move the failing dimensions to their thresholds ± margin."""
    return np.clip(codes, failed.low + margin, failed.high - margin)


def find_counterexemplars(
    pixels: Pixels,
    codes: Floats,
    decodings: Floats,
    entries: Sequence[Entry],
    abele: Abele,
    settings: ExplainSettings,
) -> list[list[Counterexemplar]]:
    """For each image, counterexemplars of different labels, closest first."""
    routes = _plan_routes(codes, entries, abele.plausibility.landmarks, settings)
    labels = np.array([entry.label for entry in entries])
    search = _Search(pixels, codes, decodings, labels, routes, abele)

    def step(share: float) -> Ints:
        return np.full(routes.open.shape, round(share * routes.last_step))

    nearest = routes.open & (np.arange(routes.open.shape[1]) < settings.counterexemplar_count)
    for share in FIRST_TRIES:
        search.attempt(nearest & ~search.found, step(share))
    for share in LATER_TRIES:
        search.attempt(routes.open & ~search.found.any(axis=1, keepdims=True), step(share))
    for _ in range(HALVINGS):
        closest = search.found & (search.distances == search.distances.min(axis=1, keepdims=True))
        middle = (search.failed_at + search.found_at) // 2
        search.attempt(closest & (middle > search.failed_at), middle)
    return search.results(settings.counterexemplar_count)


@dataclass(frozen=True)
class _Routes:
    """For each image and counter-rule, a straight line that satisfies the failed conditions."""

    open: Bools  # (images, rules)
    failed: Boxes  # (images, rules, dims)
    start: Floats  # (images, rules, dims)
    end: Floats
    last_step: int

    def at(self, where: tuple[Ints, ...], steps: Ints) -> Floats:
        share = (steps / self.last_step).astype(np.float32)[:, None]
        return self.start[where] + share * (self.end[where] - self.start[where])


def _plan_routes(
    codes: Floats, entries: Sequence[Entry], landmarks: Landmarks, settings: ExplainSettings
) -> _Routes:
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
    return _Routes(present[order], failed[order], start[order], end[order], settings.max_steps - 1)


class _Search:
    """What is known of each route: a step that changes the label, and an earlier one that fails."""

    def __init__(
        self,
        pixels: Pixels,
        codes: Floats,
        decodings: Floats,
        labels: Ints,
        routes: _Routes,
        abele: Abele,
    ) -> None:
        self._pixels, self._decodings, self._labels = pixels, decodings, labels
        self._routes, self._abele = routes, abele
        self._limits = abele.plausibility.limits(codes)
        shape = routes.open.shape
        self._best: dict[tuple[int, int], tuple[Pixels, int]] = {}
        self.found = np.zeros(shape, bool)
        self.distances = np.full(shape, np.inf, np.float32)
        self.found_at = np.zeros(shape, np.int64)
        self.failed_at = np.full(shape, -1, np.int64)

    def attempt(self, chosen: Bools, steps: Ints) -> None:
        """Try the chosen routes at the given steps, in one call of the model."""
        images, rules = np.nonzero(chosen)
        if not len(images):
            return
        earlier = self.failed_at.copy()
        self.failed_at[chosen] = steps[chosen]
        codes = self._routes.at((images, rules), steps[chosen])
        least, radius = self._limits
        plausible = self._abele.plausibility.accepts(codes, (least[images], radius[images]))
        images, rules, codes = images[plausible], rules[plausible], codes[plausible]

        originals = self._pixels[images]
        edits = self._abele.space.edit(originals, self._decodings[images], codes)
        labels = self._abele.classifier.labels(edits)
        changed = (labels != self._labels[images]) & (labels != NO_LABEL)
        where, edits = (images[changed], rules[changed]), edits[changed]
        change = (edits - originals[changed].astype(np.float32)).reshape(-1, self._pixels[0].size)
        self.distances[where] = np.vecdot(change, change)
        self.found[where] = True
        self.found_at[where] = steps[where]
        self.failed_at[where] = np.where(earlier[where] < steps[where], earlier[where], -1)
        routes = zip(where[0].tolist(), where[1].tolist(), strict=True)
        self._best.update(
            zip(routes, zip(edits, labels[changed].tolist(), strict=True), strict=True)
        )

    def results(self, most: int) -> list[list[Counterexemplar]]:
        results = []
        orders = self.distances.argsort(axis=1, kind="stable").tolist()
        for image, (order, count) in enumerate(zip(orders, self.found.sum(axis=1), strict=True)):
            by_label: dict[int, Counterexemplar] = {}
            for rule in order[:count]:
                pixels, label = self._best[image, rule]
                if label not in by_label and len(by_label) < most:
                    failed = self._routes.failed[image, rule]
                    by_label[label] = Counterexemplar(pixels, label, failed)
            results.append(list(by_label.values()))
        return results
