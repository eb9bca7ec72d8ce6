"""Rule induction: from labelled codes around an image to the rule that explains it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from poemflow.engine.arrays import Bools, Floats
from poemflow.engine.base.boxes import Boxes, as_published
from poemflow.engine.base.codes import LabelledCodes
from poemflow.engine.base.entry import Entry
from poemflow.engine.base.tree import LazyTree, TreeSplit, region

COUNTER_RULE_DEPTH = 2
COUNTER_RULES = 6
MOST_DIMS = 64  # among which a short rule chooses
BOX_MARGIN = 0.1  # of each side: in many dimensions, most new points leave a tight box somewhere


@dataclass(frozen=True)
class Branch:
    """The path that one code takes through a tree grown on its neighbourhood."""

    tree: LazyTree
    path: list[TreeSplit]
    code: Floats
    label: int

    @classmethod
    def grow(cls, code: Floats, label: int, neighbours: LabelledCodes, depth: int) -> Branch:
        """Nearer neighbours weigh more."""
        points = LabelledCodes(code[None], np.array([label])) + neighbours
        distances = np.square(points.codes - code).sum(axis=1)
        tree = LazyTree(points, np.exp(-distances / (2 * np.median(distances) + 1e-9)))
        return cls(tree, tree.grow(code, label, depth), code, label)

    @property
    def region(self) -> Boxes:
        return region(self.path, len(self.code))

    def counter_rules(self, real: LabelledCodes) -> Iterator[tuple[int, Boxes]]:
        """For each of the nearest other labels, the branch on which its nearest code leaves."""
        rows = np.flatnonzero((real.labels != self.label) & ~self.region.contain(real.codes))
        rows = rows[np.argsort(np.square(real.codes[rows] - self.code).sum(axis=1), kind="stable")]
        firsts = np.sort(np.unique(real.labels[rows], return_index=True)[1])
        for row in rows[firsts[:COUNTER_RULES]]:
            other, other_label = real.codes[row], int(real.labels[row])
            fork = next(depth for depth, split in enumerate(self.path) if not split.holds(other))
            stem = [*self.path[:fork], self.path[fork].flipped()]
            branch = self.tree.grow(other, other_label, COUNTER_RULE_DEPTH, stem)
            yield other_label, region(branch, len(self.code))


def short_rule(
    code: Floats, label: int, neighbours: LabelledCodes, conditions: int, rising: Bools
) -> Boxes:
    """Return the most precise rule of so many conditions. LazyTree says what `rising` does."""
    points = LabelledCodes(code[None], np.array([label])) + neighbours
    # Among very many concepts, only those that come with the label's own can sharpen its rule.
    others = points.codes[points.labels != label]
    overlap = np.where(rising, np.inf, (others @ rising + 0.01) @ others)
    dims = np.sort(np.argsort(-overlap, kind="stable")[:MOST_DIMS])
    points = LabelledCodes(points.codes[:, dims], points.labels)
    tree = LazyTree(points, np.ones(len(points.labels), np.float32), rising[dims])
    path = tree.tighten(code[dims], label, tree.grow(code[dims], label, conditions), conditions)
    return region([replace(split, dim=int(dims[split.dim])) for split in path], len(code))


def bounding_box(codes: Floats) -> Boxes:
    low, high = codes.min(axis=0), codes.max(axis=0)
    margin = BOX_MARGIN * (high - low) + 0.01
    return Boxes(as_published(low - margin), as_published(high + margin))


def bare_entry(code: Floats, label: int, box: Boxes, rule: Boxes, unseen: LabelledCodes) -> Entry:
    """Return an entry without counter-rules or a pool. Its support is counted on `unseen`."""
    rows = unseen.satisfying(rule)
    rows = rows[(unseen.codes[rows] != code).any(axis=1)]
    none = np.empty((0, len(code)), np.float32)
    return Entry(
        code=code,
        label=label,
        box=box,
        rule=rule,
        support=len(rows),
        agreeing=int((unseen.labels[rows] == label).sum()),
        counter_rules=Boxes(none, none),
        counter_labels=np.empty(0, np.int64),
        pool=none,
    )
