"""Prepares the inputs of `fit`, with the cheapest checks first."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.engine.classifier import NO_LABEL
from poemflow.images.labels import open_labels
from poemflow.images.sets import open_images
from poemflow.models.model import MODEL_FILE, Model, build_model
from poemflow.models.probes import PROBES_FILE, Probes
from poemflow.models.scoring import decide
from poemflow.progress import Progress
from poemflow.report.terminal import printable, stray_files
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.model import ModelOptions, ModelSpec
from poemflow.training.inputs.class_names import resolve_classes
from poemflow.training.inputs.conversion import build_runtime_model
from poemflow.training.inputs.dry_run import DryRun, dry_run
from poemflow.training.inputs.loaded_model import LoadedModel
from poemflow.training.inputs.loading import load_model
from poemflow.training.inputs.preprocessing import merge_options
from poemflow.training.inputs.reference_images import ScoredImages, read_and_score
from poemflow.training.inputs.validation import Validator

_LISTED = 10
_FEWEST_KEPT = 1000


@dataclass(frozen=True)
class Inputs:
    model: Model
    pixels: Pixels  # in the user's order; a read-only memory map where the set is large
    scores: Floats  # (images, classes)
    labels: Ints | None  # the user's, with NO_LABEL for an image that has none; None if none has
    classes: list[str]
    seconds_per_call: float  # of wall time for one image, in a batch


@contextmanager
def prepare_inputs(
    model: Any,
    images: Any,
    labels: Any,
    classes: Any,
    options: ModelOptions,
    progress: Progress,
    threads: int = 1,
    device: str = "cpu",
    seconds: float = math.inf,
    label_column: str | None = None,
) -> Iterator[Inputs]:
    """Load the model, and read, score and label the images.

    Raises PoemflowError for what is wrong, from a sample where that is enough to tell.
    Of a set that would take longer than `seconds` to read and score, a random part is taken.
    """
    image_set = open_images(images)
    if not len(image_set):
        raise PoemflowError("there are no images to fit on")
    stated = open_labels(labels, image_set, label_column)
    loaded = load_model(model, options, threads, device)
    options = merge_options(loaded, options, progress.say)
    sample = dry_run(loaded, options, image_set, stated, threads)

    names = resolve_classes(classes, loaded.classes, stated, sample.scores.shape[1])
    truth = stated.indices(names) if stated else None
    spec = _spec(loaded, sample, options, names)
    progress.say(printable(_describe(spec, names)))
    if isinstance(white := spec.geometry.white_level, float) and white > 1:
        progress.say(f"In images that are not 8-bit, white is {white:g}; --white-level sets that.")
    implied = "Dataset's labels" if image_set.classes else "subfolders"
    if stated and truth is None:
        progress.say(f"The {implied} do not name the model's classes, so accuracy is not checked.")
    elif stated and stated.is_implied and not image_set.classes:
        progress.say("The subfolders are taken as the labels; --labels none turns that off.")
    validator = Validator(spec, loaded.backend, names, sample.pixels, _pick(truth, sample.rows))
    validator.check_sample(decide(sample.scores, spec.thresholds), progress.say)

    running = build_runtime_model(loaded, spec, sample, progress, threads, device)
    rows = _rows_within_budget(len(image_set), seconds / sample.seconds_per_image, progress)
    with tempfile.TemporaryFile(prefix="poemflow-", buffering=0) as file:
        scored = read_and_score(image_set, rows, running, file, threads, progress)
        stray_files(image_set.skipped, progress)
        _list_skipped(scored.failures, progress)
        predicted, truth = running.classifier.decide(scored.scores), _pick(truth, scored.rows)
        validator.check_all(predicted, truth)
        if truth is not None:
            _report_accuracy(predicted, truth, progress)
        known = _with_id(running, loaded, scored)
        yield Inputs(known, scored.pixels, scored.scores, truth, names, scored.seconds_per_call)


def _pick(labels: Ints | None, rows: Ints) -> Ints | None:
    return None if labels is None or (labels[rows] == NO_LABEL).all() else labels[rows]


def _report_accuracy(predicted: Ints, truth: Ints, progress: Progress) -> None:
    right = (predicted == truth)[truth != NO_LABEL]
    progress.say(f"The model's accuracy on {len(right):,} images is {right.mean():.1%}.")
    if len(right) < len(truth):
        progress.say(f"{len(truth) - len(right):,} more images have no label.")


def _spec(
    loaded: LoadedModel, sample: DryRun, options: ModelOptions, classes: list[str]
) -> ModelSpec:
    if unknown := [name for name in options.threshold if name not in classes]:
        raise PoemflowError(
            f"--threshold names {unknown[0]!r}, but the classes are {', '.join(classes)}"
        )
    scale, zero_point = loaded.output_quantisation(options)
    return ModelSpec(
        id="",  # not known until the model has been converted or has scored the images
        kind=loaded.kind if loaded.kind in ("function", "remote") else "onnx",
        geometry=sample.geometry,
        input=sample.input,
        output_name=loaded.output_name,
        outputs=sample.outputs,
        output_scale=scale,
        output_zero_point=zero_point,
        class_count=len(classes),
        thresholds={classes.index(name): score for name, score in options.threshold.items()},
    )


def _rows_within_budget(count: int, affordable: float, progress: Progress) -> Sequence[int]:
    if count <= max(affordable, _FEWEST_KEPT):
        return range(count)
    kept = max(int(affordable), _FEWEST_KEPT)
    progress.say(f"Taking {kept:,} of the {count:,} images at random, to keep to the time budget.")
    return sorted(np.random.default_rng(0).choice(count, kept, replace=False).tolist())


def _with_id(model: Model, loaded: LoadedModel, scored: ScoredImages) -> Model:
    """Set the model's id: a hash of its ONNX bytes, or of its probes if the bundle lacks it."""

    def spec_of(content: bytes) -> ModelSpec:
        return model.spec.model_copy(update={"id": sha256(content).hexdigest()[:12]})

    if model.spec.kind == "onnx":
        return Model(spec_of(model.files[MODEL_FILE]), model.classifier, model.files)
    probes = Probes.choose(scored.pixels, scored.scores)
    spec = spec_of(probes.pixels.tobytes() + probes.scores.round(3).tobytes())
    return build_model(spec, loaded.backend, probes, {PROBES_FILE: probes.to_bytes()})


def _describe(spec: ModelSpec, classes: list[str]) -> str:
    geometry = spec.geometry
    colour = "grey" if geometry.channels == 1 else spec.input.channel_order.upper()
    separator = "; " if any("," in name for name in classes) else ", "  # as ImageNet's have
    listed = separator.join(classes[:_LISTED]) + (" and more" if len(classes) > _LISTED else "")
    return (
        f"The model takes {geometry.height}×{geometry.width} {colour} images (resize: "
        f"{geometry.resize}), and gives {spec.outputs} for {len(classes):,} classes: {listed}."
    )


def _list_skipped(skipped: list[str], progress: Progress) -> None:
    for line in skipped[:_LISTED]:
        progress.say(printable(f"Skipped {line}"))
    if len(skipped) > _LISTED:
        progress.say(f"Skipped {len(skipped) - _LISTED:,} more")
