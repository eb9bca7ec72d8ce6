"""Compares two bundles on the same images: their labels, their errors and their evidence."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count

import numpy as np

from poemflow.engine.arrays import Floats, resized
from poemflow.engine.classifier import NO_LABEL
from poemflow.evaluation.maps import correlation
from poemflow.explainer.explainer import Explainer
from poemflow.explainer.jobs import Job, Miss
from poemflow.images.labels import read_labels
from poemflow.images.sets import ImageSet
from poemflow.report.comparison import ExplanationPair
from poemflow.report.overlay import map_values
from poemflow.report.templating import number, out_of
from poemflow.schemas.comparison import (
    BundleComparison,
    ClassChange,
    ComparedBundle,
    LabelChange,
    MovedEvidence,
)
from poemflow.schemas.errors import BadInput, PoemflowError
from poemflow.schemas.evaluation import LeftOut
from poemflow.schemas.explanation import Explanation

MAP_GRID = 8, 8  # maps are compared this coarsely, since models differ in their finest detail
MOVED_BELOW = 0.5  # of correlation
SHOWN_CHANGES, SHOWN_MOVES = 100, 20


@dataclass(frozen=True)
class ComparedImage:
    """One image, as each bundle reads it."""

    id: str
    jobs: Sequence[Job | BadInput]  # the old bundle's, and the new one's
    true_label: str | None = None


@dataclass(frozen=True)
class _LabelPair:
    id: str
    old: str
    new: str
    true_label: str | None
    hits: tuple[bool, bool]
    similarity: float  # NaN unless the label stayed and both have a map

    @property
    def is_fixed(self) -> bool:
        return self.old != self.new == self.true_label

    @property
    def is_broken(self) -> bool:
        return self.new != self.old == self.true_label


_Notable = list[tuple[float, int, ComparedImage, _LabelPair]]  # a heap, the least notable first


class BundleComparer:
    """Takes images in batches, and keeps the pixels of only those that a page would show."""

    def __init__(self, old: Explainer, new: Explainer) -> None:
        self.explainers = old.frozen(), new.frozen()
        self.batch_size = min(old.batch_size, new.batch_size)
        before, after = (each.bundle.manifest.classes for each in self.explainers)
        if set(before).isdisjoint(after):
            raise PoemflowError(
                f"the bundles name no class alike (one has {before[0]!r}, the other {after[0]!r}); "
                "fit both with the same --classes"
            )
        self.classes = list(dict.fromkeys(after + before))
        self._label_pairs: list[_LabelPair] = []
        self._left_out: list[LeftOut] = []
        self._lost = 0
        self._arrivals = count()
        self._changes: _Notable = []
        self._moves: _Notable = []

    def cases(
        self, images: ImageSet, labels: str | None, column: str | None
    ) -> Iterator[ComparedImage]:
        """Read image files for both bundles; once, if they see them alike."""
        truth = read_labels(labels, images, self.classes, column)
        indices = [NO_LABEL] * len(images) if truth is None else truth.tolist()
        geometries = [each.model.spec.geometry for each in self.explainers]
        threads = self.explainers[0].threads
        for start in range(0, len(images), self.batch_size):
            rows = range(len(images))[start : start + self.batch_size]
            read = {each: images.pictures(rows, each, threads) for each in set(geometries)}
            for row, *pictures in zip(rows, *(read[each] for each in geometries), strict=True):
                id = images.ids[row]
                jobs = [each if isinstance(each, BadInput) else Job(id, each) for each in pictures]
                yield ComparedImage(
                    id, jobs, None if indices[row] == NO_LABEL else self.classes[indices[row]]
                )

    def run(self, cases: Iterable[ComparedImage], may_end_early: bool = False) -> None:
        """Compare the images. If it `may_end_early`, Ctrl-C ends the reading and nothing else."""
        batch = []
        with suppress(*[KeyboardInterrupt] * may_end_early):
            for case in cases:
                batch.append(case)
                if len(batch) == self.batch_size:
                    full, batch = batch, []
                    self._add(full)
        self._add(batch)

    def result(self, image_set: list[str], strays: Sequence[LeftOut] = ()) -> BundleComparison:
        if not (label_pairs := self._label_pairs):
            why = f"; {self._left_out[0].id}: {self._left_out[0].reason}" if self._left_out else ""
            raise PoemflowError(f"there are no images to compare{why}")
        by_class = defaultdict[str | None, Counter[str]](Counter)
        for each in label_pairs:
            by_class[each.true_label].update(
                images=1,
                old_right=int(each.old == each.true_label),
                new_right=int(each.new == each.true_label),
                fixed=int(each.is_fixed),
                broken=int(each.is_broken),
            )
        old, new = (
            ComparedBundle(
                bundle=explainer.bundle.id,
                model=explainer.bundle.manifest.model.id,
                right=sum(counts[right] for counts in by_class.values()),
                hits=sum(each.hits[side] for each in label_pairs),
            )
            for side, (explainer, right) in enumerate(
                zip(self.explainers, ["old_right", "new_right"], strict=True)
            )
        )
        moved = [
            MovedEvidence(id=each.id, label=each.new, similarity=round(each.similarity, 3))
            for each in label_pairs
            if each.similarity < MOVED_BELOW
        ]
        return BundleComparison(
            old=old,
            new=new,
            compared_at=datetime.now(UTC).replace(microsecond=0),
            image_set=image_set,
            images=len(label_pairs),
            left_out=[*strays, *self._left_out],
            lost=self._lost,
            changed=[
                LabelChange(id=each.id, old=each.old, new=each.new)
                for each in label_pairs
                if each.old != each.new
            ],
            labelled=sum(each.true_label is not None for each in label_pairs),
            fixed=[each.id for each in label_pairs if each.is_fixed],
            broken=[each.id for each in label_pairs if each.is_broken],
            true_classes={
                name: ClassChange(**by_class[name]) for name in self.classes if name in by_class
            },
            maps_compared=sum(not math.isnan(each.similarity) for each in label_pairs),
            moved=sorted(moved, key=lambda each: each.similarity),
        )

    def pairs(self) -> list[ExplanationPair]:
        """Explain the most notable images whole, with both bundles: changes, and then moves."""
        kept = [*sorted(self._changes, reverse=True), *sorted(self._moves, reverse=True)]
        explained = self._explain([case for _, _, case, _ in kept], is_whole=True)
        return [
            ExplanationPair(old, new, label_pair.true_label, label_pair.similarity)
            for (*_, label_pair), (old, new) in zip(kept, explained, strict=True)
            if isinstance(old, Explanation) and isinstance(new, Explanation)
        ]

    def _add(self, cases: Sequence[ComparedImage]) -> None:
        for case, (old, new) in zip(cases, self._explain(cases, is_whole=False), strict=True):
            if isinstance(old, Explanation) and isinstance(new, Explanation):
                self._record(case, old, new)
            elif isinstance(old, Explanation):
                self._lost += 1
                self._left_out.append(LeftOut(id=case.id, reason=f"with the new bundle, {new}"))
            else:
                which = "with the old bundle, " * isinstance(new, Explanation)
                self._left_out.append(LeftOut(id=case.id, reason=f"{which}{old}"))

    def _explain(
        self, cases: Sequence[ComparedImage], is_whole: bool
    ) -> Iterator[tuple[Explanation | Miss | BadInput, ...]]:
        """Yield each case's two results. A map alone needs no entry, so none is built for it."""
        sides = []
        for side, explainer in enumerate(self.explainers):
            inputs = [case.jobs[side] for case in cases]
            jobs = [
                replace(job, parts=None if is_whole else frozenset(["saliency"]))
                for job in inputs
                if isinstance(job, Job)
            ]
            results = iter(explainer.process(jobs, "build").results)
            sides.append([next(results) if isinstance(job, Job) else job for job in inputs])
        return zip(*sides, strict=True)

    def _record(self, case: ComparedImage, old: Explanation, new: Explanation) -> None:
        labels = old.prediction.label, new.prediction.label
        similarity = map_similarity(old, new) if labels[0] == labels[1] else math.nan
        hits = old.match.hit, new.match.hit
        label_pair = _LabelPair(case.id, *labels, case.true_label, hits, similarity)
        self._label_pairs.append(label_pair)
        if labels[0] != labels[1]:
            # What broke comes first, and then the changes of which both models are surest.
            rank = label_pair.is_broken + old.prediction.confidence * new.prediction.confidence
            heap, room = self._changes, SHOWN_CHANGES
        elif similarity < MOVED_BELOW:
            rank, heap, room = -similarity, self._moves, SHOWN_MOVES
        else:
            return
        keep = heapq.heappush if len(heap) < room else heapq.heappushpop
        keep(heap, (rank, -next(self._arrivals), case, label_pair))


