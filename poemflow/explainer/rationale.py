"""The flows' reasoning in a sentence. It is theirs, not the model's, and is worded so."""

from collections.abc import Sequence

from poemflow.engine.flows.findings import listed
from poemflow.explainer.summary import percent

MOST_REASONS = 4


def _sureness(confidence: float) -> str:
    level = "low" if confidence < 0.25 else "high" if confidence > 0.75 else "medium"
    return f"{level} confidence, {percent(confidence)}"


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
    if percent(with_model) != percent(without_model):
        sentence += f" Counting the model too, it is {percent(with_model)}."
    return sentence
