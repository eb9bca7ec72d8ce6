"""Chooses a set of properties, trains its flows, and measures them on held-out images."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.engine.flows.catalogue import SETS
from poemflow.engine.flows.findings import Bytes
from poemflow.engine.flows.knowledge import KnowledgeBase
from poemflow.engine.flows.voting import Committee
from poemflow.schemas.flows import FlowOptions, FlowScore, FlowsSpec, LabelSource, PropertySetName
from poemflow.training.flows.calibration import best_sharpness
from poemflow.training.flows.examples import Examples
from poemflow.training.flows.graph import Classifiers
from poemflow.training.flows.mlp import train_mlps
from poemflow.training.flows.svm import MOST_EXAMPLES, train_svms
from poemflow.training.progress import Progress

VIEWS = 8  # jittered copies of each image
MOST_VIEWS = 200_000
TRIAL_VIEWS = 10_000
MOST_HELD = 10_000
TRIAL_HELD = 2000
BLOCK = 10_000


@dataclass(frozen=True)
class FittedFlows:
    spec: FlowsSpec
    networks: dict[str, bytes]
    arrays: dict[str, np.ndarray]


@dataclass(frozen=True)
class _Course:
    """What every candidate learns from, and is examined on."""

    train: Examples
    held: Examples
    held_model_scores: Floats
    labelled_by: LabelSource
    seed: int
    progress: Progress


def train_flows(
    pixels: Pixels,
    labels: Ints,
    held_pixels: Pixels,
    held_labels: Ints,
    held_model_scores: Floats,
    class_count: int,
    labelled_by: LabelSource,
    options: FlowOptions,
    seed: int,
    progress: Progress,
) -> FittedFlows | None:
    """None if the options ask for no properties, or if no flow does better than chance."""
    if options.properties == "none":
        return None
    course = _Course(
        Examples(pixels, labels, class_count),
        Examples(held_pixels, held_labels, class_count),
        held_model_scores,
        labelled_by,
        seed,
        progress,
    )
    views = min(VIEWS * len(labels), MOST_VIEWS)
    if options.properties != "auto":
        return _fit(course, options.properties, options, views, MOST_HELD, "Learning properties")
    quick = options.model_copy(update={"flow_classifier": "mlp"})
    trials = {
        name: _fit(course, name, quick, min(views, TRIAL_VIEWS), TRIAL_HELD, f"Trying {name}")
        for name in SETS
    }
    scores = {name: trial.spec.accuracy for name, trial in trials.items() if trial}
    if not scores:
        return None
    winner = max(scores, key=scores.__getitem__)
    fitted = trials[winner]
    if views > TRIAL_VIEWS or options != quick:
        fitted = _fit(course, winner, options, views, MOST_HELD, "Learning properties")
    return fitted and replace(fitted, spec=fitted.spec.model_copy(update={"trial": scores}))


def _fit(
    course: _Course,
    name: PropertySetName,
    options: FlowOptions,
    views: int,
    most_held: int,
    title: str,
) -> FittedFlows | None:
    properties, train = SETS[name], course.train
    random = np.random.default_rng(course.seed)
    blanks = []

    def blocks(rows: Ints, jitter: bool) -> Iterator[tuple[Bytes, Ints]]:
        for block in course.progress.track(np.array_split(rows, -(-len(rows) // BLOCK)), title):
            features, any_blank = train.features(properties, block, random if jitter else None)
            blanks.append(any_blank)
            yield features, train.labels[block]

    if options.flow_classifier == "svm":
        [(features, labels)] = blocks(
            train.draw(min(len(train.labels), MOST_EXAMPLES), random), False
        )
        classifiers: Classifiers = train_svms(features.swapaxes(0, 1), labels, train.class_count)
    else:
        classifiers = train_mlps(
            blocks(train.draw(views, random), True),
            views,
            len(properties.properties),
            train.class_count,
            course.seed,
        )
    rows = np.sort(random.permutation(len(course.held.labels))[:most_held])
    labels, model_scores = course.held.labels[rows], course.held_model_scores[rows]
    probabilities = classifiers.probabilities(course.held.features(properties, rows)[0])
    useful = KnowledgeBase.of(probabilities, labels).beats_chance()
    if not useful.any():
        return None
    probabilities = probabilities[:, useful]
    knowledge = KnowledgeBase.of(np.concatenate([probabilities, model_scores[:, None]], 1), labels)
    effectiveness, shares = knowledge.effectiveness(options.effectiveness), train.class_shares()
    committee = Committee(
        options.vote, effectiveness, np.ones(len(effectiveness), np.float32), shares
    )
    sharpness = best_sharpness(committee.evidence(probabilities), labels, np.log(shares))
    tally = replace(committee, sharpness=sharpness).tally(
        probabilities, model_scores, model_scores.argmax(1), np.zeros(len(rows), bool)
    )
    names = np.array([each.name for each in properties.properties])
    spec = FlowsSpec(
        property_set=name,
        trial={},
        flows=[
            FlowScore(name=n, accuracy=a)
            for n, a in zip(names[useful].tolist(), knowledge.accuracies(), strict=False)
        ],
        dropped=names[~useful].tolist(),
        classifier=options.flow_classifier,
        effectiveness=options.effectiveness,
        vote=options.vote,
        labelled_by=course.labelled_by,
        knows_blank=any(blanks),
        sharpness=sharpness,
        accuracy=float((tally.opinion == labels).mean()),
    )
    networks = {"flows": classifiers.keep(useful).to_onnx()}
    return FittedFlows(spec, networks, {**vars(knowledge), "class_shares": shares})
