"""Counterexemplars: small edits of an image that the model labels otherwise.

POEM steps the failing dimensions past a counter-rule's thresholds, one model call a step. Here
the steps also head for a real image of the other label, are tried coarse to fine, and all
images' tries share each call.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from poemflow.engine.arrays import Floats, Ints
from poemflow.engine.autoencoder.routes import Routes, plan_routes, step_past
from poemflow.engine.autoencoder.search import Find, Round, Search
from poemflow.engine.autoencoder.space import LatentSpace, Plausibility
from poemflow.engine.base.entry import Entry
from poemflow.engine.classifier import NO_LABEL, Classifier
from poemflow.engine.method import ConfirmedCounterexemplar, Encoded
from poemflow.schemas.settings import ExplainSettings

PROTOTYPE_TRIES, PROTOTYPES = 48, 8


_Found = list[list[ConfirmedCounterexemplar]]
_Answer = tuple[float, Find | None]  # the lead of the image's label, and the edit if it has another
IMPLAUSIBLE: _Answer = np.nan, None


class EditFinder:
    """Finds counterexemplars among edits through the decoder."""

    def __init__(
        self,
        classifier: Classifier,
        space: LatentSpace,
        plausibility: Plausibility,
        settings: ExplainSettings,
    ) -> None:
        self._classifier, self._space, self._plausibility = classifier, space, plausibility
        self._settings = settings
        self._last_step = settings.max_steps - 1
        self._prototypes = cache(self._find_prototypes)

    def find(self, batch: Encoded, entries: Sequence[Entry]) -> _Found:
        settings = self._settings
        routes = plan_routes(batch.codes, entries, self._plausibility.landmarks, settings)
        plan = partial(Search.widening, wanted=settings.counterexemplar_count)
        results = self._search(batch, entries, routes, plan)
        rows = [
            row for row, own in enumerate(results) if not own and len(entries[row].counter_labels)
        ]
        if rows and settings.towards_reference:
            faded = self._fading(batch.take(rows), [entries[r] for r in rows], routes[rows, :1])
            for row, found in zip(rows, faded, strict=True):
                results[row] = found
        return results

    def _fading(self, images: Encoded, entries: Sequence[Entry], routes: Routes) -> _Found:
        """The last resort, for a label that rests on detail which no code holds, such as a crack.

        The image's own detail fades out on the way to a clear example of the other label.
        """
        ends = []
        for code, label in zip(images.codes, routes.labels[:, 0].tolist(), strict=True):
            prototypes = self._prototypes(label)
            ends.append(prototypes[np.square(prototypes - code).sum(axis=1).argmin()])
        end = step_past(np.array(ends)[:, None], routes.failed, self._settings.epsilon)
        routes = replace(routes, end=end)
        return self._search(images, entries, routes, Search.from_the_end, fades=True)

    def _find_prototypes(self, label: int) -> Floats:
        """The reference codes of a label whose bare decodings the model is surest of."""
        codes = self._plausibility.landmarks.codes[label, :PROTOTYPE_TRIES]
        scores = self._classifier.scores(self._space.render(codes))
        confirmed = int((self._classifier.decide(scores) == label).sum())
        surest = np.argsort(-scores[:, label], kind="stable")
        return codes[surest[: np.clip(confirmed // 2, 1, PROTOTYPES)]]

    def _search(
        self,
        images: Encoded,
        entries: Sequence[Entry],
        routes: Routes,
        plan: Callable[[Search], Iterator[Round]],
        fades: bool = False,
    ) -> _Found:
        searches = [
            Search(len(entry.counter_labels), self._last_step, lead)
            for entry, lead in zip(entries, _leads(images.scores, images.labels), strict=True)
        ]
        plans = [filter(None, plan(search)) for search in searches]
        while tries := [(row, *one) for row, own in enumerate(plans) for one in next(own, ())]:
            answers = self._try(images, routes, np.array(tries), fades)
            for place, (row, route, step) in enumerate(tries):
                searches[row].record(route, step, *answers.get(place, IMPLAUSIBLE))
        results = []
        for row, search in enumerate(searches):
            by_label: dict[int, Find] = {}
            for find in sorted(search.finds.values()):
                by_label.setdefault(find.label, find)
            closest = list(by_label.values())[: self._settings.counterexemplar_count]
            results.append(
                [
                    ConfirmedCounterexemplar(f.pixels, f.label, routes.failed[row, f.route])
                    for f in closest
                ]
            )
        return results

    def _try(self, images: Encoded, routes: Routes, tries: Ints, fades: bool) -> dict[int, _Answer]:
        """`tries` is (tries, 3): image, route and step. Returns answers by their place in it."""
        rows = tries[:, 0]
        shares = (tries[:, 2] / self._last_step).astype(np.float32)
        codes = routes.at((rows, tries[:, 1]), shares)
        [places] = self._plausibility.accepts(codes, images.codes[rows]).nonzero()
        if not len(places):
            return {}
        rows, detail = rows[places], 1 - shares[places] if fades else None
        originals = images.pixels[rows]
        edits = self._space.edit(originals, images.kept[rows], codes[places], detail)
        scores, own_labels = self._classifier.scores(edits), images.labels[rows]
        labels, leads = self._classifier.labels_of(scores), _leads(scores, own_labels)
        change = np.subtract(edits, originals, dtype=np.float32).reshape(-1, images.pixels[0].size)
        distances = np.vecdot(change, change).tolist()
        finds = map(
            Find,
            distances,
            *tries[places, 1:].T.tolist(),
            leads,
            edits,
            labels.tolist(),
            strict=True,
        )
        return {
            place: (find.lead, None if find.label in (own, NO_LABEL) else find)
            for place, find, own in zip(places.tolist(), finds, own_labels.tolist(), strict=True)
        }


@np.errstate(all="ignore")
def _leads(scores: Floats, labels: Ints) -> list[float]:
    """Return the log-odds of each label against its strongest rival."""
    own, rivals = (np.arange(len(labels)), labels), scores.copy()
    rivals[own] = 0
    return np.log(scores[own] / np.maximum.reduce(rivals, axis=1)).tolist()
