"""A whole explanation of a photo beside its peers' one map: CPU time, and the audit's map score.

python -m benchmarks.photo_speed [flowers flowers-vit tiles solar] [--scored N] [--xai PYTHON]

PYTHON is that of an environment with openvino-xai, and without openvino-telemetry.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pytorch_grad_cam import GradCAM
from threadpoolctl import threadpool_limits

from benchmarks import photo_sets
from benchmarks.peers import shap_partition
from benchmarks.speed import through
from benchmarks.timing import ROUNDS, cpu_each, race
from poemflow import Explainer
from poemflow.report.overlay import map_values
from poemflow.schemas.explanation import ALL_PARTS

BATCHES = 1, 4, 16  # Grad-CAM gets the best of these


def grad_cam(name: str) -> Callable[[int, np.ndarray], np.ndarray]:
    """On the torch module behind the ONNX file, at the layer that its docs advise."""
    module, reshape = photo_sets.tool("photo_sets").build(name), None
    if name == "flowers-vit":
        layer = module[1].vit.encoder.layer[-1].norm1

        def reshape(tokens: torch.Tensor) -> torch.Tensor:
            return tokens[:, 1:].unflatten(1, (16, 16)).permute(0, 3, 1, 2)

    else:
        layer = module[2][3] if name == "tiles" else module[1].layer4[-1]
    explainer = GradCAM(module, [layer], reshape_transform=reshape)

    def maps(batch: int, tensors: np.ndarray) -> np.ndarray:
        batches = torch.from_numpy(tensors).split(batch)
        return np.vstack([explainer(each, targets=None) for each in batches])

    return maps


def in_time(name: str, timed: int) -> None:
    paths = photo_sets.files(name)[-timed:]
    files, tensors = (
        [path.read_bytes() for path in paths],
        photo_sets.planes(photo_sets.read(paths)),
    )
    bundle, cam = photo_sets.fitted(name), grad_cam(name)
    cam(1, tensors[:1])
    best = min(BATCHES, key=lambda batch: cpu_each(partial(cam, batch), tensors[: max(BATCHES)]))

    def loaded(**settings: object) -> Explainer:
        explainer = Explainer.load(bundle, **settings)
        explainer.explain(photo_sets.files(name)[:2])
        return explainer

    whole = loaded()
    seconds = race(
        {
            "bare model": (photo_sets.bare_model(name), tensors),
            "whole explanation": (partial(through, whole), files),
            "without counterexemplars": (
                partial(through, loaded(parts=ALL_PARTS - {"counterexemplars"})),
                files,
            ),
            "one at a time": (partial(through, loaded(), batch=1), files),
            "a miss": (partial(through, whole.frozen(0)), files),
            f"Grad-CAM, {best} a call": (
                partial(cam, best),
                tensors[: max(timed // 3, ROUNDS * best)],
            ),
        }
    )
    print(f"\n{name:<28}{'CPU ms':>9}{'bare calls':>12}{'of the whole':>14}")
    for method, time in seconds.items():
        ratios = time / seconds["bare model"], time / seconds["whole explanation"]
        print(f"{method:<28}{time * 1000:>9.1f}{ratios[0]:>12.2f}{ratios[1]:>14.2f}", flush=True)


def openvino_xai(python: str, name: str, tensors: np.ndarray) -> tuple[np.ndarray, float]:
    """Return its maps, and the CPU seconds that each took."""
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "tensors.npy"), Path(folder, "maps.npy")
        np.save(files[0], tensors)
        script = Path(__file__).with_name("xai_peer.py")
        said = subprocess.check_output([python, "-I", script, photo_sets.model_path(name), *files])
        return np.load(files[1]), float(said.split()[-1])


def in_quality(name: str, scored: int, xai: str | None) -> None:
    """The same images for all; SHAP's 500 calls are why they are few."""
    audit, explainer = photo_sets.tool("audit_photos"), Explainer.load(photo_sets.fitted(name))
    pixels = photo_sets.read(photo_sets.files(name)[:scored])
    tensors, classifier = photo_sets.planes(pixels), explainer.model.classifier
    shap = shap_partition(classifier.scores, pixels.shape[1:], explainer.fill)
    labels = classifier.labels(pixels)
    shap(pixels[:1], labels[:1])
    maps: dict[str, Sequence] = {
        "poemflow": [map_values(each.saliency) for each in explainer.explain(pixels)],
        "Grad-CAM": grad_cam(name)(1, tensors),
    }
    seconds = {"SHAP": cpu_each(lambda some: maps.update(SHAP=shap(some, labels)), pixels)}
    bare = cpu_each(photo_sets.bare_model(name), tensors)
    if xai:
        maps["OpenVINO XAI"], seconds["OpenVINO XAI"] = openvino_xai(xai, name, tensors)
    model = audit.load_model(photo_sets.model_path(name))
    for who, own in maps.items():
        cost = f", in {seconds[who] / bare:.2f} bare calls" if who in seconds else ""
        print(f"{who}: {audit.saliency_score(model, pixels, own):.3f} on {scored} images{cost}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=photo_sets.NAMES)
    parser.add_argument("--timed", type=int, default=120, help="images that are timed")
    parser.add_argument("--scored", type=int, default=0, help="images whose maps are compared")
    parser.add_argument("--xai", metavar="PYTHON", help="compare OpenVINO XAI's maps too")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in arguments.names:
            if arguments.timed:
                in_time(name, arguments.timed)
            if arguments.scored:
                in_quality(name, arguments.scored, arguments.xai)
