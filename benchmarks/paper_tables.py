"""The figures that the POEM paper reports, and tables that set ours beside them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from poemflow.schemas.evaluation import Figures

BASE_SIZES = (500, 1000, 2500, 5000)

# Its Table 1: reconstruction RMSE on the training and the test images.
PAPER_RMSE = {"mnist": (33.69, 40.73), "fashion": (28.25, 29.81), "emnist": (35.41, 41.12)}
# Its Table 2, on MNIST: hits in percent and seconds, at each base size.
PAPER_SIZES = {
    "forest": [(86.6, 15.94), (92.2, 16.58), (96.2, 17.12), (98.0, 17.07)],
    "CNN": [(88.0, 12.98), (92.2, 13.80), (94.4, 13.62), (95.8, 15.24)],
}
# Its Table 3: hits in percent, then the mean seconds and their deviation for POEM and for ABELE.
PAPER_TIMES = {
    ("mnist", "forest"): (98.00, "17.07 (19.00)", "301.04 (161.64)"),
    ("mnist", "CNN"): (95.80, "15.24 (10.63)", "230.06 (135.52)"),
    ("fashion", "forest"): (99.40, "11.72 (4.46)", "334.75 (159.18)"),
    ("fashion", "CNN"): (99.40, "12.76 (18.85)", "281.77 (183.00)"),
    ("emnist", "forest"): (72.89, "35.11 (40.23)", "333.56 (190.19)"),
    ("emnist", "CNN"): (72.22, "50.75 (63.65)", "298.58 (103.25)"),
}
PAPER_DELETION_AREA = 19.533
NAMES = {"mnist": "MNIST", "fashion": "Fashion", "letters": "Letters", "emnist": "EMNIST"}


@dataclass(frozen=True)
class Result:
    dataset: str
    model: str
    settings: str
    accuracy: float
    dims: int
    entries: int
    train_rmse: float
    test_rmse: float
    hit_rates: list[float]  # at each of BASE_SIZES
    hit_times: list[np.ndarray]  # likewise, in milliseconds
    abele_times: np.ndarray
    quality: Figures
    deletion: dict[str, float]

    @property
    def in_paper(self) -> str:
        """The paper's data set that comes nearest."""
        return "emnist" if self.dataset == "letters" else self.dataset

    def row(self, *cells: object) -> list[str]:
        return [NAMES[self.dataset], self.model, self.settings, *map(str, cells)]


def markdown(results: Sequence[Result]) -> str:
    tables = [_reconstruction, _sizes, _times, _distributions, _quality, _deletion]
    return "\n\n".join(filter(None, (table(results) for table in tables)))


def _reconstruction(results: Sequence[Result]) -> str:
    return _table(
        "Table 1: reconstruction error",
        ["Model's accuracy", "Dimensions", "RMSE, train / test", "Paper"],
        (
            r.row(
                f"{r.accuracy:.1%}",
                r.dims,
                f"{r.train_rmse:.1f} / {r.test_rmse:.1f}",
                "{:.1f} / {:.1f}".format(*PAPER_RMSE[r.in_paper]) + _mark(r),
            )
            for r in results
        ),
    )


def _sizes(results: Sequence[Result]) -> str:
    rows = []
    for r in results:
        pairs = zip(r.hit_rates, r.hit_times, strict=True)
        cells = [f"{rate:.1%}, {times.mean():.1f} ms" for rate, times in pairs]
        rows.append(r.row(*cells, f"{r.entries:,}"))
        if (r.dataset, r.settings) == ("mnist", "paper"):
            cells = [f"*{hits}%, {seconds:.1f} s*" for hits, seconds in PAPER_SIZES[r.model]]
            rows.append(["MNIST", r.model, "*as published*", *cells, "*5,000*"])
    headings = [f"At most {size:,}" for size in BASE_SIZES]
    return _table("Table 2: hit rate and time by base size", [*headings, "Entries fitted"], rows)


def _times(results: Sequence[Result]) -> str:
    def row(r: Result) -> list[str]:
        hits, poem, abele = PAPER_TIMES[r.in_paper, r.model]
        ours = [f"{t.mean():.1f} ({t.std():.1f})" for t in (r.hit_times[-1], r.abele_times)]
        return r.row(f"{r.hit_rates[-1]:.1%}", *ours, f"{hits:.1f}%{_mark(r)}", poem, abele)

    return _table(
        "Table 3: POEM against ABELE alone",
        ["Hits", "POEM, ms", "ABELE, ms", "Paper: hits", "POEM, s", "ABELE, s"],
        map(row, results),
    )


def _distributions(results: Sequence[Result]) -> str:
    def spread(times: np.ndarray) -> str:
        return " / ".join(f"{ms:.1f}" for ms in np.percentile(times, [0, 25, 50, 75, 100]))

    return _table(
        "Time distributions: least / quartiles / most",
        ["POEM, ms", "ABELE, ms"],
        (r.row(spread(r.hit_times[-1]), spread(r.abele_times)) for r in results),
    )


def _quality(results: Sequence[Result]) -> str:
    def row(r: Result) -> list[str]:
        shares = r.quality.rule_precision, r.quality.has_exemplars, r.quality.has_counterexemplar
        return r.row(*(f"{share:.1%}" for share in shares))

    return _table(
        "What a hit is worth",
        ["Rule precision", "Has exemplars", "Has a counterexemplar"],
        map(row, results),
    )


def _deletion(results: Sequence[Result]) -> str:
    maps = ("exemplar_difference", "saliency", "random")
    return _table(
        "Deletion test: area under the curve, lower is better",
        ["`exemplar_difference`", "`saliency`", "Random", "Paper"],
        (
            r.row(
                *(f"{r.deletion[name]:.1f}" if name in r.deletion else "–" for name in maps),
                f"{PAPER_DELETION_AREA:.1f}",
            )
            for r in results
            if r.deletion
        ),
    )


def _mark(result: Result) -> str:
    return "" if result.in_paper == result.dataset else " (EMNIST)"


def _table(title: str, headings: list[str], rows: Iterable[list[str]]) -> str:
    headings = ["Data", "Model", "Settings", *headings]
    body = list(rows)
    lines = (f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *body))
    return "\n".join([f"## {title}", "", *lines]) if body else ""
