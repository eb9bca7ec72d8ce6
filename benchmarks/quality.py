"""The quality of default explanations, by an audit that shares no code with poemflow.

python -m benchmarks.quality mnist fashion cifar10 letters pneumonia solar
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import poemflow
from benchmarks import bundles, data

IMAGES = 2000


def audit(model: Path, images: np.ndarray, lines: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch) / "images.npy", Path(scratch) / "explanations.jsonl"
        np.save(files[0], images)
        files[1].write_text("\n".join(lines))
        command = [sys.executable, data.DATA / "tools" / "audit.py", model, *files]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def measure(name: str) -> dict[str, float]:
    model, dataset = bundles.model_and_data(name)
    images = dataset.test[:IMAGES]
    # Frozen, so that the hit rate is the fitted base's alone.
    explainer = poemflow.Explainer.load(bundles.fitted(name)).frozen()
    lines = [explanation.model_dump_json() for explanation in explainer.explain(images)]
    errors = explainer.space.reconstruct(images) - images.astype(np.float32)
    return {
        "images": len(images),
        "entries": len(explainer.base),
        "model_calls_an_image": round(explainer.calls / len(images), 1),
        "largest_explanation_kb": round(max(map(len, lines)) / 1000, 1),
        "reconstruction_rmse": round(float(np.sqrt(np.square(errors).mean())), 1),
        **audit(model, images, lines),
    }


if __name__ == "__main__":
    for name in sys.argv[1:] or ["mnist", "fashion"]:
        print(name, json.dumps(measure(name)), flush=True)
