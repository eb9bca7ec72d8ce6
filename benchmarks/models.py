"""Reference models for the benchmarks, trained on first use and cached.

Each takes pixels in 0-1. The ONNX ones take float32 NCHW and give logits.

    python -m benchmarks.models cnn:letters forest:mnist solar
"""

import io
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import joblib
import numpy as np
from PIL import Image
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.data import CACHE, Dataset, load, model_path

SOLAR_CLASSES = ["functional", "defective"]
_SOLAR_SIDE = 224
_SOLAR_TEST_IMAGES = 524
_CNN_STEPS = 1500


def cnn(name: str) -> Path:
    """The POEM paper's network: three convolutions and two dense layers."""
    if name in ("mnist", "fashion", "cifar10"):
        return model_path(name)
    return _cached(f"{name}-cnn.onnx", lambda: _train_cnn(load(name)))


def forest(name: str) -> Path:
    """The POEM paper's random forest, as a joblib file: 100 trees, 10 samples a leaf."""
    return _cached(f"{name}-forest.joblib", lambda: _train_forest(load(name)))


def solar() -> tuple[Path, Dataset]:
    """ResNet-18 with a new head, and the ELPV solar cells (Buerhop-Lutz, Deitsch et al.)."""
    cells = _solar_cells()
    return _cached("solar-resnet18.onnx", lambda: _train_resnet_head(cells)), cells


def _cached(file_name: str, build: Callable[[], bytes]) -> Path:
    path = CACHE / "models" / file_name
    if not path.exists():
        print(f"Building {file_name}...", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_bytes(build())
        unfinished.replace(path)
    return path


def _as_tensor(pixels: np.ndarray):
    import torch

    return torch.from_numpy(np.array(pixels)).permute(0, 3, 1, 2) / 255


def _train_cnn(data: Dataset) -> bytes:
    import torch
    from torch import nn

    from poemflow.training.export import to_onnx

    torch.manual_seed(0)
    _, height, width, channels = data.train.shape
    network = nn.Sequential(
        *(nn.Conv2d(channels, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Dropout(0.25)),
        *(nn.Linear(32 * (height // 4) * (width // 4), 128), nn.ReLU(), nn.Dropout(0.25)),
        nn.Linear(128, int(data.train_labels.max()) + 1),
    )
    images, labels = _as_tensor(data.train), torch.from_numpy(data.train_labels)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.001)
    for _ in range(min(_CNN_STEPS, 20 * len(images) // 128)):
        batch = torch.randint(len(images), (128,))
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
        optimiser.step()
    return to_onnx(network, images[:2].contiguous())


def _train_forest(data: Dataset) -> bytes:
    classifier = RandomForestClassifier(100, min_samples_leaf=10, random_state=0)
    classifier.fit(data.train.reshape(len(data.train), -1) / np.float32(255), data.train_labels)
    joblib.dump(classifier, file := io.BytesIO())
    return file.getvalue()


@cache
def _solar_cells() -> Dataset:
    """A cell counts as defective where the data set gives that a probability above one half."""

    def resize_all() -> bytes:
        from elpv_dataset.utils import load_dataset

        images, defect_probabilities, _ = load_dataset()
        size = (_SOLAR_SIDE, _SOLAR_SIDE)
        grey = [Image.fromarray(image).resize(size, Image.Resampling.BILINEAR) for image in images]
        np.savez(file := io.BytesIO(), grey=grey, labels=defect_probabilities > 0.5)
        return file.getvalue()

    arrays = np.load(_cached("solar-cells.npz", resize_all))
    order = np.random.default_rng(0).permutation(len(arrays["labels"]))
    images = arrays["grey"][order, ..., None].repeat(3, axis=3)
    labels = arrays["labels"][order].astype(np.int64)
    split = _SOLAR_TEST_IMAGES
    return Dataset(images[split:], labels[split:], images[:split], labels[:split])


def _train_resnet_head(data: Dataset) -> bytes:
    import timm
    import torch

    from poemflow.training.export import to_onnx

    resnet = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0)
    normalise = torch.nn.BatchNorm2d(3, eps=1e-12, affine=False)  # with ImageNet's moments
    normalise.running_mean = torch.tensor(resnet.pretrained_cfg["mean"])
    normalise.running_var = torch.tensor(resnet.pretrained_cfg["std"]) ** 2
    frozen = torch.nn.Sequential(normalise, resnet).eval()
    head = torch.nn.Linear(resnet.num_features, len(SOLAR_CLASSES))
    with torch.no_grad():
        batches = np.array_split(data.train, len(data.train) // 8)
        features = torch.cat([frozen(_as_tensor(batch)) for batch in batches])
        fitted = LogisticRegression(C=0.5, max_iter=1000).fit(features, data.train_labels)
        signs = torch.tensor([-0.5, 0.5])  # two logits that differ by the regression's one
        head.weight[:] = signs[:, None] * torch.from_numpy(fitted.coef_)
        head.bias[:] = signs * torch.from_numpy(fitted.intercept_)
    return to_onnx(torch.nn.Sequential(frozen, head), _as_tensor(data.train[:2]).contiguous())


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        kind, _, data_name = wanted.partition(":")
        print(solar()[0] if kind == "solar" else {"cnn": cnn, "forest": forest}[kind](data_name))
