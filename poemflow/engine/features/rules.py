"""Entries whose rules a person can read: a few conditions, each on the strength of a concept."""

from dataclasses import dataclass

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.engine.base.boxes import Boxes
from poemflow.engine.base.codes import LabelledCodes
from poemflow.engine.base.entry import Entry
from poemflow.engine.base.rules import bare_entry, short_rule

MOST_CONDITIONS = 4
NEIGHBOURS = 800  # with the image's label, and as many without


@dataclass(frozen=True)
class ConceptRules:
    concept_labels: Ints
    reference: LabelledCodes  # trees learn from these
    calibration: LabelledCodes  # precision is counted on these

    def build(self, image: Pixels, code: Floats, label: int) -> Entry:
        """A rule asks for enough of its label's concepts, and for little of any other's."""
        neighbours = self.reference.around(code, label, NEIGHBOURS)
        rising = self.concept_labels == label
        rule = short_rule(code, label, neighbours, MOST_CONDITIONS, rising)
        everywhere = Boxes(np.full_like(code, -np.inf), np.full_like(code, np.inf))
        return bare_entry(code, label, everywhere, rule, self.calibration)

    draft = build
