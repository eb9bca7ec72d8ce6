"""Groups the model's errors by what they share: a folder, a look or a concept.

Each attribute orders the images, and is cut where that best parts errors from right answers, by the
likelihood ratio of two error rates against one. A group stays if it beats chance among all the
cuts that were tried, and still does on the images that no clearer group holds, which are its own.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poemflow.engine.arrays import Bools, Ints
from poemflow.engine.drift.signals import LOOKS
from poemflow.evaluation.columns import Columns
from poemflow.schemas.concepts import ConceptProfile
from poemflow.schemas.evaluation import ErrorGroup

FEWEST_ERRORS = 4
LEAST_RATIO = 2  # of a group's error rate to that of the other images
FALSE_ALARMS = 0.02  # about the chance that errors strewn at random make any group
LARGEST = 0.75  # of the images
MOST_GROUPS = 10
# Blurred images may all wake one concept. Then the blur is the cause, so a concept must be clearer.
CONCEPT_WEIGHT = 0.5
LEAST_SHARE = 0.2  # of an image's code; a trace of a rival's concept is in nearly every error
SAME_AS_A_CLASS = 0.8  # of a folder's images, and of the class's
_LOOKS = (  # the kind, its measure, its direction and its name
    ("dark", "brightness", 1, "Dark images"),
    ("bright", "brightness", -1, "Bright images"),
    ("flat", "contrast", 1, "Images of low contrast"),
    ("blurred", "sharpness", 1, "Blurred images"),
    ("grainy", "sharpness", -1, "Grainy or busy images"),
)


@dataclass(frozen=True)
class _Attribute:
    kind: str
    name: str
    rows: Ints  # those that may have it, the most typical first
    is_graded: bool = True  # any first part of `rows` may be the group
    concept: int | None = None


def group_errors(known: Columns, concepts: Sequence[ConceptProfile]) -> list[ErrorGroup]:
    """Return the groups by falling count of errors. `known` has the labelled images."""
    wrong = known["truth"] != known["label"]
    attributes = [*_folders(known), *_looks(known), *_concepts(known, concepts)]
    tried = sum(
        1 + attribute.is_graded * math.log(len(attribute.rows) + 1) for attribute in attributes
    )
    needed = math.log(tried / FALSE_ALARMS)
    found = []
    for attribute in attributes:
        evidence, members = _best_cut(attribute, wrong)
        if evidence >= needed:
            weight = CONCEPT_WEIGHT if attribute.kind == "concept" else 1
            found.append((weight * evidence, attribute, members))

    groups, is_free = [], np.ones(len(wrong), bool)
    for _, attribute, members in sorted(found, key=lambda each: -each[0]):
        new = members[is_free[members]]
        if _evidence(wrong[new].sum(), len(new), wrong[is_free].sum(), is_free.sum()) >= needed:
            is_free[new] = False
            ids = known["id"][new[wrong[new]]].tolist()
            groups.append(
                ErrorGroup(
                    kind=attribute.kind,
                    name=attribute.name,
                    concept=attribute.concept,
                    images=len(new),
                    errors=len(ids),
                    ids=ids,
                )
            )
    return sorted(groups, key=lambda group: -group.errors)[:MOST_GROUPS]


def _best_cut(attribute: _Attribute, wrong: Bools) -> tuple[float, Ints]:
    """Return the evidence for the attribute's best group, and its rows."""
    rows = attribute.rows[: int(LARGEST * len(wrong))] if attribute.is_graded else attribute.rows
    errors = wrong[rows].cumsum()
    if not len(rows) or errors[-1] < FEWEST_ERRORS:
        return 0, rows
    evidence = _evidence(errors, np.arange(1, len(rows) + 1), wrong.sum(), len(wrong))
    size = int(evidence.argmax()) + 1 if attribute.is_graded else len(rows)
    return float(evidence[size - 1]), rows[:size]


def _evidence(errors: Any, images: Any, all_errors: Any, all_images: Any) -> NDArray[np.float64]:
    """Return the log-likelihood ratio of a group's own error rate; 0 unless it is much higher."""
    other_errors, others = all_errors - errors, all_images - images
    apart = _log_likelihood(errors, images) + _log_likelihood(other_errors, others)
    gain = apart - _log_likelihood(all_errors, all_images)
    is_higher = errors * others >= LEAST_RATIO * other_errors * images
    return np.where(is_higher & (errors >= FEWEST_ERRORS), gain, 0)


def _log_likelihood(errors: Any, images: Any) -> Any:
    """Return the log-likelihood of so many errors at their own rate."""
    counts = errors, images - errors
    return sum(n * np.log(np.maximum(n, 1) / np.maximum(images, 1)) for n in counts)


def _folders(known: Columns) -> Iterator[_Attribute]:
    """Yield each name of a folder, a file of many images, or both, unless it stands for a class."""
    by_name = defaultdict(list)
    for row, id in enumerate(known["id"]):
        file, _, number = id.rpartition("#")
        for name in set(PurePath(file).parts if number.isdecimal() else PurePath(id).parts[:-1]):
            by_name[name].append(row)
    sizes = np.bincount(known["truth"])
    for name, rows in sorted(by_name.items()):
        counts = np.bincount(known["truth"][rows])
        if counts.max() < SAME_AS_A_CLASS * max(len(rows), sizes.item(counts.argmax())):
            yield _Attribute("folder", f"Images from {name}", np.array(rows), is_graded=False)


def _looks(known: Columns) -> Iterator[_Attribute]:
    for kind, measure, sign, name in _LOOKS:
        values = known["looks"][:, LOOKS.index(measure)]
        yield _Attribute(kind, name, np.argsort(sign * values, kind="stable"))


def _concepts(known: Columns, concepts: Sequence[ConceptProfile]) -> Iterator[_Attribute]:
    totals = known["code"].sum(axis=1)
    for concept in concepts:
        strengths = known["code"][:, concept.id]
        if len(rows := np.flatnonzero(strengths > LEAST_SHARE * totals)) >= FEWEST_ERRORS:
            rows = rows[np.argsort(-strengths[rows], kind="stable")]
            yield _Attribute("concept", f"Images with [{concept.name}]", rows, concept=concept.id)
