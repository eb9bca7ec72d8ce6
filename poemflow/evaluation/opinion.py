"""How good the property flows are, alone and as a check on the model."""

from typing import Any

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.evaluation.columns import Columns, join, mean
from poemflow.explainer.explainer import Explainer
from poemflow.schemas.opinion import agreement

FLOW = "flow:"


def ask_flows(explainer: Explainer, pixels: Pixels, scores: Floats, labels: Ints) -> Columns:
    """Return for each image the second opinion's label, each flow's, and whether they judge it."""
    if explainer.second_opinion is None:
        return {}
    index_of = {name: index for index, name in enumerate(explainer.bundle.manifest.classes)}
    opinions = explainer.second_opinion(pixels, scores, labels)
    flows = join({FLOW + v.property: [index_of[v.label]] for v in each.votes} for each in opinions)
    return flows | {
        "opinion": np.array([index_of[opinion.label] for opinion in opinions]),
        "judged": np.array([agreement(opinion) is not None for opinion in opinions]),
    }


def opinion_figures(surveyed: Columns) -> dict[str, Any]:
    """An image on which the flows abstain is not flagged, and counts in no other figure."""
    if "opinion" not in surveyed or not surveyed["judged"].any():
        return {}
    judged, truth = surveyed["judged"], surveyed.get("truth", surveyed["label"])
    flagged = judged & (surveyed["opinion"] != surveyed["label"])
    figures = {
        "second_opinion_agrees": mean(~flagged[judged]),
        "flow_accuracy": {
            name.removeprefix(FLOW): mean((votes == truth)[judged])
            for name, votes in surveyed.items()
            if name.startswith(FLOW)
        },
    }
    if "truth" not in surveyed:
        return figures
    wrong = surveyed["label"] != truth
    return figures | {
        "second_opinion_accuracy": mean((surveyed["opinion"] == truth)[judged]),
        "errors_flagged": mean(flagged[wrong]),
        "right_answers_flagged": mean(flagged[~wrong]),
    }
