"""Says what an evaluation found wanting, in plain words."""

import math
from collections import Counter
from collections.abc import Iterator

from poemflow.evaluation.errors import highest_plausible
from poemflow.report.templating import out_of
from poemflow.schemas.evaluation import Evaluation, Figures

# Fewer images than this say more about chance than about the bundle.
ENOUGH_IMAGES = 20
NAMED_CLASSES = 5
LOW_ACCURACY = 0.8
BEHIND = 0.15  # a class's share, below that of all
LARGE_GROUP = 0.2  # of the errors

Weakness = tuple[str, str]  # the key of the figure that shows it, and a sentence or two


def weaknesses(evaluation: Evaluation) -> list[str]:
    """Return a sentence or two for each, the model's own first; none if all is well."""
    return [text for _, text in weak_figures(evaluation)]


def weak_figures(evaluation: Evaluation) -> list[Weakness]:
    overall = evaluation.overall
    return [
        *(_of_model(evaluation) if evaluation.true_classes else ()),
        *_of_claims(overall),
        *(_of_matching(overall) if overall.images >= ENOUGH_IMAGES else ()),
        *(_of_examples(overall) if overall.explained >= ENOUGH_IMAGES else ()),
        *(_of_maps(overall) if overall.mapped >= ENOUGH_IMAGES else ()),
        *_of_classes(evaluation),
        *_of_evidence(overall),
    ]


def _of_model(evaluation: Evaluation) -> Iterator[Weakness]:
    qualities, errors = evaluation.true_classes, len(evaluation.errors)
    total = sum(each.images for each in qualities.values())
    accuracy = 1 - errors / total
    if accuracy < LOW_ACCURACY:
        yield "accuracy", f"The model is wrong for {out_of(errors, total)} of the labelled images."
        if total >= ENOUGH_IMAGES and (example := _renaming(evaluation, accuracy, total)):
            advice = "Check that the labels and `fit --classes` are in one order."
            yield "accuracy", f"It parts the classes, but under other names: {example}. {advice}"
            return
    # With many classes, some fall behind by chance; so the allowance grows with their number.
    deviations = math.sqrt(2 * math.log(len(qualities) + 1))
    behind = [
        f"{name} ({each.right:,} of {each.images:,} right)"
        for name, each in qualities.items()
        if each.images > 2
        and each.right / each.images < accuracy - BEHIND
        and highest_plausible(each.right, each.images, deviations) < accuracy
    ]
    if behind:
        yield "recall", f"The model often misses {_first_of(behind)}."
    for group in evaluation.error_groups[:1]:
        if group.errors >= LARGE_GROUP * errors:
            held = f"{group.name} hold {group.errors:,} of the {errors:,} errors"
            yield "error_groups", f"{held}; {out_of(group.errors, group.images)} are wrong."


def _renaming(evaluation: Evaluation, accuracy: float, total: int) -> str | None:
    """If other names for the model's labels would make it good, return an example in words."""
    usual = {name: Counter(row).most_common(1)[0] for name, row in evaluation.confusion.items()}
    renamed = {label: (count, name) for name, (label, count) in usual.items() if count}
    right = sum(count for count, _ in renamed.values())
    if len(renamed) < 2 or right / total < max(accuracy + 0.25, 0.6):
        return None
    _, name, label = max((n, name, label) for label, (n, name) in renamed.items() if name != label)
    return f"{name} mostly reads {label}"


def _first_of(classes: list[str]) -> str:
    more = f" and {len(classes) - NAMED_CLASSES:,} more" if classes[NAMED_CLASSES:] else ""
    return f"class{'es' * (len(classes) > 1)} {', '.join(classes[:NAMED_CLASSES])}{more}"


def _of_claims(figures: Figures) -> Iterator[Weakness]:
    valid = {
        "exemplars": figures.exemplars_valid,
        "counterexemplars": figures.counterexemplars_valid,
    }
    for examples, value in valid.items():
        if value is not None and value < 1:
            yield (
                f"{examples}_valid",
                f"Asked again, the model confirms only {value:.2%} of the {examples}. "
                "Check that it always gives the same scores for the same image.",
            )


