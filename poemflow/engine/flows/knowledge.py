"""The knowledge base: how well each flow tells each class from the rest, on held-out images."""

from dataclasses import dataclass

import numpy as np

from poemflow.engine.arrays import Bools, Doubles, Floats, Ints
from poemflow.schemas.flows import Measure

CHANCE_DEVIATIONS = 3  # a useless flow gets this far above chance about once in 700 times


def _ratio(above: Doubles, below: Doubles) -> Doubles:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)


def _auc(scores: Floats, is_member: Bools) -> float:
    """The chance that a member of the class scores above a stranger, with ties counted half."""
    members, strangers = scores[is_member], np.sort(scores[~is_member])
    below = np.searchsorted(strangers, members, "left") + np.searchsorted(
        strangers, members, "right"
    )
    return below.sum() / max(1, 2 * len(members) * len(strangers))


@dataclass(frozen=True)
class KnowledgeBase:
    """Every field is (flows, classes)."""

    true_positives: Doubles
    false_positives: Doubles
    false_negatives: Doubles
    true_negatives: Doubles
    auc: Doubles

    @classmethod
    def of(cls, probabilities: Floats, labels: Ints) -> KnowledgeBase:
        """`probabilities` is (images, flows, classes)."""
        _, flows, classes = probabilities.shape
        votes = probabilities.argmax(axis=2).T
        said = np.array([np.bincount(vote, minlength=classes) for vote in votes], float)
        right = np.array([np.bincount(labels, vote == labels, classes) for vote in votes], float)
        members = np.bincount(labels, minlength=classes)
        auc = [
            [_auc(probabilities[:, flow, label], labels == label) for label in range(classes)]
            for flow in range(flows)
        ]
        others = len(labels) - said - members + right
        return cls(right, said - right, members - right, others, np.array(auc))

    def measure(self, name: Measure) -> Doubles:
        """(flows, classes); 0 where a measure is not defined."""
        tp, fp = self.true_positives, self.false_positives
        fn, tn = self.false_negatives, self.true_negatives
        accuracy = _ratio(tp + tn, tp + fp + fn + tn)
        precision = _ratio(tp, tp + fp)
        recall = _ratio(tp, tp + fn)
        specificity = _ratio(tn, tn + fp)
        surplus = tp * tn - fp * fn
        return {
            "pars": precision * accuracy * recall * specificity,
            "accuracy": accuracy,
            "recall": recall,
            "specificity": specificity,
            "precision": precision,
            "f1": _ratio(2 * tp, 2 * tp + fp + fn),
            "kappa": _ratio(2 * surplus, (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
            "mcc": _ratio(surplus, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
            "balanced_accuracy": (recall + specificity) / 2,
            "auc": self.auc,
        }[name]

    def effectiveness(self, name: Measure) -> Floats:
        """(flows, classes) from 0 to 1. A class that was never held out gets its flow's mean."""
        measured = self.measure(name).clip(min=0)
        seen = (self.true_positives + self.false_negatives)[0] > 0
        usual = measured[:, seen].mean(axis=1, keepdims=True)
        return np.where(seen, measured, usual).astype(np.float32)

    def accuracies(self) -> Doubles:
        """(flows,), over all classes."""
        right = self.true_positives.sum(axis=1)
        return right / (right + self.false_negatives.sum(axis=1))

    def beats_chance(self) -> Bools:
        """(flows,): whether Cohen's kappa is above zero by more than luck would give."""
        images = (self.true_positives + self.false_negatives)[0].sum()
        said = (self.true_positives + self.false_positives) / images
        members = (self.true_positives + self.false_negatives) / images
        chance = (said * members).sum(axis=1)
        # Of the accuracy, if votes and labels were unrelated (Fleiss, Cohen and Everitt, 1969).
        variance = (chance + chance**2 - (said * members * (said + members)).sum(axis=1)) / images
        return self.accuracies() - chance > CHANCE_DEVIATIONS * np.sqrt(variance.clip(min=1e-12))
