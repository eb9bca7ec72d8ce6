from dataclasses import replace

import numpy as np
import pytest

from poemflow.engine.flows.catalogue import SETS
from poemflow.engine.flows.opinion import SecondOpinion, rationale
from poemflow.engine.flows.voting import Ensemble


def sentence(reasons, confidence, *, opinion=True, prediction=True, with_model=None):
    return rationale(
        "shape",
        "8",
        reasons,
        is_opinion=opinion,
        is_prediction=prediction,
        without_model=confidence,
        with_model=with_model or confidence,
    )


def test_agreement_names_what_was_found():
    assert sentence(["its stroke", "2 enclosed regions", "no endpoints"], 0.91) == (
        "A separate check of the shape also reads 8 (high confidence, 91%), "
        "from its stroke, 2 enclosed regions and no endpoints."
    )


def test_the_checks_confidence_is_its_own_and_the_models_share_is_told_apart():
    assert sentence(["2 ovals", "2 ovals"], 0.6, prediction=False, with_model=0.1) == (
        "A separate check of the shape reads 8 (medium confidence, 60%), from 2 ovals. "
        "Counting the model too, it is 10%."
    )


def test_a_label_that_only_the_model_gives_claims_no_property():
    assert sentence([], 0.001, opinion=False, with_model=0.999) == (
        "The model reads 8. A separate check of the shape finds no one property that points to 8 "
        "(low confidence, under 1%). Counting the model too, it is over 99%."
    )


@pytest.mark.parametrize(
    ("confidence", "level"), [(0.24, "low"), (0.25, "medium"), (0.75, "medium"), (0.76, "high")]
)
def test_confidence_is_low_below_a_quarter_and_high_above_three(confidence, level):
    assert f"({level} confidence" in sentence(["its stroke"], confidence)


@pytest.mark.parametrize(
    ("weight", "grounds"),
    [(0, "its stroke"), (0.004, "its stroke"), (0.005, "its stroke and 2 endpoints")],
)
def test_a_flow_whose_vote_does_not_count_is_not_cited(weight, grounds):
    two_flows = replace(SETS["strokes"], properties=SETS["strokes"].properties[:2])
    scores = np.float32([[1, 0]])
    effectiveness = np.float32([[1, 1], [weight, weight], [1, 1]])
    ensemble = Ensemble("pooled", effectiveness, np.float32([1, 1, 0]), np.float32([0.5, 0.5]))
    second_opinion = SecondOpinion(
        two_flows, lambda _: np.stack([scores, scores], axis=1), ensemble, ["1", "7"], False, False
    )
    upright_line = np.zeros((1, 28, 28, 1), np.uint8)
    upright_line[:, 4:24, 13:15] = 255

    [opinion] = second_opinion(upright_line, scores, np.array([0]))

    assert opinion.ranking[0].rationale.endswith(f"from {grounds}.")
