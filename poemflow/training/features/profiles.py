"""Describes each concept from the reference images: its patches, its place, and its dangers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import cv2
import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels, Size, cell_means
from poemflow.engine.classifier import NO_LABEL
from poemflow.engine.features.concepts import Assignment, Concepts, patch_box
from poemflow.engine.features.leading import Patches
from poemflow.engine.features.references import ReferenceTable
from poemflow.engine.sampling import place_in_class
from poemflow.engine.wording import percent, place_of
from poemflow.schemas.concepts import ConceptCatalogue, ConceptProfile
from poemflow.schemas.explanation import Patch

MOST_PATCHES = 4096  # in all
PATCHES_EACH = 4, 48
SHOWN = 8
FEWEST_IMAGES = 8  # that a concept must lead before it is suspected
COMPARED = 8  # images in which a repeated mark is looked for
COMPARED_SIDE = 112
# The level from which each sign makes a concept a suspect:
REPEATED = 0.25  # correlation between its patches, beyond that with other labels' images
FIXED = 0.6  # of its evidence that lies where other evidence is sparse
WRONG = 0.25  # of the images that it leads, beyond the model's usual share of errors


def choose_patches(
    assignment: Assignment, directions: np.ndarray, table: ReferenceTable, concepts: Concepts
) -> Patches:
    """Take each concept's most typical strong cells, one an image, and none from a copy."""
    count = len(concepts.labels)
    each = int(np.clip(MOST_PATCHES // count, *PATCHES_EACH))
    fits = (assignment.likeness * np.sqrt(assignment.strengths)).ravel()
    order = np.argsort(-fits, kind="stable")
    owners, images = assignment.concepts.ravel()[order], order // assignment.concepts.shape[1]
    keys = owners * len(table.labels) + table.originals[images]
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    chosen = firsts[place_in_class(owners[firsts]) < each]
    chosen = chosen[owners[chosen].argsort(kind="stable")]
    cells = order[chosen] % assignment.concepts.shape[1]
    return Patches(owners[chosen], images[chosen], cells, directions[images[chosen], cells])


@dataclass(frozen=True)
class Profiler:
    concepts: Concepts
    assignment: Assignment
    table: ReferenceTable
    patches: Patches
    read: Callable[[str], Pixels]
    classes: list[str]
    grid: Size
    size: Size

    def catalogue(self) -> ConceptCatalogue:
        numbers = place_in_class(self.concepts.labels) + 1
        return ConceptCatalogue(
            concepts=list(map(self._profile, range(len(numbers)), numbers, strict=True))
        )

    @cached_property
    def _leaders(self) -> Ints:
        """For each image, the strongest concept of its label, or -1."""
        own = self.table.codes * (self.concepts.labels == self.table.labels[:, None])
        return np.where(own.max(axis=1) > 0, own.argmax(axis=1), -1)

    @cached_property
    def _places(self) -> Floats:
        """(concepts, cells): the evidence of each concept in each cell, over all images."""
        cells = self.assignment.concepts.shape[1]
        bins = (self.assignment.concepts * cells + np.arange(cells)).ravel()
        sums = np.bincount(
            bins, self.assignment.strengths.ravel(), len(self.concepts.labels) * cells
        )
        return sums.reshape(-1, cells).astype(np.float32)

    def _profile(self, concept: int, number: int) -> ConceptProfile:
        table, label = self.table, self.concepts.labels[concept]
        led = np.flatnonzero(self._leaders == concept)
        evidence = table.codes[table.labels == label].sum(axis=0) * (self.concepts.labels == label)
        judged = led[table.true_labels[led] != NO_LABEL]
        errors = int((table.true_labels[judged] != label).sum())
        places = self._places[concept] / (self._places[concept].sum() + 1e-12)
        [patches] = (self.patches.concepts == concept).nonzero()
        signs = []
        if len(led) >= FEWEST_IMAGES:
            signs = sorted(self._signs(concept, patches, places, errors, len(judged)), reverse=True)
        return ConceptProfile(
            id=concept,
            name=f"{self.classes[label]} {number}",
            label=self.classes[label],
            share=round(float(evidence[concept] / (evidence.sum() + 1e-12)), 3),
            usual_strength=round(float(np.median(table.codes[led, concept]) if len(led) else 0), 3),
            leads=len(led),
            errors=errors if len(judged) else None,
            labelled=len(judged),
            places=places.reshape(self.grid).astype(float).round(4).tolist(),
            suspicion=round(float(np.linalg.norm([max(0, level) for level, _ in signs], 4)), 2)
            if signs
            else 0,
            reasons=[reason for level, reason in signs if level >= 1],
            examples=[
                Patch(
                    id=table.ids.item(self.patches.references[at]),
                    box=patch_box(self.patches.cells.item(at), self.grid, self.size),
                )
                for at in patches[:SHOWN]
            ],
        )

    def _signs(
        self, concept: int, patches: Ints, places: Floats, errors: int, judged: int
    ) -> Iterator[tuple[float, str]]:
        """Yield each sign of a shortcut: its level, where 1 is suspect, and its words."""
        yield (
            self._repetition(self.concepts.labels[concept], patches[:COMPARED]) / REPEATED,
            "The very same mark recurs from image to image, as a sticker or a watermark does.",
        )
        others = self._places.sum(axis=0) - self._places[concept]
        elsewhere = float((places - others / (others.sum() + 1e-12)).clip(min=0).sum())
        where = place_of(cell_means(places.reshape(1, *self.grid), 3)[0].tolist())
        yield elsewhere / FIXED, f"It keeps to one part of the frame{where and f', {where}'}."
        if judged >= FEWEST_IMAGES:
            truth = self.table.true_labels
            usually = np.mean((truth != self.table.labels)[truth != NO_LABEL])
            yield (
                (errors / judged - usually - judged**-0.5 / 2) / WRONG,
                f"The model is wrong for {errors} of the {judged} labelled images that it leads, "
                f"and for {percent(usually)} of all.",
            )

    def _repetition(self, label: int, patches: Ints) -> float:
        """How much better a patch is found in its fellows than in other labels' images."""
        others = np.flatnonzero(self.table.labels != label)[: len(patches)]
        if len(patches) < COMPARED or len(others) < COMPARED:
            return 0
        own = [self._edges(row) for row in self.patches.references[patches]]
        strangers = list(map(self._edges, others.tolist()))
        templates = []
        for picture, cell in zip(own, self.patches.cells[patches].tolist(), strict=True):
            left, top, right, bottom = patch_box(cell, self.grid, picture.shape[:2])
            margin = (right - left) // 6
            templates.append(
                picture[top + margin : bottom - margin, left + margin : right - margin]
            )

        def found(pictures: list[Floats]) -> float:
            pairs = permutations(range(COMPARED), 2)
            matches = (
                cv2.matchTemplate(pictures[a], templates[b], cv2.TM_CCORR_NORMED)
                for a, b in pairs
                if (a - b) % COMPARED < 4
            )
            return float(np.median([match.max() for match in matches]))

        return found(own) - found(strangers)

    def _edges(self, row: int) -> Floats:
        image = self.read(self.table.ids[row]).astype(np.float32)
        scale = COMPARED_SIDE / max(self.size)
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return np.asarray(small - cv2.GaussianBlur(small, (0, 0), 2), np.float32)
