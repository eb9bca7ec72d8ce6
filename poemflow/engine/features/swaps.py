"""Counterexemplars: a region of the image, swapped for that of a real image of another label.

After Goyal and others (2019). The two images' evidence predicts what swapping each cell would do,
so the model is asked only to confirm the region, and once more if it has to be widened.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels, Size, gaussian_shares, resized
from poemflow.engine.base.boxes import Boxes, as_published
from poemflow.engine.base.entry import Entry
from poemflow.engine.classifier import NO_LABEL
from poemflow.engine.features.encoder import FeatureEncoder
from poemflow.engine.features.evidence import log_scores
from poemflow.engine.features.references import ReferenceTable, most_alike
from poemflow.engine.masking import blend
from poemflow.engine.method import ConfirmedCounterexemplar, Encoded, Swap

DONORS = 320  # the most alike images of other labels, among which one is chosen
SLACK = 1.0  # log-odds past the boundary to aim for
WIDER = 1.5  # the second try aims this much further past it
LEAST_AREA = 0.03  # a smaller region is lost in its own soft edge
LOCAL_AREA = 0.48  # a region is first kept under half of the picture, if that may do
HOPEFUL_AREA, MOST_AREA = 0.4, 0.8
COMPACT = 0.07  # of the image's side: gains are smoothed over this, so that a region holds together
FIELD = 56  # cells along the longer side, on which a region is drawn
SOFT_EDGE = 1.25  # of those cells
UNSEEN_SEAM = 5  # grey levels
NOTABLE = 0.1  # the least change in a concept's strength that is named


@dataclass(frozen=True)
class Attempt:
    donor: int  # a row of the references
    priority: Floats  # of each place on the field; the region is where it is highest
    area: float
    expected: float  # the fall in the label's lead, by the evidence


@dataclass(frozen=True)
class SwapFinder:
    encoder: FeatureEncoder
    references: ReferenceTable
    read: Callable[[str], Pixels]
    yields: Floats  # (classes,) the share of an expected fall that most swaps achieve
    offsets: Floats  # (classes,) what thresholds add to each label's log-odds

    @cached_property
    def _trusted(self) -> Ints:
        """A reference that the model is known to get wrong would show the wrong thing."""
        table = self.references
        return np.flatnonzero((table.true_labels == table.labels) | (table.true_labels == NO_LABEL))

    def find(
        self, batch: Encoded, entries: Sequence[Entry]
    ) -> list[list[ConfirmedCounterexemplar]]:
        """Return one for each image. The last resort is the donor itself."""
        found: list[list[ConfirmedCounterexemplar]] = [[] for _ in entries]
        attempts = self.plan(batch)
        donors = {row: self.read(self.references.ids[a.donor]) for row, a in attempts.items()}
        for is_last in (False, True):
            if not attempts:
                break
            masks, edited = self.ask(batch, attempts, donors)
            failed = {}
            for place, (row, attempt) in enumerate(attempts.items()):
                edit = edited.take([place])
                if edit.labels[0] != batch.labels[row] and np.isfinite(edit.scores).all():
                    shown = edit.pixels[0], int(edit.labels[0]), edit.codes[0]
                    found[row] = [self._confirmed(batch, row, attempt.donor, masks[place], *shown)]
                elif is_last:
                    table, donor = self.references, attempt.donor
                    shown = donors[row], int(table.labels[donor]), table.codes[donor]
                    found[row] = [self._confirmed(batch, row, donor, None, *shown)]
                else:
                    failed[row] = self._widened(attempt, edit, int(batch.labels[row]))
            attempts = failed
        return found

    def plan(self, batch: Encoded) -> dict[int, Attempt]:
        """By row: the donor that needs the least area and matches its colours best."""
        table, attempts = self.references, {}
        colours = cell_colours(batch.pixels, batch.kept.grid)
        for row, likeness in enumerate(table.likeness(batch.kept.embeddings)):
            label = int(batch.labels[row])
            donors = most_alike(
                likeness, self._trusted[table.labels[self._trusted] != label], DONORS
            )
            if not len(donors):
                continue
            priorities, areas, expected = self._regions(batch.take([row]), label, donors, 1)
            lowest = np.sort(priorities)[np.arange(len(donors)), -_counts(areas, priorities)]
            inside = priorities >= lowest[:, None]
            differences = np.abs(table.colours[donors] - colours[row].astype(np.float32))
            summed = (inside[:, None].astype(np.float32) @ differences)[:, 0]
            seams = summed.mean(axis=1) / inside.sum(axis=1)
            best = int(((areas + LEAST_AREA) * np.sqrt(seams + UNSEEN_SEAM)).argmin())
            field = _on_field(priorities[best], batch.kept.grid, batch.pixels.shape[1:3])
            area = min(areas[best], LOCAL_AREA)
            attempts[row] = Attempt(
                int(donors[best]), field, area, expected[best] * area / areas[best]
            )
        return attempts

    def ask(
        self, batch: Encoded, attempts: dict[int, Attempt], donors: dict[int, Pixels]
    ) -> tuple[list[Pixels], Encoded]:
        """Return each attempt's mask, and what the model makes of the swapped image."""
        masks = [_mask(attempt, batch.pixels.shape[1:3]) for attempt in attempts.values()]
        edits = [blend(batch.pixels[r], donors[r], m) for r, m in zip(attempts, masks, strict=True)]
        return masks, self.encoder.encode(np.array(edits))

    def lead(self, scores: Floats, label: int, rivals: Ints) -> Floats:
        """Return by how much one image's label leads each rival, in log-odds."""
        logits = log_scores(scores) + self.offsets
        return logits[label] - logits[rivals]

    def _regions(
        self, image: Encoded, label: int, donors: Ints, eagerness: float
    ) -> tuple[Floats, Floats, Floats]:
        """For each donor, return its cells' priorities, the area that is needed, and its effect."""
        table, evidence = self.references, np.nan_to_num(image.kept.evidence[0].T)
        rivals = table.labels[donors]
        gains = evidence[label] - evidence[rivals]
        gains += table.evidence_for(donors, rivals) - table.evidence_for(donors, rivals * 0 + label)
        priorities = gains @ gaussian_shares(image.kept.grid, image.kept.grid, COMPACT)
        totals = np.take_along_axis(gains, np.argsort(-priorities), axis=1).cumsum(axis=1)
        lead = np.nan_to_num(self.lead(image.scores[0], label, rivals)).clip(min=0)
        reached = totals >= (eagerness * (lead + SLACK) / self.yields[label])[:, None]
        counts = np.where(reached.any(axis=1), reached.argmax(axis=1) + 1, gains.shape[1])
        areas = np.maximum(counts / gains.shape[1], LEAST_AREA)
        return priorities, areas, totals[np.arange(len(donors)), _counts(areas, gains) - 1]

    def _widened(self, attempt: Attempt, edit: Encoded, label: int) -> Attempt:
        """Add to the region where the swapped image still has evidence for its label."""
        [priority], [more], _ = self._regions(edit, label, np.array([attempt.donor]), WIDER)
        field = _on_field(priority, edit.kept.grid, edit.pixels.shape[1:3])
        field[_region(attempt)] = field.max() + 1
        area = attempt.area + max(more, attempt.area / 3)
        most = LOCAL_AREA if attempt.area < HOPEFUL_AREA else MOST_AREA
        return replace(attempt, priority=field, area=min(area, most))

    def _confirmed(
        self,
        batch: Encoded,
        row: int,
        donor: int,
        mask: Pixels | None,
        pixels: Pixels,
        label: int,
        code: Floats,
    ) -> ConfirmedCounterexemplar:
        before, labels = batch.codes[row], self.encoder.concepts.labels
        change = code - before
        removes = _largest(-change * (labels == batch.labels[row]))
        brings = _largest(change * (labels == label))
        middle = as_published((before + code) / 2)
        conditions = Boxes(np.full_like(code, -np.inf), np.full_like(code, np.inf))
        if removes is not None:
            conditions.high[removes] = middle[removes]
        if brings is not None:
            conditions.low[brings] = middle[brings]
        lost, gained = (abs(change[labels == each].sum()) for each in (batch.labels[row], label))
        table = self.references
        swap = Swap(
            reference=str(table.ids[donor]),
            mask=mask,
            removes=removes,
            brings=brings,
            takes_evidence=removes is not None and bool(2 * lost >= gained),
        )
        return ConfirmedCounterexemplar(pixels, label, conditions, swap)