def _of_matching(figures: Figures) -> Iterator[Weakness]:
    if figures.hit_rate < 0.9:
        yield (
            "hit_rate",
            f"{1 - figures.hit_rate:.0%} of images match no stored rule, and wait for a new one. "
            "More reference images like them, or a larger --base-size, may help.",
        )
    if (figures.reconstruction_rmse or 0) > 45:
        yield (
            "reconstruction_rmse",
            f"Images lose much detail in their code (RMSE {figures.reconstruction_rmse:.0f} of "
            "255), so generated exemplars will be blurry. --real-exemplars serves real ones.",
        )
    if (agrees := figures.second_opinion_agrees) is not None and agrees < 0.8:
        yield (
            "second_opinion_agrees",
            f"The second opinion differs from the model on {1 - agrees:.0%} of images, "
            "so one disagreement says little.",
        )


def _of_examples(figures: Figures) -> Iterator[Weakness]:
    if (precision := figures.rule_precision) is not None and precision < 0.85:
        yield (
            "rule_precision",
            f"Rules are loose: only {precision:.0%} of the images under a rule get its label. "
            "Read each rule's own precision before relying on it.",
        )
    if (covered := figures.rule_median_images_covered) is not None and (
        covered + 1 < figures.images / 500
    ):
        yield (
            "rule_median_images_covered",
            f"Rules are narrow: a typical one covers {covered:.0f} of the "
            f"{figures.images - 1:,} other images, so it says little about the model at large.",
        )
    if (value := figures.has_exemplars) is not None and value < 0.95:
        yield "has_exemplars", f"{1 - value:.0%} of explanations have fewer than three exemplars."
    if (value := figures.has_counterexemplar) is not None and value < 0.9:
        yield "has_counterexemplar", f"{1 - value:.0%} of explanations have no counterexemplar."
    if (value := figures.seam_changes_label) is not None and value > 0.2:
        yield (
            "seam_changes_label",
            f"For {value:.0%} of counterexemplars, the same region from an image of the same label "
            "also changes the label. Those show what the label rests on, or that a seam sways the "
            "model, rather than what the other label looks like.",
        )
    if (distance := figures.counterexemplar_distance) is not None and distance > 1:
        yield (
            "counterexemplar_distance",
            f"Counterexemplars change a lot: they lie {distance:.2f} times as far away as the "
            "nearest real image of another label.",
        )


def _of_maps(figures: Figures) -> Iterator[Weakness]:
    saliency, brightness = figures.saliency_score, figures.brightness_score or 0
    if saliency is not None and saliency <= brightness:
        yield (
            "saliency_score",
            f"Saliency maps score {saliency:.2f}, no better than plain brightness "
            f"({brightness:.2f}), so they tell little about this model.",
        )
    elif saliency is not None and saliency < 0.2:
        yield (
            "saliency_score",
            f"Saliency maps score only {saliency:.2f}, where a random map scores 0: hiding the "
            "parts that they mark hardly moves the model.",
        )
    if (stability := figures.saliency_stability) is not None and stability < 0.8:
        yield (
            "saliency_stability",
            f"Slight noise changes the saliency maps (correlation {stability:.2f}).",
        )
    if (stability := figures.label_stability) is not None and stability < 0.9:
        yield (
            "label_stability",
            f"Slight noise changes the model's own label for {1 - stability:.0%} of images.",
        )


def _of_classes(evaluation: Evaluation) -> Iterator[Weakness]:
    """Name the labels whose explanations fall well behind the whole."""
    for figure, evidence, complaint in (
        ("hit_rate", "images", "Fewer images match a stored rule"),
        ("rule_precision", "explained", "Rules are less precise"),
        ("has_counterexemplar", "explained", "Fewer explanations have a counterexemplar"),
    ):
        usual = getattr(evaluation.overall, figure)
        behind = sorted(
            (value, name)
            for name, figures in evaluation.classes.items()
            if getattr(figures, evidence) >= ENOUGH_IMAGES
            and (value := getattr(figures, figure)) is not None
            and value < usual - BEHIND
        )
        if behind:
            names = _first_of([f"{name} ({value:.0%})" for value, name in behind])
            yield "classes", f"{complaint} for {names} than overall ({usual:.0%})."


def _of_evidence(figures: Figures) -> Iterator[Weakness]:
    if min(figures.explained, figures.mapped) < ENOUGH_IMAGES:
        yield (
            "evidence",
            f"Too few images were tested to judge every part (examples: {figures.explained}, "
            f"maps: {figures.mapped}). poemflow evaluate gives firmer figures with more images, "
            "or with a higher --max-calls.",
        )
