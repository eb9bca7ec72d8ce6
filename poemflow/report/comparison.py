"""Shows a comparison of two bundles, as a page and as tables for a terminal."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from poemflow.bundle import Bundle
from poemflow.report.illustrator import Illustrator
from poemflow.report.pictures import CardPictures
from poemflow.report.templating import out_of, save_page
from poemflow.report.terminal import MOST_ROWS, Terminal
from poemflow.report.view import render_card
from poemflow.schemas.comparison import BundleComparison, ClassChange
from poemflow.schemas.explanation import Explanation


@dataclass(frozen=True)
class ExplanationPair:
    """One image, explained by both bundles."""

    old: Explanation
    new: Explanation
    true_label: str | None
    similarity: float

    @property
    def outcome(self) -> str:
        old, new = self.old.prediction.label, self.new.prediction.label
        if old == new:
            return "moved"
        return {old: "broken", new: "fixed"}.get(self.true_label or "", "changed")


def write_comparison(
    comparison: BundleComparison,
    pairs: Sequence[ExplanationPair],
    bundles: Sequence[Bundle],
    path: str | Path,
) -> None:
    old, new = map(Illustrator, bundles)
    save_page(
        "comparison.html",
        path,
        title="What the new model changes",
        comparison=comparison,
        classes=_worst_first(comparison),
        label_changes=_label_changes(comparison),
        pairs=pairs,
        draw=lambda pair: (CardPictures(pair.old, old), CardPictures(pair.new, new)),
        render_card=render_card,
    )


def print_comparison(comparison: BundleComparison) -> None:
    terminal, images, labelled = Terminal(), comparison.images, comparison.labelled
    sides = comparison.old, comparison.new
    rows = [["Bundle", *(each.bundle for each in sides)]]
    if labelled:
        rows.append(["Accuracy", *(out_of(each.right, labelled) for each in sides)])
    rows.append(["Hit rate", *(out_of(each.hits, images) for each in sides)])
    terminal.table(["", "Old", "New"], rows)
    terminal.table(
        ["True class", "Images", "Old right", "New right", "Fixed", "Broken"],
        [[name, *(f"{n:,}" for _, n in each)] for name, each in _worst_first(comparison)],
    )
    outcomes = dict.fromkeys(comparison.fixed, "fixed") | dict.fromkeys(comparison.broken, "broken")
    changed = sorted(comparison.changed, key=lambda each: outcomes.get(each.id) != "broken")
    terminal.table(
        ["Changed label", "Old", "New", ""],
        [[each.id, each.old, each.new, outcomes.get(each.id, "")] for each in changed],
    )
    terminal.table(
        ["Moved evidence", "Label", "Likeness of the maps"],
        [[each.id, each.label, f"{each.similarity:.2f}"] for each in comparison.moved],
        most=MOST_ROWS // 5,
    )
    fates = (
        f": {len(comparison.fixed):,} fixed, {len(comparison.broken):,} broken" if labelled else ""
    )
    terminal.say(f"The label changed for {out_of(len(changed), images)}{fates}.")
    if comparison.maps_compared:
        moved = out_of(len(comparison.moved), comparison.maps_compared)
        terminal.say(f"Where it stayed, the evidence moved for {moved}.")
    if comparison.objections:
        terminal.findings("The new model does not pass", comparison.objections)
    elif labelled:
        terminal.findings("The new model passes.", [])


def _worst_first(comparison: BundleComparison) -> list[tuple[str, ClassChange]]:
    classes = comparison.true_classes.items()
    return sorted(classes, key=lambda item: (item[1].fixed - item[1].broken, -item[1].broken))


def _label_changes(comparison: BundleComparison) -> list[tuple[tuple[str, str], int]]:
    """Count the changes from each label to each other, the commonest first."""
    return Counter((each.old, each.new) for each in comparison.changed).most_common()
