import pytest

from poemflow.evaluation.weaknesses import weaknesses
from poemflow.schemas.evaluation import Evaluation, Figures

SOUND = {
    "images": 2000,
    "explained": 500,
    "mapped": 100,
    "hit_rate": 0.99,
    "hit_rate_by_size": [0.99],
    "misses": {},
    "reconstruction_rmse": 25,
    "rule_precision": 0.97,
    "rule_median_images_covered": 100,
    "saliency_score": 0.85,
    "brightness_score": 0.1,
}


def weak(overall, **classes):
    return weaknesses(
        Evaluation(
            labelled=False,
            model_calls=0,
            base_sizes=[10],
            curve_shares=[],
            overall=Figures(**SOUND | overall),
            classes={name: Figures(**SOUND | own) for name, own in classes.items()},
        )
    )


def test_a_sound_bundle_has_none_and_neither_has_a_part_that_was_not_fitted():
    assert weak({}) == weak({"saliency_score": None}) == []


@pytest.mark.parametrize(
    ("figure", "value", "words"),
    [
        ("hit_rate", 0.7, "30% of images match no stored rule"),
        ("reconstruction_rmse", 60, "exemplars will be blurry"),
        ("rule_precision", 0.6, "only 60% of the images under a rule"),
        ("rule_median_images_covered", 1, "covers 1 of the 1,999 other images"),
        ("exemplars_valid", 0.9996, "only 99.96% of the exemplars"),
        ("has_exemplars", 0.75, "25% of explanations have fewer than three"),
        ("has_counterexemplar", 0.5, "50% of explanations have no counterexemplar"),
        ("counterexemplar_distance", 1.5, "1.50 times as far"),
        ("saliency_score", 0.05, "no better than plain brightness"),
        ("saliency_score", 0.15, "hardly moves the model"),
        ("saliency_stability", 0.4, "noise changes the saliency maps"),
        ("label_stability", 0.8, "own label for 20% of images"),
        ("second_opinion_agrees", 0.6, "differs from the model on 40%"),
    ],
)
def test_each_weak_figure_gets_one_plain_sentence(figure, value, words):
    (sentence,) = weak({figure: value})
    assert words in sentence


def test_a_class_that_falls_behind_is_named_unless_it_has_few_images():
    assert weak({}, cat={}, fox={"hit_rate": 0.5}, yak={"hit_rate": 0, "images": 3}) == [
        "Fewer images match a stored rule for class fox (50%) than overall (99%)."
    ]


def test_figures_from_few_images_are_not_judged():
    (sentence,) = weak({"mapped": 2, "saliency_score": 0})
    assert sentence.startswith("Too few images were tested")
