"""How good the property flows are, alone and as a check on the model."""

from typing import Any

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.evaluation.columns import Columns, join, mean
from poemflow.explainer.explainer import Explainer

FLOW = "flow:"


def ask_flows(explainer: Explainer, pixels: Pixels, scores: Floats, labels: Ints) -> Columns:
    """Return the second opinion's label for each image, and each flow's."""
    if explainer.second_opinion is None:
        return {}
    index_of = {name: index for index, name in enumerate(explainer.bundle.manifest.classes)}
    return join(
        {"opinion": [index_of[opinion.label]]}
        | {FLOW + vote.property: [index_of[vote.label]] for vote in opinion.votes}
        for opinion in explainer.second_opinion(pixels, scores, labels)
    )


def opinion_figures(surveyed: Columns) -> dict[str, Any]:
    if "opinion" not in surveyed:
        return {}
    truth = surveyed.get("truth", surveyed["label"])
    flagged = surveyed["opinion"] != surveyed["label"]
    figures = {
        "second_opinion_agrees": mean(~flagged),
        "flow_accuracy": {
            name.removeprefix(FLOW): mean(votes == truth)
            for name, votes in surveyed.items()
            if name.startswith(FLOW)
        },
    }
    if "truth" not in surveyed:
        return figures
    wrong = surveyed["label"] != truth
    return figures | {
        "second_opinion_accuracy": mean(surveyed["opinion"] == truth),
        "errors_flagged": mean(flagged[wrong]),
        "right_answers_flagged": mean(flagged[~wrong]),
    }
