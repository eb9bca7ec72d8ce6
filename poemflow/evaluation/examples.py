"""Checks published rules and examples against the model and the other images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from poemflow.artefacts.references import ReferenceImages
from poemflow.engine.arrays import Bools, Doubles, Floats, Ints, Pixels
from poemflow.engine.masking import blend
from poemflow.evaluation.columns import Columns, join, mean, median, ratio
from poemflow.evaluation.run import EvaluationRun
from poemflow.explainer.examples import Examples
from poemflow.explainer.parts.summary import MOST
from poemflow.schemas.explanation import Condition, Explanation

ENOUGH_EXEMPLARS = 3


def check_examples(run: EvaluationRun, matched: Columns, rows: Ints, share: float) -> Columns:
    tallies: dict[str | None, Ints] = {}  # by entry: the images under its rule, and those alike
    references = ReferenceImages.load(run.explainer.bundle)

    def measure(batch: Ints) -> Columns:
        explanations = run.explain(run.pixels[batch], "rule", "exemplars", "counterexemplars")
        pairs = zip(explanations, batch, strict=True)
        drawn = [
            Examples.of(*pair, references)
            for pair in zip(explanations, run.pixels[batch], strict=True)
        ]
        return {
            "row": batch,
            "label": matched["label"][batch],
            **join(_check_rule(explanation, row, matched, tallies) for explanation, row in pairs),
            **_check_exemplars(run, run.pixels[batch], explanations, drawn),
            **_check_counterexemplars(run, run.pixels[batch], explanations, drawn),
        }

    checked = join(map(measure, run.batches(rows, share, "Checking rules and examples")))
    return checked | _real_distances(run.pixels, matched["label"], checked["row"])


def example_figures(checked: Columns) -> dict[str, Any]:
    return {
        "explained": len(checked["label"]),
        "rule_holds": mean(checked["rule_holds"]),
        "rule_precision": mean(checked["precision"]),
        "rule_median_images_covered": median(checked["covered"]),
        "has_exemplars": mean(checked["exemplars"] >= ENOUGH_EXEMPLARS),
        "exemplars_valid": ratio(checked["valid_exemplars"], checked["exemplars"]),
        "exemplar_diversity": ratio(checked["exemplar_spread"], checked["real_spread"]),
        "has_counterexemplar": mean(checked["counters"] > 0),
        "counterexemplars_valid": ratio(checked["valid_counters"], checked["counters"]),
        "counterexemplar_distance": median(checked["nearest_counter"] / checked["nearest_other"]),
        "has_local_counterexemplar": mean(checked["least_area"] <= MOST),
        "counterexemplar_area": median(checked["least_area"]),
        "seam_changes_label": mean(checked["seam_changes_label"]),
    }


def satisfy(codes: Floats | Doubles, conditions: Sequence[Condition]) -> Bools:
    """Whether each code meets every condition."""
    low = [-np.inf if c.above is None else c.above for c in conditions]
    high = [np.inf if c.at_most is None else c.at_most for c in conditions]
    values = codes[:, [c.dim for c in conditions]]
    meets = (values > np.array(low, codes.dtype)) & (values <= np.array(high, codes.dtype))
    return np.all(meets, axis=1)


def _check_rule(
    explanation: Explanation, row: int, matched: Columns, tallies: dict[str | None, Ints]
) -> dict[str, list[float]]:
    """Check that a rule holds, and measure its precision and coverage on the other images."""
    rule, entry = explanation.rule, explanation.match.entry
    if rule is None:
        return {"rule_holds": [False], "precision": [np.nan], "covered": [np.nan]}
    codes, labels = matched["code"], matched["label"]
    if entry not in tallies:
        members = labels[satisfy(codes, rule.conditions)]
        tallies[entry] = np.array([len(members), np.sum(members == labels[row])])
    covered, alike = tallies[entry] - satisfy(codes[[row]], rule.conditions)
    holds = satisfy(np.array([explanation.latent]), rule.conditions)[0]
    return {
        "rule_holds": [holds and rule.label == explanation.prediction.label],
        "precision": [alike / covered if covered else np.nan],
        "covered": [covered],
    }


def _check_exemplars(
    run: EvaluationRun, pixels: Pixels, explanations: list[Explanation], drawn: list[Examples]
) -> Columns:
    """Count the valid: those with the image's label that copy neither it nor one another."""
    groups, labels = _ask(run, [each.exemplars for each in drawn])
    valid, spread = [], []
    for image, explanation, group, read in zip(pixels, explanations, groups, labels, strict=True):
        all_new = len({picture.tobytes() for picture in (image, *group)}) > len(group)
        valid.append(
            np.nan if read is None else all_new * np.sum(read == explanation.prediction.index)
        )
        apart = _distances(group, group)[np.triu_indices(len(group), 1)]
        spread.append(apart.mean() if len(apart) else np.nan)
    return {
        "exemplars": np.array([len(group) for group in groups]),
        "valid_exemplars": np.array(valid),
        "exemplar_spread": np.array(spread),
    }


