"""An evaluation as a page with plots."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from poemflow.report.glossary import MISS_REASONS, flows_best_first, measured_terms
from poemflow.report.templating import save_page
from poemflow.schemas.evaluation import Evaluation


def write_evaluation(evaluation: Evaluation, weaknesses: Sequence[str], path: str | Path) -> None:
    # Sizes lie along the plot's axis, from 0 to 1, by their logarithm.
    logs = np.log1p(evaluation.base_sizes)
    positions = (logs - logs[0]) / (np.ptp(logs) or 1)
    save_page(
        "evaluation.html",
        path,
        title="How good the explanations are",
        evaluation=evaluation,
        weaknesses=weaknesses,
        groups=measured_terms(evaluation.overall),
        size_positions=positions.tolist(),
        miss_reasons=MISS_REASONS,
        flows_best_first=flows_best_first,
    )