def cell_colours(pixels: Pixels, grid: Size) -> Pixels:
    """Return (images, cells, channels)."""
    return resized(pixels, grid).reshape(len(pixels), -1, pixels.shape[3])


def _counts(areas: Floats, cells: Floats) -> Ints:
    return np.ceil(areas * cells.shape[1] - 1e-3).astype(np.int64)


def _largest(changes: Floats) -> int | None:
    return int(changes.argmax()) if changes.max() >= NOTABLE else None


def _on_field(priority: Floats, grid: Size, size: Size) -> Floats:
    height, width = (max(1, round(side * FIELD / max(size))) for side in size)
    field = cv2.resize(priority.reshape(grid), (width, height), interpolation=cv2.INTER_CUBIC)
    return np.asarray(field, np.float32)


def _region(attempt: Attempt) -> np.ndarray:
    flat = attempt.priority.ravel()
    region = np.zeros(flat.size, bool)
    count = max(1, round(attempt.area * flat.size))
    region[np.argpartition(flat, -count)[-count:]] = True
    return region.reshape(attempt.priority.shape)


def _mask(attempt: Attempt, size: Size) -> Pixels:
    soft = cv2.GaussianBlur(_region(attempt) * np.uint8(255), (0, 0), SOFT_EDGE)
    return resized(np.asarray(soft, np.uint8)[None, ..., None], size)[0]
