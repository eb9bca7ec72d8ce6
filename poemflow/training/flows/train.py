"""Chooses a set of properties in a short trial, and trains its flows."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from poemflow.artefacts.flows import FittedFlows
from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.engine.classifier import NO_LABEL
from poemflow.engine.flows.catalogue import SETS, SMALL_SIDE
from poemflow.engine.flows.ink import are_drawings
from poemflow.engine.method import Method
from poemflow.engine.sampling import classes_in_turn
from poemflow.progress import Progress
from poemflow.schemas.flows import FlowOptions, LabelSource, PropertySetName
from poemflow.training.base import encode_all
from poemflow.training.flows.examples import ExampleSet
from poemflow.training.flows.graph import Classifiers
from poemflow.training.flows.mlp import train_mlps
from poemflow.training.flows.svm import MOST_EXAMPLES, train_svms
from poemflow.training.flows.validation import Validation
from poemflow.training.trainer import FitContext

VIEWS, LARGE_VIEWS = 8, 4  # jittered copies of each image
FEWEST_LABELLED = 10  # calibration images; with fewer, the model's labels are learnt
MOST_VIEWS, MOST_HELD = 240_000, 10_000  # a view takes 2 KB of memory
TRIAL_VIEWS, TRIAL_HELD = 10_000, 2000
MOST_SCORES = 2_000_000  # held-out images times classes: each flow keeps that many in memory
BLOCK = 10_000


def fit_flows(
    context: FitContext, method: Method, options: FlowOptions, images: int
) -> FittedFlows | None:
    """Train on up to `images` of the training split, and validate on the calibration split."""
    data, inputs = context.data, context.data.inputs
    rows, held_rows, labels = data.training.rows, data.calibration.rows, inputs.labels
    labelled_by: LabelSource = "user"
    if labels is None or np.sum(labels[held_rows] != NO_LABEL) < FEWEST_LABELLED:
        labels, labelled_by = inputs.model.classifier.decide(inputs.scores), "model"
    rows, held_rows = (each[labels[each] != NO_LABEL] for each in (rows, held_rows))
    predicted = inputs.model.classifier.decide(inputs.scores[rows])
    rows, pixels = data.load(rows[np.sort(classes_in_turn(predicted)[:images])])
    held_rows, held_pixels = data.load(held_rows)
    neighbours = None
    if method.neighbours and options.properties != "none":
        batches = encode_all(data, method, held_rows)
        neighbours = np.vstack([method.neighbours(batch).counts for batch in batches])
    fitted = train_flows(
        pixels,
        labels[rows],
        held_pixels,
        labels[held_rows],
        inputs.scores[held_rows],
        len(inputs.classes),
        labelled_by,
        options,
        context.settings.seed,
        context.progress,
        neighbours,
    )
    if fitted is None and options.properties != "none":
        context.progress.say("No property beats chance, so there is no second opinion.")
    return fitted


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
    neighbours: Ints | None = None,
) -> FittedFlows | None:
    """Train the flows, or return None if none is asked for or none beats chance.

    `neighbours` is (held-out images, classes): the labels of the most alike references.
    """
    if options.properties == "none" or len(np.unique(labels)) < 2:
        return None
    trainer = _Trainer(ExampleSet(pixels, labels, class_count), seed, progress)
    held = ExampleSet(held_pixels, held_labels, class_count)
    validation = Validation(
        held, held_model_scores, trainer.examples.class_shares(), labelled_by, options, neighbours
    )
    most_held = min(MOST_HELD, MOST_SCORES // class_count)
    rows = np.random.default_rng(seed).permutation(len(held_labels))[:most_held]
    is_large = max(pixels.shape[1:3]) > SMALL_SIDE
    views = (LARGE_VIEWS if is_large else VIEWS) * len(labels)
    drawings = are_drawings(held_pixels[rows[:100]])

    def in_full(name: PropertySetName) -> FittedFlows | None:
        if options.flow_classifier == "svm":
            return validation.validate_flows(
                name, trainer.svms(name, min(views, MOST_EXAMPLES)), rows
            )
        return validation.validate_flows(
            name, trainer.mlps(name, min(views, MOST_VIEWS), "Learning"), rows
        )

    if options.properties != "auto":
        return in_full(options.properties)
    if is_large and not drawings:
        return in_full("photos")
    trials = {}
    for name in SETS:
        mlps = trainer.mlps(name, min(views, TRIAL_VIEWS), "Trying")
        if trial := validation.validate_flows(name, mlps, rows[:TRIAL_HELD]):
            trials[name] = trial
    if not trials:
        return None
    scores = {name: trial.spec.accuracy for name, trial in trials.items()}
    winner = _better(scores, len(rows[:TRIAL_HELD]), drawings)
    trial_was_full = views <= TRIAL_VIEWS and options.flow_classifier == "mlp"
    fitted = trials[winner] if trial_was_full else in_full(winner)
    return fitted and replace(fitted, spec=fitted.spec.model_copy(update={"trial": scores}))


def _better(scores: dict[PropertySetName, float], images: int, drawings: bool) -> PropertySetName:
    """A lead within two standard errors is luck; then the words that suit the images win."""
    leader = max(scores, key=scores.__getitem__)
    luck = 2 * (sum(score * (1 - score) for score in scores.values()) / images) ** 0.5
    suited: PropertySetName = "strokes" if drawings else "photos"
    return suited if suited in scores and scores[leader] - scores[suited] <= luck else leader


@dataclass(frozen=True)
class _Trainer:
    examples: ExampleSet
    seed: int
    progress: Progress

    def mlps(self, name: PropertySetName, views: int, verb: str) -> Classifiers:
        random = np.random.default_rng(self.seed)
        parts = np.array_split(self.examples.draw(views, random), math.ceil(views / BLOCK))
        blocks = [
            self.examples.block(self.examples.properties(name), rows, random)
            for rows in self.progress.track(parts, f"Finding properties of {name}")
        ]
        track = partial(self.progress.track, description=f"{verb} properties of {name}")
        return train_mlps(blocks, self.examples.class_count, self.seed, track)

    def svms(self, name: PropertySetName, views: int) -> Classifiers:
        random = np.random.default_rng(self.seed)
        block = self.examples.block(
            self.examples.properties(name), self.examples.draw(views, random), random
        )
        by_flow = list(block.features.swapaxes(0, 1))
        flows = self.progress.track(by_flow, f"Learning properties of {name}")
        return train_svms(flows, block.labels, self.examples.class_count)
