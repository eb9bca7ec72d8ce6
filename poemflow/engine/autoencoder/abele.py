"""ABELE (Guidotti, Monreale, Matwin and Pedreschi, 2019): build the entry for one image.

Unlike the paper, the neighbourhood is sampled rather than bred, holds real reference codes too,
and is labelled on edits of the image rather than on bare decodings.
"""

from dataclasses import dataclass, replace

import numpy as np

from poemflow.engine.arrays import Floats, Pixels
from poemflow.engine.autoencoder.exemplars import draw_pool
from poemflow.engine.autoencoder.space import LatentSpace, Plausibility
from poemflow.engine.base.boxes import Boxes
from poemflow.engine.base.codes import LabelledCodes
from poemflow.engine.base.entry import Entry
from poemflow.engine.base.rules import Branch, bare_entry, bounding_box
from poemflow.engine.classifier import NO_LABEL, Classifier
from poemflow.engine.sampling import seeded_by
from poemflow.schemas.manifest import AbeleSpec

RULE_DEPTH = 8


@dataclass(frozen=True)
class Abele:
    classifier: Classifier
    space: LatentSpace
    plausibility: Plausibility
    reference: LabelledCodes  # trees learn from these
    calibration: LabelledCodes  # precision is counted on these
    spec: AbeleSpec

    def build(self, image: Pixels, code: Floats, label: int) -> Entry:
        """`image` is (height, width, channels). The same arguments give the same entry."""
        random = seeded_by(code.tobytes())
        entry, branch, real = self._grow(image, code, label, random)
        counters = dict(branch.counter_rules(real))
        members = real.codes[real.labels == label]
        candidates = draw_pool(entry.rule, members, self.spec.pool_draws, random)
        return replace(
            entry,
            counter_rules=Boxes(
                np.array([c.low for c in counters.values()], np.float32).reshape(-1, len(code)),
                np.array([c.high for c in counters.values()], np.float32).reshape(-1, len(code)),
            ),
            counter_labels=np.array(list(counters), np.int64),
            pool=self._confirmed(candidates, label),
        )

    def draft(self, image: Pixels, code: Floats, label: int) -> Entry:
        return self._grow(image, code, label, seeded_by(code.tobytes()))[0]

    def _grow(
        self, image: Pixels, code: Floats, label: int, random: np.random.Generator
    ) -> tuple[Entry, Branch, LabelledCodes]:
        """Return the entry's rule, the branch that gave it, and the real neighbours."""
        real = self.reference.around(code, label, self.spec.real_neighbours)
        neighbours = real + self._edits(image, code, real, random)
        branch = Branch.grow(code, label, neighbours, RULE_DEPTH)
        box = bounding_box(np.vstack([code, neighbours.codes]))
        return bare_entry(code, label, box, branch.region & box, self.calibration), branch, real

    def _edits(
        self, image: Pixels, code: Floats, real: LabelledCodes, random: np.random.Generator
    ) -> LabelledCodes:
        """Step from the code towards real neighbours, and ask the model about the edited image."""
        count = self.spec.synthetic_neighbours
        targets = random.choice(real.codes, count)
        codes = code + random.random((count, 1), np.float32) * (targets - code)
        codes = codes[self.plausibility.accepts(codes, np.tile(code, (count, 1)))]
        labels = self.classifier.labels(
            self.space.edit(image, self.space.decoder(code[None]), codes)
        )
        return LabelledCodes(codes[labels != NO_LABEL], labels[labels != NO_LABEL])

    def _confirmed(self, candidates: Floats, label: int) -> Floats:
        codes = candidates[self.plausibility.accepts(candidates)][: self.spec.pool_size]
        return codes[self.classifier.labels(self.space.render(codes)) == label]
