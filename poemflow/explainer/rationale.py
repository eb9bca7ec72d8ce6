"""The flows' reasoning in a sentence. It is theirs, not the model's, and is worded so."""

from collections.abc import Sequence

from poemflow.engine.flows.findings import listed

MOST_REASONS = 4


def _sureness(confidence: float) -> str:
    level = "low" if confidence < 0.25 else "high" if confidence > 0.75 else "medium"
    return f"{level} confidence, {_percent(confidence)}"


def _percent(share: float) -> str:
    return "over 99%" if share >= 0.995 else "under 1%" if share < 0.005 else f"{share:.0%}"


def rationale(
    subject: str,
    label: str,
    reasons: Sequence[str],
    *,
    is_opinion: bool,
    is_prediction: bool,
    without_model: float,
    with_model: float,
) -> str:
    """`reasons` is what the flows that voted for `label` found, the weightiest first."""
    check, sureness = f"A separate check of the {subject}", _sureness(without_model)
    if is_opinion:
        finding = f"{check} {'also reads' if is_prediction else 'reads'} {label} ({sureness})"
        grounds = (
            f"from {listed(reasons[:MOST_REASONS])}"
            if reasons
            else "from its properties taken together"
        )
        sentence = f"{finding}, {grounds}."
    elif reasons:
        sentence = (
            f"{check} finds signs of {label} ({sureness}), from {listed(reasons[:MOST_REASONS])}."
        )
    else:
        sentence = f"{check} finds no property that points to {label} ({sureness})."
    if is_prediction and not is_opinion:
        sentence = f"The model reads {label}. {sentence}"
    if _percent(with_model) != _percent(without_model):
        sentence += f" Counting the model too, it is {_percent(with_model)}."
    return sentence


def nothing_to_check(subject: str, label: str) -> str:
    return f"The image is blank, so a separate check of the {subject} says nothing for or against {label}."
