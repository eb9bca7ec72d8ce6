"""The `prediction` of an explanation, and its `summary`: only what the model confirmed."""

from collections.abc import Sequence

import numpy as np
from pydantic import TypeAdapter

from poemflow.engine.arrays import Floats, Pixels, cell_means
from poemflow.engine.method import Encoded, Swap
from poemflow.engine.wording import percent, place_of, rounded
from poemflow.explainer.parts.batch import Batch
from poemflow.schemas.concepts import ConceptProfile
from poemflow.schemas.explanation import Prediction

TOP_CLASSES = 3
MOST = 0.5  # of the picture; a change to more is never called small or local
VISIBLE = 8  # grey levels
SMALL = 0.5  # of the image's own contrast
_PREDICTIONS = TypeAdapter(list[Prediction])


def build_predictions(images: Encoded, classes: Sequence[str]) -> list[Prediction]:
    scores, labels = images.scores, images.labels
    rows, best = np.arange(len(labels)), (-scores).argsort(axis=1, kind="stable")[:, :TOP_CLASSES]
    best_scores = rounded(scores[rows[:, None], best], 4)
    confidences = rounded(scores[rows, labels], 4)
    # One validation for the batch is several times faster than one for each object.
    return _PREDICTIONS.validate_python(
        {
            "label": classes[label],
            "index": label,
            "confidence": confidence,
            "top": [{"label": classes[i], "score": s} for i, s in zip(top, values, strict=True)],
        }
        for label, confidence, top, values in zip(
            labels.tolist(), confidences, best.tolist(), best_scores, strict=True
        )
    )


def build_summaries(
    batch: Batch,
    predictions: Sequence[Prediction],
    classes: Sequence[str],
    profiles: Sequence[ConceptProfile],
) -> list[str]:
    summaries = [f"{reading(prediction)}." for prediction in predictions]
    closest = {row: own[0] for row, own in batch.counterexemplars.items() if own}
    for row, counter in closest.items():
        if swap := counter.swap:
            removed = None if swap.removes is None else profiles[swap.removes].name
            summaries[row] = swapped(
                reading(predictions[row]), swap, classes[counter.label], removed
            )
    if edited := {row: counter for row, counter in closest.items() if not counter.swap}:
        sentences = changes(
            batch.images.pixels[list(edited)],
            np.array([counter.pixels for counter in edited.values()]),
            [classes[counter.label] for counter in edited.values()],
        )
        for row, sentence in zip(edited, sentences, strict=True):
            summaries[row] += f" {sentence}"
    return summaries


def reading(prediction: Prediction) -> str:
    sentence = f"The model reads {prediction.label} ({percent(prediction.confidence)})"
    if (best := prediction.top[0]).score > prediction.confidence:
        sentence += f" by the thresholds set, though {best.label} scores {percent(best.score)}"
    return sentence


def swapped(start: str, swap: Swap, label: str, removed: str | None) -> str:
    """Finish a reading with what a swap showed. `removed` names the concept that it weakened."""
    if swap.mask is None:
        return f"{start}. No swap of a region changed that, but it reads {label} for a like image."
    ninths = cell_means(swap.mask[None, ..., 0], 3)[0]
    area, place = float(ninths.mean()) / 255, place_of(ninths.tolist())
    outcome = f"from another image, it reads {label}."
    if area > MOST:
        return f"{start}. Only with most of the picture ({percent(area)}) {outcome}"
    where, size = place and f" {place}", f"({percent(area)} of the picture)"
    if swap.takes_evidence:
        return f"{start}, for [{removed}]{where}. With that region {size} {outcome}"
    return f"{start}. With a region{where} {size} {outcome}"


def changes(pixels: Pixels, edits: Pixels, labels: list[str]) -> list[str]:
    """A sentence for each image, on the edit that makes the model give it another label."""
    originals = pixels.reshape(len(pixels), -1).astype(np.float32)
    size = originals.shape[1]
    contrasts = np.vecdot(originals, originals) / size - np.square(originals.sum(axis=1) / size)
    # With its channels side by side, an image is three times as wide and has the same thirds.
    energy = np.square(np.subtract(edits, pixels, dtype=np.float32))
    grids = cell_means(energy.reshape(*pixels.shape[:2], -1), 3)
    changed = changed_shares(pixels, edits).tolist()
    return list(map(_change, grids.tolist(), contrasts.tolist(), changed, labels, strict=True))


def _change(grid: list[list[float]], contrast: float, changed: float, label: str) -> str:
    """`grid` has the mean squared change in each ninth of the image; `contrast` is its variance."""
    if changed > MOST:
        return f"A change to most of the picture makes it read {label}."
    is_small, place = sum(map(sum, grid)) / 9 <= SMALL**2 * contrast, place_of(grid)
    return f"A {'small ' * is_small}change{place and f', mostly {place},'} makes it read {label}."


def changed_shares(pixels: Pixels, edits: Pixels) -> Floats:
    """Return for each image the share of its pixels that the edit changes visibly."""
    differs = np.maximum(pixels, edits) - np.minimum(pixels, edits) > VISIBLE
    changed = np.logical_or.reduce(differs.transpose(3, 0, 1, 2))
    return np.add.reduce(changed, axis=(1, 2), dtype=np.float32) / changed[0].size
