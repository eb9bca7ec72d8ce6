"""What POEM needs from a method: a code for each image, entries, examples and a map.

Matching, the two topics, Redis, drift and the property flows see only what is declared here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.engine.base.boxes import Boxes
from poemflow.engine.base.entry import Entry
from poemflow.engine.drift.signals import Measures

Box = tuple[int, int, int, int]  # left, top, right and bottom, in pixels


@dataclass(frozen=True, eq=False)
class Encoded:
    """A batch of images after its one pass through the model."""

    pixels: Pixels
    scores: Floats  # (images, classes), not finite where the model has no answer
    labels: Ints
    codes: Floats  # (images, dims), rounded as they are published
    kept: Any  # the method's own, for its later parts; indexed by row like the rest

    def take(self, rows: Sequence[int]) -> Encoded:
        """`rows` ascend, so all of them are this very batch."""
        if len(rows) == len(self.labels):
            return self
        return Encoded(*(column[list(rows)] for column in vars(self).values()))


@dataclass(frozen=True, eq=False)
class ConfirmedExemplar:
    """Another picture to which the model gave an image's label."""

    pixels: Pixels | None  # (height, width, channels); None if they may not be published
    is_real: bool
    reference: str | None = None  # its id, if the bundle holds it as a file


@dataclass(frozen=True)
class Swap:
    """A counterexemplar's recipe: a region of a reference image, blended in."""

    reference: str
    mask: Pixels | None  # (height, width, 1); None for the whole of the reference
    removes: int | None  # the concept of the image's label that fell most
    brings: int | None  # the concept of the new label that rose most
    takes_evidence: bool  # it works by what it takes away, and not only by what it adds


@dataclass(frozen=True)
class ConfirmedCounterexemplar:
    """A change to an image, after which the model gave it another label."""

    pixels: Pixels  # (height, width, channels)
    label: int
    conditions: Boxes  # bounds that the image fails and these pixels meet
    swap: Swap | None = None


@dataclass(frozen=True)
class ConceptEvidence:
    concept: int
    weight: float  # what it adds to the log-odds of the image's label
    box: Box
    patches: list[tuple[str, Box]]  # of reference images, by id


@dataclass(frozen=True)
class Neighbours:
    """What the reference images most like each image say of it."""

    counts: Ints  # (images, classes) by their true labels
    concepts: Ints  # (images,) the strongest in those of the commonest label


class Encoder(Protocol):
    def encode(self, pixels: Pixels) -> Encoded:
        """Classify the images and find their codes, in one call of the model for each."""

    def measure(self, batch: Encoded) -> tuple[Pixels, Measures]:
        """Return the images at the size at which drift sees them, and the method's own signals."""


class EntryBuilder(Protocol):
    def build(self, image: Pixels, code: Floats, label: int) -> Entry:
        """Return an entry whose rule holds for `code`. The same arguments give the same entry."""

    def draft(self, image: Pixels, code: Floats, label: int) -> Entry:
        """Return that entry's rule and its support, without what else is costly to build."""


class ExemplarFinder(Protocol):
    def find(
        self, batch: Encoded, entries: Sequence[Entry], counts: Sequence[int]
    ) -> list[list[ConfirmedExemplar]]:
        """For each image, up to its count of exemplars, unlike it and unlike one another."""


class CounterexemplarFinder(Protocol):
    def find(
        self, batch: Encoded, entries: Sequence[Entry]
    ) -> list[list[ConfirmedCounterexemplar]]:
        """For each image, counterexemplars of different labels, the closest first."""


class SaliencyMapper(Protocol):
    def maps(self, batch: Encoded) -> Floats:
        """Return (images, height, width): what each pixel adds to the log-odds of the label."""


class ConceptFinder(Protocol):
    def find(self, batch: Encoded) -> list[list[ConceptEvidence]]:
        """For each image, the few concepts that count most, by falling weight."""


@dataclass(frozen=True)
class Method:
    dims: int  # of a code
    encoder: Encoder
    entries: EntryBuilder
    exemplars: ExemplarFinder
    counterexemplars: CounterexemplarFinder
    saliency: SaliencyMapper | None  # None: the bundle was fitted without it
    reconstruct: Callable[[Floats], Pixels] | None = None  # draws codes, where they can be drawn
    concepts: ConceptFinder | None = None  # where the code is made of concepts
    neighbours: Callable[[Encoded], Neighbours] | None = None  # a voter for the second opinion
    shares_pixels: bool = True  # its examples' pixels may be published
