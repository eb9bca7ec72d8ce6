"""The public data sets and reference models that the benchmarks share."""

import gzip
import io
import os
import tarfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("POEMFLOW_BENCHMARK_DATA", ROOT.parent / "shared"))
CACHE = ROOT / ".cache" / "benchmarks"
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


@dataclass(frozen=True)
class Dataset:
    """Images are uint8 (n, height, width, channels). Test images are shuffled."""

    train: np.ndarray
    train_labels: np.ndarray
    test: np.ndarray
    test_labels: np.ndarray


def _idx(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def _cifar10() -> list[tuple[np.ndarray, np.ndarray]]:
    splits: dict[str, list] = {"train": [], "test": []}
    with tarfile.open(DATA / "data" / "cifar10.tar.xz") as archive:
        for member in archive:
            if member.isfile():
                split, name = Path(member.name).parts[-3:-1]
                picture = Image.open(io.BytesIO(archive.extractfile(member).read()))
                splits[split].append((np.asarray(picture.convert("RGB")), name))
    return [
        (np.stack([p for p, _ in rows]), np.unique([n for _, n in rows], return_inverse=True)[1])
        for rows in splits.values()
    ]


def _splits(name: str) -> list[tuple[np.ndarray, np.ndarray]]:
    if name in ("mnist", "fashion"):
        folder = FASHION if name == "fashion" else DATA / "data" / "mnist"
        return [_idx(folder, "train"), _idx(folder, "t10k")]
    if name == "emnist":  # a user's own copy; it stores images transposed, and counts from 1
        folder = Path(os.environ["POEMFLOW_EMNIST"])
        splits = [_idx(folder, f"emnist-letters-{split}") for split in ("train", "test")]
        return [(images.swapaxes(1, 2), labels - 1) for images, labels in splits]
    if name == "cifar10":
        return _cifar10()
    arrays = np.load(DATA / "data" / f"{name}.npz")
    return [(arrays[f"{split}_images"], arrays[f"{split}_labels"]) for split in ("train", "test")]


@cache
def load(name: str) -> Dataset:
    """`name` is mnist, fashion, cifar10, letters, emnist, usps or pneumonia."""
    (train, train_labels), (test, test_labels) = (
        (images.reshape(*images.shape[:3], -1), labels.ravel().astype(np.int64))
        for images, labels in _splits(name)
    )
    order = np.random.default_rng(0).permutation(len(test))
    return Dataset(train, train_labels, test[order], test_labels[order])


def model_path(name: str) -> Path:
    """The small CNN for mnist, fashion or cifar10: float32 NCHW in 0-1, logits out."""
    return DATA / "models" / f"{name}.onnx"
