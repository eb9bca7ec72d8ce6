"""What one model call an image can tell: hits, misses, reconstruction, the second opinion."""

from collections import Counter
from itertools import count, takewhile
from typing import Any

import numpy as np

from poemflow.engine.arrays import Ints
from poemflow.evaluation.columns import Columns, join, mean
from poemflow.evaluation.opinion import ask_flows
from poemflow.evaluation.run import Run


def base_sizes(fitted_count: int) -> list[int]:
    """100, 250, 500, 1,000 and so on, and last the whole base."""
    round_sizes = (step * 10**power for power in count(1) for step in (10, 25, 50))
    return [*takewhile(lambda size: size < fitted_count, round_sizes), fitted_count]


def survey(run: Run, share: float) -> Columns:
    """Its rows are the first of `run.pixels`."""
    explainer = run.explainer
    bases = [explainer.frozen(size).base for size in base_sizes(explainer.base.fitted_count)]

    def measure(rows: Ints) -> dict[str, Any]:
        pixels = run.pixels[rows]
        scores = explainer.model.classifier.scores(pixels)
        labels = explainer.model.classifier.decide(scores)
        codes = explainer.space.encode(pixels)
        matches = [base.match(codes, labels) for base in bases]
        errors = explainer.space.reconstruct(pixels).astype(np.float32) - pixels
        return {
            "label": labels,
            "code": codes,
            "hit": matches[-1].fitted,
            "reason": np.array(matches[-1].reasons, object),
            "hit_by_size": np.stack([match.fitted for match in matches], axis=1),
            "squared_error": np.square(errors).mean(axis=(1, 2, 3)),
            **ask_flows(explainer, pixels, scores, labels),
        }

    return join(map(measure, run.batches(np.arange(len(run.pixels)), share, "Matching images")))


def survey_figures(surveyed: Columns) -> dict[str, Any]:
    hit_rates = [mean(hits) for hits in surveyed["hit_by_size"].T]
    return {
        "images": len(surveyed["label"]),
        "accuracy": mean(surveyed["label"] == surveyed["truth"]) if "truth" in surveyed else None,
        "hit_rate": hit_rates[-1],
        "hit_rate_by_size": hit_rates,
        "misses": dict(Counter(surveyed["reason"][~surveyed["hit"]]).most_common()),
        "reconstruction_rmse": round(float(np.sqrt(surveyed["squared_error"].mean())), 2),
    }