def _check_counterexemplars(
    run: EvaluationRun, pixels: Pixels, explanations: list[Explanation], drawn: list[Examples]
) -> Columns:
    """Count the valid: those with the other label stated, and conditions that the image fails."""
    classes = run.explainer.bundle.manifest.classes
    groups, labels = _ask(run, [[c.pixels for c in each.counterexemplars] for each in drawn])
    valid, nearest = [], []
    for image, explanation, own, group, read in zip(
        pixels, explanations, drawn, groups, labels, strict=True
    ):
        code, stated = np.array([explanation.latent]), own.counterexemplars
        valid.append(
            np.nan
            if read is None
            else sum(
                label == classes.index(counter.label) != explanation.prediction.index
                and not (counter.conditions and satisfy(code, counter.conditions)[0])
                for counter, label in zip(stated, read, strict=True)
            )
        )
        nearest.append(_distances(image[None], group).min() if len(group) else np.nan)
    return {
        "counters": np.array([len(group) for group in groups]),
        "valid_counters": np.array(valid),
        "nearest_counter": np.array(nearest),
        "least_area": np.array(
            [min((c.area for c in d.counterexemplars), default=1) for d in drawn]
        ),
        "seam_changes_label": _check_seams(run, pixels, explanations, drawn),
    }


def _check_seams(
    run: EvaluationRun, pixels: Pixels, explanations: list[Explanation], drawn: list[Examples]
) -> Floats:
    """Make each swap again from an exemplar. If that changes the label, the donor's did not."""
    controls = {
        row: blend(pixels[row], own.exemplars[0], counter.mask)
        for row, own in enumerate(drawn)
        for counter in own.counterexemplars[:1]
        if counter.mask is not None and own.exemplars
    }
    changes = np.full(len(pixels), np.nan, np.float32)
    labels = run.explainer.model.classifier.labels(np.array(list(controls.values())))
    changes[list(controls)] = labels != [explanations[row].prediction.index for row in controls]
    return changes


def _ask(
    run: EvaluationRun, groups: list[list[Pixels]]
) -> tuple[list[Pixels], Sequence[Ints | None]]:
    """Return each group as one array, and the model's labels for it if the run is thorough."""
    pictures = [picture for group in groups for picture in group]
    pixels = np.array(pictures, np.uint8).reshape(-1, *run.pixels.shape[1:])
    ends = np.cumsum([len(group) for group in groups])[:-1]
    if not run.extent.is_thorough:
        return np.split(pixels, ends), [None] * len(groups)
    return np.split(pixels, ends), np.split(run.explainer.model.classifier.labels(pixels), ends)


def _real_distances(pixels: Pixels, labels: Ints, rows: Ints) -> Columns:
    """The yardsticks: the nearest image of another label, and the mean one of the same."""
    block = max(1, 2**24 // pixels[0].size)
    others = [
        pixels[: len(labels)][start : start + block] for start in range(0, len(labels), block)
    ]

    def measure(batch: Ints) -> Columns:
        apart = np.hstack([_distances(pixels[batch], group) for group in others])
        alike = labels[batch, None] == labels
        nearest = np.min(apart, axis=1, where=~alike, initial=np.inf)
        fellows = alike.sum(axis=1) - 1
        return {
            "nearest_other": np.where(np.isinf(nearest), np.nan, nearest),
            "real_spread": apart.sum(axis=1, where=alike) / np.where(fellows, fellows, np.nan),
        }

    return join(map(measure, np.array_split(rows, -(-len(rows) // min(block, 256)))))


def _distances(these: Pixels, those: Pixels) -> Floats:
    """Return (these, those): Euclidean distances, through one matrix product."""
    size = np.prod(these.shape[1:])
    a, b = (pixels.reshape(-1, size).astype(np.float32) for pixels in (these, those))
    squared = np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * (a @ b.T)
    return np.sqrt(squared.clip(0))
