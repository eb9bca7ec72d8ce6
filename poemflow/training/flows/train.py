"""Chooses a set of properties in a short trial, and trains its flows."""

from dataclasses import replace

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.engine.flows.catalogue import SETS
from poemflow.engine.flows.ink import is_on_plain_paper
from poemflow.schemas.flows import FlowOptions, LabelSource, PropertySetName
from poemflow.training.flows.exam import Exam, FittedFlows
from poemflow.training.flows.examples import Examples
from poemflow.training.flows.graph import Classifiers
from poemflow.training.flows.mlp import train_mlps
from poemflow.training.flows.svm import MOST_EXAMPLES, train_svms
from poemflow.training.progress import Progress

VIEWS = 8  # jittered copies of each image
MOST_VIEWS, MOST_HELD = 240_000, 10_000
TRIAL_VIEWS, TRIAL_HELD = 10_000, 2000
MOST_SCORES = 2_000_000  # held-out images times classes: each flow keeps that many in memory
BLOCK = 10_000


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
    examples = Examples(pixels, labels, class_count)
    held = Examples(held_pixels, held_labels, class_count)
    exam = Exam(held, held_model_scores, examples.class_shares(), labelled_by)
    most_held = min(MOST_HELD, MOST_SCORES // class_count)
    held_rows = np.random.default_rng(seed).permutation(len(held_labels))[:most_held]
    views = min(VIEWS * len(labels), MOST_VIEWS)

    def fit(name: PropertySetName, is_trial: bool) -> FittedFlows | None:
        title = f"{'Trying' if is_trial else 'Learning'} {name}"
        if is_trial:
            mlps = _mlps(examples, name, min(views, TRIAL_VIEWS), seed, progress, title)
            return exam.sit(name, mlps, options, held_rows[:TRIAL_HELD])
        if options.flow_classifier == "svm":
            return exam.sit(name, _svms(examples, name, seed, progress, title), options, held_rows)
        return exam.sit(
            name, _mlps(examples, name, views, seed, progress, title), options, held_rows
        )

    if options.properties != "auto":
        return fit(options.properties, is_trial=False)
    trials = {name: trial for name in SETS if (trial := fit(name, is_trial=True))}
    if not trials:
        return None
    scores = {name: trial.spec.accuracy for name, trial in trials.items()}
    natural: PropertySetName = (
        "strokes" if is_on_plain_paper(held_pixels[held_rows[:100]]) else "photos"
    )
    winner = _better(scores, min(len(held_rows), TRIAL_HELD), natural)
    trial_was_whole = views <= TRIAL_VIEWS and options.flow_classifier == "mlp"
    fitted = trials[winner] if trial_was_whole else fit(winner, is_trial=False)
    return fitted and replace(fitted, spec=fitted.spec.model_copy(update={"trial": scores}))


def _better(
    scores: dict[PropertySetName, float], images: int, natural: PropertySetName
) -> PropertySetName:
    """A lead within two standard errors is luck; then the words that suit the images win."""
    leader = max(scores, key=scores.__getitem__)
    luck = 2 * (sum(score * (1 - score) for score in scores.values()) / images) ** 0.5
    return natural if natural in scores and scores[leader] - scores[natural] <= luck else leader


def _mlps(
    examples: Examples, name: PropertySetName, views: int, seed: int, progress: Progress, title: str
) -> Classifiers:
    random = np.random.default_rng(seed)
    parts = np.array_split(examples.draw(views, random), -(-views // BLOCK))
    blocks = (examples.block(SETS[name], rows, random) for rows in progress.track(parts, title))
    return train_mlps(blocks, views, examples.class_count, seed)


def _svms(
    examples: Examples, name: PropertySetName, seed: int, progress: Progress, title: str
) -> Classifiers:
    random = np.random.default_rng(seed)
    # Jittered, so that a rare class's repeats differ between training and calibration.
    rows = examples.draw(min(VIEWS * len(examples.labels), MOST_EXAMPLES), random)
    block = examples.block(SETS[name], rows, random)
    flows = progress.track(list(block.features.swapaxes(0, 1)), title)
    return train_svms(flows, block.labels, examples.class_count)
