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
    """The last five of 1, 2, 5, 10, 25, 50 and so on that are smaller, and then the whole base."""
    round_sizes = (int(step * 10**power) for power in count() for step in (1, 2.5, 5))
    return [*takewhile(lambda size: size < fitted_count, round_sizes), fitted_count][-6:]


def survey(run: Run, share: float) -> Columns:
    """Its rows are the first of `run.pixels`."""
    explainer = run.explainer
    bases = [explainer.frozen(size).base for size in base_sizes(explainer.base.fitted_count)]

    def measure(rows: Ints) -> dict[str, Any]:
        pixels = run.pixels[rows]
        scores = explainer.model.classifier.scores(pixels)
        answered = np.isfinite(scores).all(axis=1)
        scores = np.nan_to_num(scores, posinf=0, neginf=0)
        labels = explainer.model.classifier.decide(scores)
        codes = explainer.space.encode(pixels)
        matches = [base.match(codes, labels) for base in bases]
        errors = explainer.space.reconstruct(pixels).astype(np.float32) - pixels
        return {
            "answered": answered,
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
