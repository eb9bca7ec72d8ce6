"""The `rule` of an explanation, and conditions as they are published."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from poemflow.artefacts.concepts import NamedConcepts
from poemflow.engine.base.boxes import Boxes
from poemflow.engine.base.entry import Entry
from poemflow.engine.wording import counted, rounded
from poemflow.explainer.parts.batch import Batch, Built
from poemflow.schemas.concepts import ConceptProfile
from poemflow.schemas.explanation import Condition, Note, Rule

KEPT_RULES = 1000
KEPT_CONDITIONS = 10_000  # the images of an entry fail the same few of its counter-rules
FEW_IMAGES = 20
MUCH = 0.5  # of a concept's usual strength
NO_SUPPORT = Note(
    code="no_support",
    part="rule",
    message="No held-out reference image satisfies this rule, so its precision is unknown.",
)


class RuleBuilder:
    def __init__(self, classes: Sequence[str], concepts: NamedConcepts) -> None:
        self._classes, self._concepts, self._profiles = classes, concepts, concepts.profiles
        self._rule_of = lru_cache(KEPT_RULES)(self._build)

    def __call__(self, batch: Batch, rows: list[int]) -> list[Built[Rule]]:
        if self._profiles is not self._concepts.profiles:
            self._profiles = self._concepts.profiles
            self._rule_of.cache_clear()
        return [self._rule_of(entry) for entry in batch.entries_of(rows)]

    def _build(self, entry: Entry) -> Built[Rule]:
        rule = Rule(
            label=self._classes[entry.label],
            precision=entry.precision and round(entry.precision, 4),
            support=entry.support,
            conditions=conditions_of([entry.rule])[0],
        )
        if self._profiles:
            rule = rule.model_copy(update={"text": in_words(rule, self._profiles)})
        return Built(rule, () if entry.support else (NO_SUPPORT,))


def in_words(rule: Rule, profiles: Sequence[ConceptProfile]) -> str:
    asked = sorted(rule.conditions, key=lambda condition: condition.above is None)
    phrases = [f"{amount(c, profiles[c.dim])} [{profiles[c.dim].name}]" for c in asked]
    start = ", ".join(phrases) or "any image"
    if rule.precision is None:
        return f"{start}: no held-out reference image is like this"
    images = counted(rule.support, "such image", "such images")
    doubt = ", too few to rely on" if rule.support < FEW_IMAGES else ""
    share = math.floor(100 * rule.precision + 1e-6)  # one exception must not be rounded away
    return f"{start}: the model reads {rule.label} for {share}% of {images}{doubt}"


def amount(condition: Condition, profile: ConceptProfile) -> str:
    """Put a bound in words, by the concept's strength in the images that it leads."""
    if condition.above is not None:
        return "much of" if condition.above >= MUCH * profile.usual_strength else "some of"
    assert condition.at_most is not None
    return "little of" if condition.at_most < MUCH * profile.usual_strength else "at most some of"


def conditions_of(boxes: Sequence[Boxes]) -> list[list[Condition]]:
    """For each box, a condition for each dimension that it bounds."""
    if not boxes:
        return []
    low, high = np.array([box.low for box in boxes]), np.array([box.high for box in boxes])
    bounded = np.nonzero(np.isfinite(low) | np.isfinite(high))
    listed: list[list[Condition]] = [[] for _ in boxes]
    places = (axis.tolist() for axis in bounded)
    for row, *bounds in zip(*places, rounded(low[bounded]), rounded(high[bounded]), strict=True):
        listed[row].append(_condition(*bounds))
    return listed


@lru_cache(KEPT_CONDITIONS)
def _condition(dim: int, above: float, at_most: float) -> Condition:
    return Condition(
        dim=dim,
        above=None if above == -math.inf else above,
        at_most=None if at_most == math.inf else at_most,
    )
