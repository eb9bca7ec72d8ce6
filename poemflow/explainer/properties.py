"""The second opinion: from pixels to the `properties` of an explanation."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Network, Pixels
from poemflow.engine.flows.catalogue import SETS, PropertySet
from poemflow.engine.flows.knowledge import KnowledgeBase
from poemflow.engine.flows.survey import CHUNK, Survey, survey
from poemflow.engine.flows.voting import Committee, Tally
from poemflow.explainer.rationale import nothing_to_check, rationale
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.explanation import Properties
from poemflow.schemas.flows import FlowsSpec

if TYPE_CHECKING:
    from poemflow.bundle import Bundle

RANKED = 3  # classes at most, besides the model's label and the opinion
WORTH_RANKING = 0.01


@dataclass(frozen=True)
class SecondOpinion:
    properties: PropertySet
    network: Network
    committee: Committee
    classes: list[str]
    knows_blank: bool

    @classmethod
    def load(cls, bundle: "Bundle", threads: int) -> "SecondOpinion":
        spec = bundle.manifest.flows
        assert spec is not None
        network = bundle.network("flows", threads)
        return cls.of(spec, network, bundle.arrays("flows"), bundle.manifest.classes)

    @classmethod
    def of(
        cls, spec: FlowsSpec, network: Network, arrays: dict[str, np.ndarray], classes: list[str]
    ) -> "SecondOpinion":
        whole_set = SETS[spec.property_set]
        known = {each.name: each for each in whole_set.properties}
        if unknown := [flow.name for flow in spec.flows if flow.name not in known]:
            raise PoemflowError(
                f"The bundle uses properties that this poemflow lacks ({', '.join(unknown)}); "
                "install the version that fitted it, or fit it again."
            )
        kept = [known[flow.name] for flow in spec.flows]
        counts = dict(arrays)
        class_shares = counts.pop("class_shares")
        committee = Committee(
            spec.vote,
            KnowledgeBase(**counts).effectiveness(spec.effectiveness),
            np.array([each.explainability for each in kept] + [0], np.float32),
            class_shares,
            spec.sharpness,
        )
        return cls(
            replace(whole_set, properties=kept), network, committee, classes, spec.knows_blank
        )

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.properties.properties]

    def probabilities(self, pixels: Pixels) -> Floats:
        """(images, flows, classes), with the flows in the order of `names`."""
        shape = len(pixels), len(self.names), len(self.classes)
        probabilities = np.empty(shape, np.float32)
        for start in range(0, len(pixels), CHUNK):
            rows = slice(start, start + CHUNK)
            probabilities[rows] = self.network(survey(self.properties, pixels[rows]).features)
        return probabilities

    def __call__(
        self, pixels: Pixels, model_scores: Floats, model_labels: Ints
    ) -> list[Properties]:
        opinions: list[Properties] = []
        for start in range(0, len(pixels), CHUNK):
            rows = slice(start, start + CHUNK)
            seen = survey(self.properties, pixels[rows])
            # What flows make of a blank image is guesswork, unless they have learnt from some.
            abstain = seen.blank & (not self.knows_blank)
            tally = self.committee.tally(
                self.network(seen.features), model_scores[rows], model_labels[rows], abstain
            )
            opinions += map(Properties.model_validate, self._worded(seen, tally, abstain.tolist()))
        return opinions

    def _worded(self, seen: Survey, tally: Tally, abstain: list[bool]) -> list[dict[str, Any]]:
        names, classes, subject = self.names, self.classes, self.properties.subject
        heaviest = np.argsort(-tally.weights[:, :-1], axis=1, kind="stable").tolist()
        likeliest = np.argsort(-tally.with_model, axis=1, kind="stable")[:, :RANKED].tolist()
        weights = tally.weights.astype(float).round(3).tolist()
        worded = []
        for row, (votes, opinion) in enumerate(
            zip(tally.votes.tolist(), tally.opinion.tolist(), strict=True)
        ):
            found, prediction = seen.found[row], votes[-1]
            joint = tally.with_model[row].item
            ranked = [label for label in likeliest[row] if joint(label) >= WORTH_RANKING]
            ranked += sorted({prediction, opinion}.difference(ranked), key=joint, reverse=True)
            ranking = []
            for label in ranked:
                if abstain[row]:
                    sentence = nothing_to_check(subject, classes[label])
                else:
                    sentence = rationale(
                        subject,
                        classes[label],
                        [found[flow] for flow in heaviest[row] if votes[flow] == label],
                        is_opinion=label == opinion,
                        is_prediction=label == prediction,
                        without_model=tally.without_model.item(row, label),
                        with_model=joint(label),
                    )
                ranking.append(
                    {
                        "label": classes[label],
                        "confidence": round(joint(label), 3),
                        "explainability": round(tally.explainability.item(row, label), 3),
                        "rationale": sentence,
                    }
                )
            cast = [
                {
                    "property": names[flow],
                    "label": classes[votes[flow]],
                    "weight": weights[row][flow],
                    "found": found[flow],
                }
                for flow in heaviest[row]
            ]
            worded.append(
                {
                    "label": classes[opinion],
                    "agrees": opinion == prediction,
                    "votes": cast,
                    "ranking": ranking,
                }
            )
        return worded
