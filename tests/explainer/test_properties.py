from dataclasses import replace

import numpy as np
import pytest

from poemflow import Explainer
from poemflow.engine.flows.opinion import SecondOpinion
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.explanation import LEAST_WEIGHT
from poemflow.schemas.flows import FlowScore


@pytest.fixture(scope="module")
def opinions(explainer, digits):
    scores = explainer.model.classifier.scores(digits[:300])
    labels = scores.argmax(axis=1)
    return explainer.second_opinion(digits[:300], scores, labels), labels.astype(str)


def test_the_second_opinion_mostly_agrees_and_says_when(opinions):
    properties, predictions = opinions
    assert [each.agrees for each in properties] == list(
        predictions == [p.label for p in properties]
    )
    assert np.mean([each.agrees for each in properties]) > 0.85


def test_votes_and_ranking_come_in_order(opinions):
    for each in opinions[0]:
        for values in [v.weight for v in each.votes], [c.confidence for c in each.ranking]:
            assert values == sorted(values, reverse=True)


def test_a_rationale_gives_the_heaviest_reason_of_that_class(opinions):
    for each in opinions[0]:
        counted = [vote for vote in each.votes if vote.weight >= LEAST_WEIGHT]
        for ranked in each.ranking:
            reasons = [vote.found for vote in counted if vote.label == ranked.label]
            assert not reasons or f"from {reasons[0]}" in ranked.rationale


def test_the_models_label_is_ranked_however_unlikely(explainer, digits):
    scores = explainer.model.classifier.scores(digits[:20])
    unlikely = scores.argmin(axis=1)
    opinions = explainer.second_opinion(digits[:20], scores, unlikely)
    for label, each in zip(unlikely, opinions, strict=True):
        assert {str(label), each.label} <= {ranked.label for ranked in each.ranking}


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_image_gets_a_note_and_no_second_opinion(explainer, level):
    [explanation] = explainer.frozen().explain(np.full((1, 28, 28, 1), level, np.uint8))
    assert explanation.properties is None
    assert ("blank", "properties") in [(note.code, note.part) for note in explanation.notes]


def test_a_bundle_with_an_unknown_property_is_refused_by_name(explainer):
    spec = explainer.bundle.manifest.flows
    newer = spec.model_copy(update={"flows": [FlowScore(name="symmetry", accuracy=0.5)]})
    with pytest.raises(PoemflowError, match="symmetry"):
        SecondOpinion.of(newer, None, None, None, None, [])


def test_an_opinion_much_weaker_than_the_model_abstains(explainer, digits):
    manifest = explainer.bundle.manifest
    weak = manifest.model_copy(
        update={
            "flows": manifest.flows.model_copy(
                update={"disputes": 0.3, "accuracy": 0.7, "model_accuracy": 0.95}
            )
        }
    )
    [each] = Explainer.load(replace(explainer.bundle, manifest=weak)).explain(digits[:1])
    assert (each.properties, [note.code for note in each.notes]) == (None, ["too_weak"])
