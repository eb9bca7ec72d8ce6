"""How well the base covers a class that is 1% of the reference images.

python -m benchmarks.rare
"""

import tempfile

import numpy as np

import poemflow
from benchmarks import data

RARE = 5


def measure(count: int) -> str:
    digits = data.load("mnist")
    is_rare = digits.train_labels[:count] == RARE
    kept = ~is_rare | (is_rare.cumsum() <= (~is_rare).sum() // 99)
    options = {"pixels": "0-1", "saliency": False, "properties": "none", "progress": False}
    with tempfile.TemporaryDirectory() as folder:
        poemflow.fit(data.model_path("mnist"), digits.train[:count][kept], folder, **options)
        explanations = poemflow.Explainer.load(folder, parts="").explain(digits.test)
    hits = np.array([each.match.hit for each in explanations])
    rare = np.array([each.prediction.index == RARE for each in explanations])
    return (
        f"{(kept & is_rare).sum()} of {kept.sum():,} images: {hits[rare].mean():.1%} hits for "
        f"that class, {hits[~rare].mean():.1%} for the rest"
    )


if __name__ == "__main__":
    for count in (10_000, 60_000):
        print(measure(count), flush=True)
