"""Finds what the model gets wrong: its confusions, its errors, and the labels that may be wrong."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from poemflow.engine.arrays import Ints
from poemflow.engine.classifier import NO_LABEL
from poemflow.engine.drift.signals import measure_signals
from poemflow.engine.method import Encoded, Method
from poemflow.evaluation.columns import Columns, select, shortened
from poemflow.evaluation.groups import group_errors
from poemflow.explainer.explainer import Explainer
from poemflow.schemas.evaluation import ClassQuality, Misclassification, SuspectLabel

DENSE_CLASSES = 100  # up to so many, the confusion matrix holds its zeros
SUSPECT_BELOW = 0.1  # of support for the label given
MOST_SLIPS = 0.2  # of a class's labels; more suspects than that are the model's own blind spot
FEWEST_OF_A_CLASS = 8  # images, to tell a blind spot


def measure_error_signals(method: Method, batch: Encoded, truth: Ints) -> Columns:
    """Measure how the images look, and how far the model and alike references back their labels."""
    rows = np.arange(len(truth))
    support = batch.scores[rows, truth]
    if method.neighbours:
        counts = method.neighbours(batch).counts
        support = np.sqrt(support * (counts[rows, truth] + 0.5) / (counts.sum(axis=1) + 0.5))
    # At the model's own size: drift's smaller pictures would hide a slight blur.
    signals = measure_signals(batch.pixels, {}, batch.scores, batch.labels, rows >= 0)
    return {"support": support, "confidence": signals.confidences, "looks": signals.looks}


def error_analysis(matched: Columns, explainer: Explainer) -> dict[str, Any]:
    """Return the fields of an Evaluation that are about the model, from the labelled images."""
    known = select(matched, matched["truth"] != NO_LABEL)
    classes = explainer.bundle.manifest.classes
    truth, labels = known["truth"], known["label"]
    matrix = np.zeros((len(classes), len(classes)), np.int32)
    np.add.at(matrix, (truth, labels), 1)

    def described(row: int) -> dict[str, Any]:
        return {
            "id": known["id"][row],
            "true_label": classes[truth[row]],
            "label": classes[labels[row]],
            "confidence": round(float(known["confidence"][row]), 4),
        }

    [errors] = (truth != labels).nonzero()
    sizes = matrix.sum(axis=1)
    suspects = errors[known["support"][errors] < SUSPECT_BELOW]
    too_many = np.bincount(truth[suspects], minlength=len(classes)) > MOST_SLIPS * sizes
    is_blind_spot = (too_many | (2 * matrix.diagonal() < sizes)) & (sizes >= FEWEST_OF_A_CLASS)
    suspects = suspects[~is_blind_spot[truth[suspects]]]
    return {
        "confusion": _by_name(matrix, classes),
        "true_classes": _class_qualities(matrix, classes),
        "errors": [
            Misclassification(**described(row))
            for row in errors[np.argsort(-known["confidence"][errors], kind="stable")]
        ],
        "error_groups": group_errors(known, explainer.concepts.profiles),
        "suspect_labels": [
            SuspectLabel(**described(row), support=float(f"{known['support'][row]:.3g}"))
            for row in suspects[np.argsort(known["support"][suspects], kind="stable")]
        ],
    }


def _by_name(matrix: np.ndarray, classes: Sequence[str]) -> dict[str, dict[str, int]]:
    shown = matrix >= (0 if len(classes) <= DENSE_CLASSES else 1)
    return {
        name: {classes[label]: row.item(label) for label in kept.nonzero()[0].tolist()}
        for name, row, kept in zip(classes, matrix, shown, strict=True)
        if kept.any()
    }


def _class_qualities(matrix: np.ndarray, classes: Sequence[str]) -> dict[str, ClassQuality]:
    """Return them by rising recall. A class of few images gets the benefit of the doubt."""
    counts = (each.tolist() for each in (matrix.sum(axis=1), matrix.sum(axis=0), matrix.diagonal()))
    qualities = {
        name: ClassQuality(
            images=images,
            predicted=predicted,
            right=right,
            recall=shortened(right / images) if images else None,
            precision=shortened(right / predicted) if predicted else None,
        )
        for name, images, predicted, right in zip(classes, *counts, strict=True)
        if images or predicted
    }
    return dict(
        sorted(qualities.items(), key=lambda q: highest_plausible(q[1].right, q[1].images, 1.28))
    )


def highest_plausible(count: int, total: int, deviations: float) -> float:
    """Return the upper end of Wilson's interval for a share."""
    if count == total:
        return 1
    part, spread = count / total, deviations**2 / total
    reach = math.sqrt(spread * (part * (1 - part) + spread / 4))
    return (part + spread / 2 + reach) / (1 + spread)
