"""Measures trained flows on held-out images: the knowledge base, and which flows to keep."""

from dataclasses import dataclass, replace

import numpy as np

from poemflow.engine.arrays import Floats, Ints
from poemflow.engine.flows.catalogue import SETS
from poemflow.engine.flows.knowledge import KnowledgeBase
from poemflow.engine.flows.voting import Committee
from poemflow.schemas.flows import FlowOptions, FlowScore, FlowsSpec, LabelSource, PropertySetName
from poemflow.training.flows.calibration import best_sharpness
from poemflow.training.flows.examples import Examples
from poemflow.training.flows.graph import Classifiers

USUAL_BLANKS = 0.005  # blank images are evidence where the reference has this share of them


@dataclass(frozen=True)
class FittedFlows:
    spec: FlowsSpec
    networks: dict[str, bytes]
    arrays: dict[str, np.ndarray]


@dataclass(frozen=True)
class Exam:
    held: Examples
    model_scores: Floats
    class_shares: Floats
    labelled_by: LabelSource
    options: FlowOptions

    def sit(
        self, name: PropertySetName, classifiers: Classifiers, rows: Ints
    ) -> FittedFlows | None:
        """Examine on the held-out images in `rows`. None if no flow beats chance."""
        labels, model_scores = self.held.labels[rows], self.model_scores[rows]
        options = self.options
        seen = self.held.survey(SETS[name], rows)
        probabilities = classifiers.probabilities(seen.features)
        useful = KnowledgeBase.of(probabilities, labels).beats_chance()
        if not useful.any():
            return None
        probabilities = probabilities[:, useful]
        with_model = np.concatenate([probabilities, model_scores[:, None]], axis=1)
        knowledge = KnowledgeBase.of(with_model, labels)
        committee = calibrated(options, knowledge, self.class_shares, probabilities, labels)
        opinions = committee.tally(probabilities, model_scores, model_scores.argmax(axis=1)).opinion
        names = np.array([each.name for each in SETS[name].properties])
        scores = zip(names[useful].tolist(), knowledge.accuracies()[:-1], strict=True)
        spec = FlowsSpec(
            property_set=name,
            flows=[FlowScore(name=flow, accuracy=accuracy) for flow, accuracy in scores],
            dropped=names[~useful].tolist(),
            classifier=options.flow_classifier,
            effectiveness=options.effectiveness,
            vote=options.vote,
            labelled_by=self.labelled_by,
            knows_blank=bool(seen.blank.mean() >= USUAL_BLANKS),
            sharpness=committee.sharpness,
            accuracy=float(np.mean(opinions == labels)),
        )
        arrays = {**vars(knowledge), "class_shares": self.class_shares}
        return FittedFlows(spec, {"flows": classifiers.keep(useful).to_onnx()}, arrays)


def calibrated(
    options: FlowOptions,
    knowledge: KnowledgeBase,
    class_shares: Floats,
    probabilities: Floats,
    labels: Ints,
) -> Committee:
    """A committee whose pooled confidence matches its accuracy on these images."""
    effectiveness = knowledge.effectiveness(options.effectiveness)
    unrated = np.zeros(len(effectiveness), np.float32)  # explainability has no say in who wins
    committee = Committee(options.vote, effectiveness, unrated, class_shares)
    sharpness = best_sharpness(committee.evidence(probabilities), labels, np.log(class_shares))
    return replace(committee, sharpness=sharpness)
