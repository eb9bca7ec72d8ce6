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
    grounds = listed(list(dict.fromkeys(reasons))[:MOST_REASONS]) if reasons else None
    if is_opinion:
        verb = "also reads" if is_prediction else "reads"
        grounds = grounds or "its properties taken together"
    else:
        verb = "finds signs of" if grounds else "finds no one property that points to"
    sentence = f"A separate check of the {subject} {verb} {label} ({_sureness(without_model)})"
    sentence += f", from {grounds}." if grounds else "."
    if is_prediction and not is_opinion:
        sentence = f"The model reads {label}. {sentence}"
    if _percent(with_model) != _percent(without_model):
        sentence += f" Counting the model too, it is {_percent(with_model)}."
    return sentence


def nothing_to_check(subject: str, label: str) -> str:
    return (
        f"A separate check of the {subject} finds a blank or faint image, and cannot judge {label}."
    )
