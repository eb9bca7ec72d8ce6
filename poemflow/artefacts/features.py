"""What `fit` makes for the features method."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from poemflow.artefacts.references import ReferenceImages
from poemflow.bundle import Bundle, Draft
from poemflow.engine.arrays import Floats, Pixels
from poemflow.engine.base.codes import LabelledCodes
from poemflow.engine.classifier import Classifier
from poemflow.engine.features.concepts import Concepts
from poemflow.engine.features.encoder import FeatureEncoder, Projection
from poemflow.engine.features.evidence import Readout
from poemflow.engine.features.leading import LeadingConcepts, Patches
from poemflow.engine.features.references import NearestExemplars, NeighbourVote, ReferenceTable
from poemflow.engine.features.rules import ConceptRules
from poemflow.engine.features.saliency import Correction, EvidenceMaps
from poemflow.engine.features.swaps import SwapFinder
from poemflow.engine.masking import Refinement
from poemflow.engine.method import Encoded, Method
from poemflow.schemas.manifest import FeaturesSpec
from poemflow.schemas.settings import ExplainSettings


@dataclass(frozen=True)
class SwapCalibration:
    """What `fit` learns of swaps, as SwapFinder's fields of these names."""

    yields: Floats
    offsets: Floats


@dataclass(frozen=True)
class FittedFeatures:
    spec: FeaturesSpec
    readout: Readout
    concepts: Concepts
    projection: Projection
    references: ReferenceTable
    images: ReferenceImages
    calibration: LabelledCodes
    edits: LabelledCodes | None  # more neighbours for the rules
    patches: Patches
    swaps: SwapCalibration
    correction: Correction | None
    refinement: Refinement | None
    fill: Pixels | None  # None if it sways the model by itself
    shares_pixels: bool

    def save(self, draft: Draft) -> None:
        draft.add_arrays("readout", {"weights": self.readout.weights, "bias": self.readout.bias})
        for name in _STORED:
            if part := getattr(self, name):
                draft.add_dataclass(name, part)
        self.images.save(draft)

    @classmethod
    def load(cls, bundle: Bundle, spec: FeaturesSpec) -> Self:
        manifest = bundle.manifest
        return cls(
            spec=spec,
            readout=Readout(spec.pooling, **bundle.arrays("readout")),
            images=ReferenceImages.load(bundle),
            fill=None if manifest.fill_sways else np.array(manifest.fill, np.uint8),
            shares_pixels=manifest.real_exemplars,
            **{
                name: kind(**bundle.arrays(name)) if f"{name}.npz" in manifest.files else None
                for name, kind in _STORED.items()
            },  # type: ignore[arg-type]
        )

    def encoder(self, classifier: Classifier) -> FeatureEncoder:
        parts = self.readout, self.concepts, self.projection
        return FeatureEncoder(classifier, *parts, self.spec.working_size, self.spec.watched_dims)

    def swap_finder(self, classifier: Classifier) -> SwapFinder:
        encoder = self.encoder(classifier)
        return SwapFinder(encoder, self.references, self.images.read, **vars(self.swaps))

    def start(
        self, classifier: Classifier, settings: ExplainSettings, threads: int, device: str
    ) -> Method:
        table = self.references
        maps = EvidenceMaps(
            self.readout, self.correction, self.refinement, classifier, self._backgrounds
        )
        neighbours = table.coded + self.edits if self.edits else table.coded
        return Method(
            dims=len(self.concepts.labels),
            encoder=self.encoder(classifier),
            entries=ConceptRules(self.concepts.labels, neighbours, self.calibration),
            exemplars=NearestExemplars(table, self.images.read if self.shares_pixels else None),
            counterexemplars=self.swap_finder(classifier),
            saliency=maps if self.spec.saliency else None,
            concepts=LeadingConcepts(self.concepts, self.patches, table.ids, maps.cells),
            neighbours=NeighbourVote(table, self.readout.weights.shape[1]),
            shares_pixels=self.shares_pixels,
        )

    def decoder(self) -> None:
        return None

    def _backgrounds(self, batch: Encoded) -> list[Pixels]:
        """The fill or, where that would sway the model, the most alike image of another label."""
        if self.fill is not None:
            return [self.fill] * len(batch.labels)
        table = self.references
        likeness = table.likeness(batch.kept.embeddings)
        rows = np.where(table.labels == batch.labels[:, None], -2, likeness).argmax(axis=1)
        return [self.images.read(name) for name in table.ids[rows].tolist()]


# Each is a dataclass of arrays, in a file of its name.
_STORED = {
    "concepts": Concepts,
    "projection": Projection,
    "references": ReferenceTable,
    "calibration": LabelledCodes,
    "edits": LabelledCodes,
    "patches": Patches,
    "swaps": SwapCalibration,
    "correction": Correction,
    "refinement": Refinement,
}
