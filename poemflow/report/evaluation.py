"""Shows an evaluation, as a page and as tables for a terminal. The model's errors come first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile, zip_longest
from pathlib import Path

import numpy as np

from poemflow.bundle import Bundle
from poemflow.engine.wording import percent
from poemflow.report.glossary import (
    MISS_REASONS,
    FigureDefinition,
    flows_best_first,
    measured_terms,
)
from poemflow.report.illustrator import Illustrator
from poemflow.report.pictures import CardPictures
from poemflow.report.templating import out_of, save_page, share
from poemflow.report.terminal import MOST_ROWS, Terminal
from poemflow.report.view import render_card
from poemflow.schemas.evaluation import Evaluation, Figures, Misclassification
from poemflow.schemas.explanation import Explanation

GALLERY = 150  # errors that a page explains
OF_A_GROUP, SUSPECTS, OF_A_PAIR = 8, 40, 40
MATRIX_CLASSES = 26  # as many as fit across A4
PLOTTED_CLASSES = 26
# What fits a line for each class. The JSON and the page have every figure.
CLASS_COLUMNS = {
    "images": "Images",
    "hit_rate": "Hits",
    "reconstruction_rmse": "RMSE",
    "rule_precision": "Rule precision",
    "has_counterexemplar": "Has counter",
    "counterexemplar_distance": "Distance",
    "saliency_score": "Saliency",
}


def gallery_ids(evaluation: Evaluation) -> list[str]:
    """Choose the errors to explain: those of groups and suspects, then of each pair in turn."""
    ids = chain(
        _in_turn(group.ids[:OF_A_GROUP] for group in evaluation.error_groups),
        (each.id for each in evaluation.suspect_labels[:SUSPECTS]),
        _in_turn([each.id for each in own[:OF_A_PAIR]] for own in _pairs(evaluation).values()),
    )
    return list(dict.fromkeys(ids))[:GALLERY]


def write_evaluation(
    evaluation: Evaluation,
    weaknesses: Sequence[tuple[str, str]],
    path: str | Path,
    errors: Iterable[Explanation] = (),
    bundle: Bundle | None = None,
) -> None:
    """Write the page. A weakness is a figure's key and a text; `errors` explain `gallery_ids`."""
    illustrator = Illustrator(bundle) if bundle else None
    # Sizes lie along the plot's axis, from 0 to 1, by their logarithm.
    logs = np.log1p(evaluation.base_sizes)
    groups, labels = measured_terms(evaluation.overall), _largest_labels(evaluation)
    terms = list(chain.from_iterable(groups.values()))
    save_page(
        "evaluation.html",
        path,
        title="The model and its explanations",
        evaluation=evaluation,
        weaknesses=weaknesses,
        weakest_class=next(iter(evaluation.true_classes)) if evaluation.errors else None,
        weakest_term=_weakest_term(terms, evaluation.overall),
        true_classes=list(evaluation.true_classes.items()),
        matrix_classes=_matrix_classes(evaluation),
        pairs=_pairs(evaluation),
        mistakes={each.id: (number, each) for number, each in enumerate(evaluation.errors, 1)},
        shared_folder=_shared_folder([each.id for each in evaluation.errors]),
        drawn={each.id: CardPictures(each, illustrator) for each in errors},
        render_card=render_card,
        illustrator=illustrator,
        groups=groups,
        labels=labels,
        weakest_labels={term.field: term.weakest(labels) for term in terms},
        plotted_classes=PLOTTED_CLASSES,
        size_positions=((logs - logs[0]) / (np.ptp(logs) or 1)).tolist(),
        miss_reasons=MISS_REASONS,
        flows_best_first=flows_best_first,
    )