def map_similarity(old: Explanation, new: Explanation) -> float:
    """Return the correlation of two saliency maps, over the part of the image that both saw."""
    regions = np.array([old.input.region, new.input.region])
    shared = np.stack([regions[:, :2].max(axis=0), regions[:, 2:].min(axis=0)])
    maps: list[Floats] = []
    for explanation, region in zip((old, new), regions, strict=True):
        if explanation.saliency is None:
            return math.nan
        values = map_values(explanation.saliency)
        corners = (shared - region[:2]) / (region[2:] - region[:2]) * values.shape[::-1]
        left, top, right, bottom = np.rint(corners).astype(int).ravel()
        if not (seen := values[top:bottom, left:right]).size:
            return math.nan
        maps.append(resized(seen[None], MAP_GRID)[0])
    return correlation(*maps)


def objections(
    comparison: BundleComparison, max_drop: float, max_changed: float | None
) -> list[str]:
    """Say why the new model should not be rolled out; nothing if it passes."""
    found, changed = [], len(comparison.changed)
    if comparison.lost:
        found.append(f"It fails on {number(comparison.lost, 'image')} that the old one answers.")
    if max_changed is not None and changed / comparison.images > max_changed:
        found.append(f"It changes {out_of(changed, comparison.images)} of the labels.")
    total = comparison.labelled
    if total and (comparison.old.right - comparison.new.right) / total > max_drop:
        before, after = (out_of(each.right, total) for each in (comparison.old, comparison.new))
        found.append(f"Its accuracy falls from {before} to {after}.")
    # A sign test for each class, the stricter the more classes there are.
    deviations = math.sqrt(2 * math.log(10 * len(comparison.true_classes) or 1))
    for name, each in comparison.true_classes.items():
        drop = each.broken - each.fixed
        by_chance = deviations * math.sqrt(each.broken + each.fixed)
        if drop / each.images > max_drop and drop > by_chance:
            before, after = out_of(each.old_right, each.images), out_of(each.new_right, each.images)
            found.append(f"Its recall of {name} falls from {before} to {after}.")
    return found
