"""The second opinion: from pixels to a vote, and to its reasons in a sentence.

The reasoning is the flows', not the model's, and is worded so.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Network, Pixels
from poemflow.engine.flows.catalogue import SETS, PropertySet
from poemflow.engine.flows.extraction import CHUNK, extract_features
from poemflow.engine.flows.knowledge import KnowledgeBase
from poemflow.engine.flows.voting import Ensemble, Tally
from poemflow.engine.method import Neighbours
from poemflow.engine.wording import listed, percent, rounded
from poemflow.schemas.concepts import ConceptProfile
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.explanation import LEAST_WEIGHT, Properties
from poemflow.schemas.flows import FlowsSpec

RANKED = 3  # classes at most, besides the model's label and the opinion
WORTH_RANKING = 0.01
MOST_REASONS = 4
NEIGHBOURS = "alike_references"  # the name of that voter


@dataclass(frozen=True)
class SecondOpinion:
    properties: PropertySet
    network: Network
    ensemble: Ensemble
    classes: list[str]
    knows_blank: bool
    hears_neighbours: bool

    @classmethod
    def of(
        cls,
        spec: FlowsSpec,
        network: Network,
        knowledge: KnowledgeBase,
        class_shares: Floats,
        trust: Floats | None,
        classes: list[str],
    ) -> SecondOpinion:
        whole_set = SETS[spec.property_set]
        known = {each.name: each for each in whole_set.properties}
        if unknown := [flow.name for flow in spec.flows if flow.name not in known]:
            raise PoemflowError(
                f"The bundle uses properties that this poemflow lacks ({', '.join(unknown)}); "
                "install the version that fitted it, or fit it again."
            )
        kept = [known[flow.name] for flow in spec.flows]
        explainability = [each.explainability for each in kept] + [1] * spec.hears_neighbours
        ensemble = Ensemble(
            spec.vote,
            knowledge.effectiveness(spec.effectiveness),
            np.array([*explainability, 0], np.float32),  # the model comes last
            class_shares,
            spec.sharpness,
            trust,
        )
        properties = replace(whole_set, properties=kept)
        return cls(properties, network, ensemble, classes, spec.knows_blank, spec.hears_neighbours)

    @property
    def names(self) -> list[str]:
        flows = [each.name for each in self.properties.properties]
        return [*flows, NEIGHBOURS] if self.hears_neighbours else flows

    def probabilities(self, pixels: Pixels) -> Floats:
        """Return (images, flows, classes), with the flows in the order of `names`."""
        chunks = (extract_features(self.properties, pixels[rows]) for rows in _chunks(len(pixels)))
        return np.concatenate([self.network(chunk.features) for chunk in chunks])

    def __call__(
        self,
        pixels: Pixels,
        model_scores: Floats,
        model_labels: Ints,
        neighbours: Neighbours | None = None,
        concepts: Sequence[ConceptProfile] = (),
    ) -> list[Properties | None]:
        """Return an opinion of each image; None of a blank one, unless flows learnt from some."""
        opinions: list[Properties | None] = []
        for rows in _chunks(len(pixels)):
            seen = extract_features(self.properties, pixels[rows])
            probabilities, found = self.network(seen.features), seen.found
            if neighbours:
                counts, shown = neighbours.counts[rows], neighbours.concepts[rows].tolist()
                probabilities = with_neighbours(probabilities, counts)
                said = map(
                    _neighbours_words, counts, (concepts[each].name for each in shown), strict=True
                )
                found = [(*own, more) for own, more in zip(found, said, strict=True)]
            tally = self.ensemble.tally(probabilities, model_scores[rows], model_labels[rows])
            for opinion, is_blank in zip(self._worded(tally, found), seen.blank, strict=True):
                opinions.append(None if is_blank and not self.knows_blank else opinion)
        return opinions

    def _worded(self, tally: Tally, found: list[tuple[str, ...]]) -> Iterator[Properties]:
        # Plain lists and one validation an image: this loop costs as much as all the classifiers.
        names, classes = self.names, self.classes
        heaviest = (-tally.weights[:, :-1]).argsort(axis=1, kind="stable").tolist()
        likeliest = (-tally.with_model).argsort(axis=1, kind="stable")[:, :RANKED].tolist()
        weights = rounded(tally.weights)
        for row, choices in enumerate(tally.votes.tolist()):
            opinion, prediction = tally.opinion.item(row), choices[-1]
            votes = [
                {
                    "property": names[flow],
                    "label": classes[choices[flow]],
                    "weight": weights[row][flow],
                    "found": found[row][flow],
                }
                for flow in heaviest[row]
            ]
            confidence = tally.with_model[row].item
            ranked = [label for label in likeliest[row] if confidence(label) >= WORTH_RANKING]
            ranked += sorted({prediction, opinion}.difference(ranked), key=confidence, reverse=True)
            counted = [vote for vote in votes if vote["weight"] >= LEAST_WEIGHT]
            ranking = [self._ranked(tally, row, label, counted) for label in ranked]
            verdict = {"label": classes[opinion], "agrees": opinion == prediction}
            yield Properties.model_validate(verdict | {"votes": votes, "ranking": ranking})

    def _ranked(
        self, tally: Tally, row: int, label: int, votes: list[dict[str, Any]]
    ) -> dict[str, Any]:
        name, confidence = self.classes[label], tally.with_model.item(row, label)
        sentence = rationale(
            self.properties.subject,
            name,
            [vote["found"] for vote in votes if vote["label"] == name],
            is_opinion=label == tally.opinion.item(row),
            is_prediction=label == tally.votes.item(row, -1),
            without_model=tally.without_model.item(row, label),
            with_model=confidence,
        )
        return {
            "label": name,
            "confidence": round(confidence, 3),
            "explainability": round(tally.explainability.item(row, label), 3),
            "rationale": sentence,
        }


def with_neighbours(probabilities: Floats, counts: Ints) -> Floats:
    """Add the nearest references' labels, (images, classes), as one more flow."""
    smoothed = counts + np.float32(1 / counts.shape[1])  # one more neighbour, of any label
    shares = (smoothed / smoothed.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.concatenate([probabilities, shares[:, None]], axis=1)


def _neighbours_words(counts: Ints, concept: str) -> str:
    return f"{counts.max()} of the {counts.sum()} most alike reference images (rich in [{concept}])"


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + CHUNK) for start in range(0, count, CHUNK)]


def _sureness(confidence: float) -> str:
    level = "low" if confidence < 0.25 else "high" if confidence > 0.75 else "medium"
    return f"{level} confidence, {percent(confidence)}"


def rationale(
    subject: str,
    label: str,
    reasons: Sequence[str],
    *,
    is_opinion: bool,
    is_prediction: bool,
    without_model: float,
    with_model: float,
) -> str:
    """Word the case for `label`. `reasons` is what its counting voters found, weightiest first."""
    grounds = listed(list(dict.fromkeys(reasons))[:MOST_REASONS]) if reasons else None
    if is_opinion:
        verb = "also reads" if is_prediction else "reads"
        grounds = grounds or "its properties taken together"
    else:
        verb = "finds signs of" if grounds else "finds no one property that points to"
    sentence = f"A separate check of the {subject} {verb} {label} ({_sureness(without_model)})"
    sentence += f", from {grounds}." if grounds else "."
    if is_prediction and not is_opinion:
        sentence = f"The model reads {label}. {sentence}"
    if percent(with_model) != percent(without_model):
        sentence += f" Counting the model too, it is {percent(with_model)}."
    return sentence
