"""An evaluation as tables for a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from poemflow.report.glossary import MISS_REASONS, flows_best_first, measured_terms
from poemflow.schemas.evaluation import Evaluation

# What fits a line for each class. The JSON and the page have every figure.
CLASS_COLUMNS = {
    "images": "Images",
    "hit_rate": "Hits",
    "reconstruction_rmse": "RMSE",
    "rule_precision": "Precision",
    "has_counterexemplar": "Has counter",
    "counterexemplar_distance": "Distance",
    "saliency_score": "Saliency",
}


def print_evaluation(evaluation: Evaluation, weaknesses: Sequence[str]) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    overall = evaluation.overall
    groups = measured_terms(overall)

    figures = Table(box=None, show_header=False, pad_edge=False)
    figures.add_column(no_wrap=True)
    figures.add_column(justify="right")
    figures.add_column(style="dim")
    for group, terms in groups.items():
        figures.add_row(group, style="bold")
        for term in terms:
            figures.add_row(f"  {term.title}", term.text(overall), term.meaning)
    console.print(figures)

    by_size = zip(evaluation.base_sizes, overall.hit_rate_by_size, strict=True)
    against = "Accuracy" if evaluation.labelled else "Agrees with the model"
    columns = [term for terms in groups.values() for term in terms if term.field in CLASS_COLUMNS]
    for table in (
        _table(["Base size", "Hit rate"], ([f"{size:,}", f"{rate:.1%}"] for size, rate in by_size)),
        _table(
            ["Condition that failed", "Misses"],
            ([MISS_REASONS[reason], f"{count:,}"] for reason, count in overall.misses.items()),
        ),
        _table(
            ["Flow", against], ([name, f"{share:.1%}"] for name, share in flows_best_first(overall))
        ),
        _table(
            ["Class", *(CLASS_COLUMNS[term.field] for term in columns)],
            (
                [name, *(term.text(own) for term in columns)]
                for name, own in evaluation.classes.items()
            ),
        ),
    ):
        if table.rows:
            console.print("", table)

    console.print("\nWhat is weak" if weaknesses else "\nNothing stands out as weak.", style="bold")
    for weakness in weaknesses:
        console.print(f"- {weakness}")


def _table(headings: list[str], rows: Iterable[list[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*row)
    return table
