"""Counterexemplars: small edits of an image that the model labels otherwise.

POEM steps the failing dimensions past a counter-rule's thresholds, one model call a step. Here
the steps also head for a real image of the other label, are tried coarse to fine, and all
images' tries share each call.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from poemflow.engine.abele import Abele
from poemflow.engine.arrays import Bools, Floats, Ints, Pixels
from poemflow.engine.boxes import Boxes
from poemflow.engine.classifier import NO_LABEL
from poemflow.engine.entry import Entry
from poemflow.engine.routes import Routes, plan_routes, step_past
from poemflow.schemas.settings import ExplainSettings

FIRST_TRIES = (0.3, 0.6)  # shares of the way, on the nearest counter-rules
LATER_TRIES = (0.6, 1.0)  # on every counter-rule, for images that still have none
HALVINGS = 2
PROTOTYPE_TRIES, PROTOTYPES = 48, 8


@dataclass(frozen=True)
class Counterexemplar:
    pixels: Pixels  # (height, width, channels)
    label: int  # what the model said of these very pixels
    conditions: Boxes  # the bounds of its counter-rule that the image fails


@dataclass(frozen=True)
class _Images:
    pixels: Pixels
    codes: Floats
    decodings: Floats
    labels: Ints

    def __getitem__(self, rows: Ints) -> "_Images":
        return _Images(**{name: column[rows] for name, column in vars(self).items()})


class CounterexemplarFinder:
    def __init__(self, abele: Abele, settings: ExplainSettings) -> None:
        self._abele, self._settings = abele, settings
        self._prototypes = cache(self._find_prototypes)

    def find(
        self, pixels: Pixels, codes: Floats, decodings: Floats, entries: Sequence[Entry]
    ) -> list[list[Counterexemplar]]:
        """For each image, counterexemplars of different labels, closest first."""
        settings = self._settings
        images = _Images(pixels, codes, decodings, np.array([entry.label for entry in entries]))
        routes = plan_routes(codes, entries, self._abele.plausibility.landmarks, settings)
        search = _Search(images, routes, self._abele, settings.max_steps, fades=False)
        nearest = np.arange(routes.open.shape[1]) < settings.counterexemplar_count
        for share in FIRST_TRIES:
            search.attempt(nearest & ~search.found, share)
        for share in LATER_TRIES:
            search.attempt(routes.open & ~search.found.any(axis=1, keepdims=True), share)
        search.close_in(HALVINGS)
        results = search.results(settings.counterexemplar_count)

        rows = np.flatnonzero(~search.found.any(axis=1) & routes.open[:, 0])
        if len(rows) and settings.towards_reference:
            for row, found in zip(rows, self._fading(images[rows], routes[rows, :1]), strict=True):
                results[row] = found
        return results

    def _fading(self, images: _Images, routes: Routes) -> list[list[Counterexemplar]]:
        """The last resort, for a label that rests on detail which no code holds, such as a crack.

        The image's own detail fades out on the way to a clear example of the other label.
        """
        ends = []
        for code, label in zip(images.codes, routes.labels[:, 0].tolist(), strict=True):
            prototypes = self._prototypes(label)
            ends.append(prototypes[np.square(prototypes - code).sum(axis=1).argmin()])
        end = step_past(np.array(ends)[:, None], routes.failed, self._settings.epsilon)
        steps = self._settings.max_steps
        search = _Search(images, replace(routes, end=end), self._abele, steps, fades=True)
        search.attempt(routes.open, 1.0)
        search.close_in(HALVINGS + 1)
        return search.results(1)

    def _find_prototypes(self, label: int) -> Floats:
        """The reference codes of a label whose bare decodings the model is surest of."""
        codes = self._abele.plausibility.landmarks.codes[label, :PROTOTYPE_TRIES]
        scores = self._abele.classifier.scores(self._abele.space.render(codes))
        confirmed = int((self._abele.classifier.decide(scores) == label).sum())
        surest = np.argsort(-scores[:, label], kind="stable")
        return codes[surest[: np.clip(confirmed // 2, 1, PROTOTYPES)]]


class _Search:
    """What is known of each route: a step that changes the label, and an earlier one that fails."""

    def __init__(self, images: _Images, routes: Routes, abele: Abele, steps: int, fades: bool):
        self._images, self._routes, self._abele = images, routes, abele
        self._last_step, self._fades = steps - 1, fades
        self._best: dict[tuple[int, int], tuple[Pixels, int]] = {}
        self._distances = np.full(routes.open.shape, np.inf, np.float32)
        self._found_at = np.zeros(routes.open.shape, np.int64)
        self._failed_at = np.full(routes.open.shape, -1)
        self.found = np.zeros(routes.open.shape, bool)

    def attempt(self, chosen: Bools, share: float) -> None:
        self._try(chosen, np.full(self.found.shape, round(share * self._last_step)))

    def close_in(self, halvings: int) -> None:
        """Bring each image's closest counterexemplar closer still."""
        for _ in range(halvings):
            closest = self._distances == self._distances.min(axis=1, keepdims=True)
            self._try(self.found & closest, (self._failed_at + self._found_at) // 2)

    def _try(self, chosen: Bools, steps: Ints) -> None:
        """Try the chosen routes at the given steps, in one call of the model."""
        images, rules = np.nonzero(chosen & self._routes.open & (steps > self._failed_at))
        if not len(images):
            return
        earlier = self._failed_at.copy()
        self._failed_at[images, rules] = steps[images, rules]
        shares = (steps[images, rules] / self._last_step).astype(np.float32)
        codes = self._routes.at((images, rules), shares)
        plausible = self._abele.plausibility.accepts(codes, self._images.codes[images])
        images, rules = images[plausible], rules[plausible]

        originals, detail = self._images[images], 1 - shares[plausible] if self._fades else None
        edit = self._abele.space.edit
        edits = edit(originals.pixels, originals.decodings, codes[plausible], detail)
        labels = self._abele.classifier.labels(edits)
        changed = (labels != originals.labels) & (labels != NO_LABEL)
        where, edits = (images[changed], rules[changed]), edits[changed]
        change = np.subtract(edits, originals.pixels[changed], dtype=np.float32)
        change = change.reshape(-1, self._images.pixels[0].size)
        self._distances[where] = np.vecdot(change, change)
        self.found[where] = True
        self._found_at[where], self._failed_at[where] = steps[where], earlier[where]
        for image, rule, pixels, label in zip(*where, edits, labels[changed].tolist(), strict=True):
            self._best[int(image), int(rule)] = pixels, label

    def results(self, most: int) -> list[list[Counterexemplar]]:
        results = []
        orders = self._distances.argsort(axis=1, kind="stable").tolist()
        for image, (order, count) in enumerate(zip(orders, self.found.sum(axis=1), strict=True)):
            by_label: dict[int, Counterexemplar] = {}
            for rule in order[:count]:
                pixels, label = self._best[image, rule]
                if label not in by_label and len(by_label) < most:
                    failed = self._routes.failed[image, rule]
                    by_label[label] = Counterexemplar(pixels, label, failed)
            results.append(list(by_label.values()))
        return results
