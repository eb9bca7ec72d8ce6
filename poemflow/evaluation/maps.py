"""Tests published maps beside two that know nothing of the model, and under slight noise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from poemflow.artefacts.references import ReferenceImages
from poemflow.engine.arrays import Floats, Ints, Pixels, resized
from poemflow.evaluation.columns import Columns, join, mean
from poemflow.evaluation.curves import Curves, trace_curves
from poemflow.evaluation.run import EvaluationRun
from poemflow.report.overlay import map_values
from poemflow.schemas.evaluation import MeanCurves
from poemflow.schemas.explanation import Explanation, PixelMap

MAPS = ("saliency", "exemplar_difference", "brightness", "random")
NOISE = 0.02 * 255
FEW_REFERENCES = 32


def check_maps(run: EvaluationRun, matched: Columns, rows: Ints) -> Columns:
    generator, classifier = np.random.default_rng(0), run.explainer.model.classifier
    backgrounds = _background_finder(run, matched["label"])

    def measure(batch: Ints) -> Columns:
        pixels, labels = run.pixels[batch], matched["label"][batch]
        clean = run.explain(pixels, "saliency", "exemplar_difference")
        maps = {
            "saliency": [_values(explanation.saliency) for explanation in clean],
            "exemplar_difference": [_values(e.exemplar_difference) for e in clean],
            "brightness": list(pixels.mean(axis=-1, dtype=np.float32)),
            "random": list(generator.random(pixels.shape[:3], np.float32)),
        }
        fills = backgrounds(batch)
        measured: Columns = {"label": labels}
        for name in _tested(run):
            curves = trace_curves(
                classifier, pixels, labels, maps[name], fills, run.extent.curve_steps
            )
            measured[name] = np.stack([curves.insertion, curves.deletion], axis=1)
        if not run.extent.is_thorough:
            return measured
        noisy = np.rint(generator.normal(pixels, NOISE)).clip(0, 255).astype(np.uint8)
        return measured | join(map(_stability, clean, run.explain(noisy, "saliency"), strict=True))

    checked = join(map(measure, run.batches(rows, 1, "Testing maps")))
    # Classes were taken in turn, so each image stands for its share of its own class.
    labels = checked["label"]
    weights = np.bincount(matched["label"])[labels] / np.bincount(labels)[labels]
    return checked | {"weight": weights}


def _tested(run: EvaluationRun) -> list[str]:
    method, is_thorough = run.explainer.method, run.extent.is_thorough
    has = method.saliency is not None, is_thorough and method.shares_pixels, True, is_thorough
    return [name for name, is_tested in zip(MAPS, has, strict=True) if is_tested]


def _background_finder(run: EvaluationRun, labels: Ints) -> Callable[[Ints], Pixels]:
    """Return a function that gives what takes a removed pixel's place in some rows.

    That is the fill or, if it sways the model, the image of another label nearest in colour.
    """
    if not run.explainer.bundle.manifest.fill_sways:
        return lambda rows: run.explainer.fill
    pool, pool_labels = run.pixels[: len(labels)], labels
    if not np.ptp(labels):
        pool, pool_labels = _references_unlike(run, labels[0])
    colours = _coarse(pool)

    def nearest(rows: Ints) -> Pixels:
        distances = np.array(
            [np.abs(own - colours).mean(axis=1) for own in _coarse(run.pixels[rows])]
        )
        return pool[(distances + 256 * (labels[rows, None] == pool_labels)).argmin(axis=1)]

    return nearest


def _coarse(pixels: Pixels) -> Floats:
    return resized(pixels, (8, 8)).reshape(len(pixels), -1).astype(np.float32)


def _references_unlike(run: EvaluationRun, label: int) -> tuple[Pixels, Ints]:
    """Return a few reference images, not all of this label, and the model's labels for them."""
    references = ReferenceImages.load(run.explainer.bundle)
    ids = sorted(references.files)
    for start in range(0, len(ids), FEW_REFERENCES):
        pixels = np.array([references.read(id) for id in ids[start : start + FEW_REFERENCES]])
        if ((labels := run.explainer.model.classifier.labels(pixels)) != label).any():
            break
    return pixels, labels


def map_figures(checked: Columns) -> dict[str, Any]:
    weights = checked["weight"]
    if not len(weights):
        return {}
    figures: dict[str, Any] = {"mapped": len(weights), "curves": {}}
    for name in [name for name in MAPS if name in checked]:
        scores = Curves(insertion=checked[name][:, 0], deletion=checked[name][:, 1]).scores
        figures[f"{name}_score"] = mean(scores, weights)
        insertion, deletion = np.average(checked[name], axis=0, weights=weights).round(3).tolist()
        figures["curves"][name] = MeanCurves(insertion=insertion, deletion=deletion)
    for name in ("label_stability", "rule_stability", "saliency_stability"):
        if name in checked:
            figures[name] = mean(checked[name], weights)
    return figures


def _stability(clean: Explanation, noisy: Explanation) -> dict[str, list[float]]:
    return {
        "label_stability": [noisy.prediction.index == clean.prediction.index],
        "rule_stability": [noisy.match.entry == clean.match.entry if clean.match.hit else np.nan],
        "saliency_stability": [correlation(_values(clean.saliency), _values(noisy.saliency))],
    }


def _values(published: PixelMap | None) -> Floats:
    """A missing map is a flat one, and scores as a random one does."""
    return np.zeros((1, 1), np.float32) if published is None else map_values(published)


def correlation(first: Floats, second: Floats) -> float:
    if not (np.ptp(first) and np.ptp(second)):
        return np.nan
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]
