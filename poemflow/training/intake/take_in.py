"""The steps of the intake, cheapest first."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.images.classes import settle_classes
from poemflow.images.labels import open_labels
from poemflow.images.sets import open_images
from poemflow.models.model import MODEL_FILE, Model, build_model
from poemflow.models.probes import PROBES_FILE, Probes
from poemflow.models.scoring import decide
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.model import ModelOptions, ModelSpec
from poemflow.training.intake.checks import Checks
from poemflow.training.intake.conversion import convert
from poemflow.training.intake.feeding import settle_feeding
from poemflow.training.intake.opening import open_source
from poemflow.training.intake.reading import Scored, decode, read_and_score
from poemflow.training.intake.source import Source
from poemflow.training.intake.trial import explaining_failure, sample_rows, try_out
from poemflow.training.progress import Progress

_LISTED = 10


@dataclass(frozen=True)
class Intake:
    model: Model
    pixels: Pixels  # a read-only memory map where the set is large
    scores: Floats  # (images, classes)
    labels: Ints | None  # the user's
    classes: list[str]
    accuracy: float | None
    seconds_per_call: float  # of wall time for one image, in a batch
    skipped: list[str]  # "id: reason" for each stray file and each image left out


@contextmanager
def take_in(
    model: Any,
    images: Any,
    labels: Any,
    classes: Any,
    options: ModelOptions,
    progress: Progress,
    threads: int = 1,
    device: str = "cpu",
) -> Iterator[Intake]:
    """Raise PoemflowError for what is wrong, from a sample where that is enough to tell."""
    image_set = open_images(images)
    if not len(image_set):
        raise PoemflowError("there are no images to fit on")
    stated = open_labels(labels, image_set)
    source = open_source(model, options, threads, device)
    geometry, feeding = settle_feeding(source, options, image_set)

    rows = sample_rows(len(image_set), geometry, stated.names if stated else None)
    sample = decode(image_set, rows, geometry, threads)
    if not len(sample.rows):
        raise PoemflowError(f"the images cannot be read; the first is {sample.failures[0]}")
    with explaining_failure(feeding):
        scores, outputs = try_out(source, feeding, sample.pixels, options.outputs)
    is_finite = np.isfinite(scores).all(axis=1)
    pixels, scores = sample.pixels[is_finite], scores[is_finite]

    names = settle_classes(classes, source.classes, stated, scores.shape[1])
    truth = stated.indices(names) if stated else None
    spec = ModelSpec(
        id="",
        kind=source.kind if source.kind in ("function", "remote") else "onnx",
        geometry=geometry,
        input=feeding,
        output_name=source.output_name,
        outputs=outputs,
        class_count=len(names),
        thresholds=_thresholds(options, names),
    )
    progress.say(_describe(source, spec, names))
    if stated and truth is None:
        progress.say("The subfolders do not name the model's classes, so accuracy is not checked.")
    sample_truth = None if truth is None else truth[sample.rows[is_finite]]
    checks = Checks(spec, source.backend, names, pixels, sample_truth)
    checks.on_sample(decide(scores, spec.thresholds), progress.say)

    if source.kind in ("torch", "scikit-learn"):
        progress.say("Converting the model to ONNX...")
        running = convert(source, spec, pixels, scores, threads, device)
    else:
        files = {MODEL_FILE: source.to_onnx(pixels)} if source.to_onnx else None
        running = build_model(spec, source.backend, files=files, device=device)
    with read_and_score(image_set, running, threads, progress) as scored:
        skipped = [f"{path}: not an image file" for path in image_set.skipped] + scored.failures
        _list_skipped(skipped, progress)
        predicted = running.classifier.decide(scored.scores)
        truth = None if truth is None else truth[scored.rows]
        checks.on_all(predicted, truth)
        accuracy = None if truth is None else float(np.mean(predicted == truth))
        if accuracy is not None:
            progress.say(
                f"The model's accuracy on these {len(predicted):,} images is {accuracy:.1%}."
            )
        yield Intake(
            _identified(running, source, scored),
            scored.pixels,
            scored.scores,
            truth,
            names,
            accuracy,
            scored.seconds_per_call,
            skipped,
        )


def _identified(model: Model, source: Source, scored: Scored) -> Model:
    """A model is known by its ONNX bytes or, where the bundle cannot hold it, by its answers."""
    if model.spec.kind == "onnx":
        digest = sha256(model.files[MODEL_FILE])
        spec = model.spec.model_copy(update={"id": digest.hexdigest()[:12]})
        return Model(spec, model.classifier, model.files)
    probes = Probes.choose(scored.pixels, scored.scores)
    digest = sha256(probes.pixels.tobytes() + probes.scores.round(3).tobytes())
    spec = model.spec.model_copy(update={"id": digest.hexdigest()[:12]})
    return build_model(spec, source.backend, probes, {PROBES_FILE: probes.to_bytes()})


def _thresholds(options: ModelOptions, classes: list[str]) -> dict[int, float]:
    if unknown := [name for name in options.threshold if name not in classes]:
        raise PoemflowError(
            f"--threshold names {unknown[0]!r}, but the classes are {', '.join(classes)}"
        )
    return {classes.index(name): score for name, score in options.threshold.items()}


def _describe(source: Source, spec: ModelSpec, classes: list[str]) -> str:
    geometry = spec.geometry
    colour = "grey" if geometry.channels == 1 else spec.input.channel_order.upper()
    listed = ", ".join(classes[:_LISTED]) + (", ..." if len(classes) > _LISTED else "")
    return (
        f"The {source.kind} model takes {geometry.height}×{geometry.width} {colour} images "
        f"(resize: {geometry.resize}), and gives {spec.outputs} for {len(classes)} classes: {listed}."
    )


def _list_skipped(skipped: list[str], progress: Progress) -> None:
    for line in skipped[:_LISTED]:
        progress.say(f"Skipped {line}")
    if len(skipped) > _LISTED:
        progress.say(f"Skipped {len(skipped) - _LISTED:,} more")