def print_evaluation(evaluation: Evaluation, weaknesses: Sequence[tuple[str, str]]) -> None:
    terminal, overall = Terminal(), evaluation.overall
    if evaluation.true_classes:
        _print_errors(evaluation, terminal)
    groups = measured_terms(overall)
    rows = []
    for group, terms in groups.items():
        rows.append([group, "", "", ""])
        rows += [[f"  {t.title}", t.text(overall), t.count(overall), t.meaning] for t in terms]
    terminal.table(["The explanations", "", "n", ""], rows, len(rows), ends_in_words=True)
    by_size = zip(evaluation.base_sizes, overall.hit_rate_by_size, strict=True)
    terminal.table(["Base size", "Hit rate"], [[f"{n:,}", share(rate, 1)] for n, rate in by_size])
    terminal.table(
        ["Condition that failed", "Misses"],
        [[MISS_REASONS[reason], f"{count:,}"] for reason, count in overall.misses.items()],
    )
    terminal.table(
        ["Flow", "Accuracy" if evaluation.labelled else "Agrees with the model"],
        [[name, share(part, 1)] for name, part in flows_best_first(overall)],
    )
    columns = [term for terms in groups.values() for term in terms if term.field in CLASS_COLUMNS]
    labels = _largest_labels(evaluation) | evaluation.classes
    terminal.table(
        ["Model's label", *(CLASS_COLUMNS[term.field] for term in columns)],
        [[name, *(term.text(own) for term in columns)] for name, own in labels.items()],
    )
    if evaluation.left_out:
        terminal.say(f"Inputs left out, as they could not be used: {len(evaluation.left_out):,}.")
    if not evaluation.true_classes:
        terminal.say("Without true labels, the model's own errors cannot be found.")
    weak = [text for _, text in weaknesses]
    terminal.findings("What is weak" if weak else "Nothing stands out as weak.", weak)


def _print_errors(evaluation: Evaluation, terminal: Terminal) -> None:
    labelled = sum(each.images for each in evaluation.true_classes.values())
    right = out_of(labelled - len(evaluation.errors), labelled)
    terminal.say(f"The model is right for {right} of the labelled images.", "bold")
    terminal.say("")
    terminal.table(
        ["True class", "Recall", "Precision"],
        [
            [name, out_of(each.right, each.images), out_of(each.right, each.predicted)]
            for name, each in evaluation.true_classes.items()
        ],
    )
    few = MOST_ROWS // 5
    terminal.table(
        ["True class", "Read as", "Errors"],
        [[*pair, f"{len(own):,}"] for pair, own in _pairs(evaluation).items()],
        few,
    )
    terminal.table(
        ["What errors share", "Wrong"],
        [[group.name, out_of(group.errors, group.images)] for group in evaluation.error_groups],
    )
    terminal.table(
        ["Label that may be wrong", "Given", "The model reads"],
        [
            [each.id, each.true_label, f"{each.label} ({percent(each.confidence)})"]
            for each in evaluation.suspect_labels
        ],
        few,
    )


def _pairs(evaluation: Evaluation) -> dict[tuple[str, str], list[Misclassification]]:
    """Return the errors by their true class and label, the commonest pair first."""
    pairs = defaultdict(list)
    for each in evaluation.errors:
        pairs[each.true_label, each.label].append(each)
    return dict(sorted(pairs.items(), key=lambda pair: -len(pair[1])))


def _shared_folder(ids: list[str]) -> str:
    """Return the start of all these ids up to a slash, which a small caption can do without."""
    levels = zip(*(id.split("/")[:-1] for id in ids), strict=False)
    return "".join(f"{names[0]}/" for names in takewhile(lambda own: len(set(own)) == 1, levels))


def _in_turn(lists: Iterable[list[str]]) -> Iterator[str]:
    return (id for turn in zip_longest(*lists) for id in turn if id is not None)


def _matrix_classes(evaluation: Evaluation) -> list[str]:
    """Return all classes if they fit, and otherwise those of the commonest confusions."""
    if len(evaluation.true_classes) <= MATRIX_CLASSES:
        names = chain(evaluation.confusion, evaluation.true_classes)  # the first has their order
        return [name for name in dict.fromkeys(names) if name in evaluation.true_classes]
    return list(dict.fromkeys(chain.from_iterable(_pairs(evaluation))))[:MATRIX_CLASSES]


def _largest_labels(evaluation: Evaluation) -> dict[str, Figures]:
    """Return the figures of as many labels as a table shows, in their own order."""
    classes = evaluation.classes
    largest = set(sorted(classes, key=lambda name: -classes[name].images)[:MOST_ROWS])
    return {name: figures for name, figures in classes.items() if name in largest}


def _weakest_term(terms: list[FigureDefinition], overall: Figures) -> FigureDefinition | None:
    """Return the lowest of the shares that would ideally be all."""
    short = [term for term in terms if term.should_be_all and getattr(overall, term.field) < 1]
    return min(short, key=lambda term: getattr(overall, term.field), default=None)
