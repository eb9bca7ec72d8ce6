from typing import get_args

import numpy as np
import pytest
from sklearn import metrics

from poemflow.engine.flows.knowledge import KnowledgeBase
from poemflow.schemas.flows import Measure


def specificity(truth, said):
    return metrics.recall_score(~truth, ~said)


FROM_VOTES = {
    "accuracy": metrics.accuracy_score,
    "recall": metrics.recall_score,
    "specificity": specificity,
    "precision": metrics.precision_score,
    "f1": metrics.f1_score,
    "kappa": metrics.cohen_kappa_score,
    "mcc": metrics.matthews_corrcoef,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "pars": lambda *pair: np.prod(
        [FROM_VOTES[name](*pair) for name in ("precision", "accuracy", "recall", "specificity")]
    ),
}


def knowledge_of(votes, labels, classes):
    return KnowledgeBase.of(
        np.eye(classes, dtype=np.float32)[np.transpose(votes)], np.array(labels)
    )


@pytest.mark.parametrize("name", get_args(Measure))
def test_each_measure_equals_scikit_learns(name):
    random = np.random.default_rng(0)
    labels = random.choice(3, 300, p=[0.6, 0.3, 0.1])
    scores = (random.random((300, 2, 3)) + 0.3 * np.eye(3)[labels, None]).round(1)  # with ties
    measured = KnowledgeBase.of(scores, labels).measure(name)
    for (flow, label), value in np.ndenumerate(measured):
        if name == "auc":
            expected = metrics.roc_auc_score(labels == label, scores[:, flow, label])
        else:
            expected = FROM_VOTES[name](labels == label, scores[:, flow].argmax(axis=1) == label)
        assert value == pytest.approx(expected)


def test_a_class_that_was_never_held_out_gets_its_flows_mean():
    knowledge = knowledge_of([[0, 0, 1, 0]], [0, 0, 1, 1], classes=3)
    assert knowledge.effectiveness("recall").tolist() == [[1, 0.5, 0.75]]


def test_a_flow_that_is_always_wrong_weighs_nothing_rather_than_less():
    assert knowledge_of([[1, 0]], [0, 1], classes=2).effectiveness("mcc").tolist() == [[0, 0]]


def test_chance_allows_for_a_class_that_is_nearly_all_of_the_images():
    random = np.random.default_rng(0)
    labels = (np.arange(3000) < 30).astype(int)
    constant, guessing = np.zeros(3000, int), random.integers(0, 2, 3000)
    wary = labels | (random.random(3000) < 0.2)  # less accurate than the constant, but of use
    knowledge = knowledge_of([constant, guessing, wary], labels, classes=2)
    assert knowledge.beats_chance().tolist() == [False, False, True]
