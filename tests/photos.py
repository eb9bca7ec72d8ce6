"""Stand-ins for photos and for a pretrained network, small enough to fit in seconds."""

from dataclasses import dataclass

import cv2
import numpy as np
import onnx
from sklearn.linear_model import LogisticRegression

from poemflow.models.session import open_network

SIDE = 96
CLASSES = ["cherry", "lime", "plum"]
COLOURS = [(215, 40, 50), (90, 200, 40), (70, 50, 190)]
MARKER = np.kron(np.indices((3, 3)).sum(axis=0) % 2, np.ones((5, 5)))[..., None] * [255, 255, 0]
HEAD = "pooled = GlobalAveragePool (last)  flat = Flatten (pooled)  scores = Gemm (flat, w, b)"


@dataclass(frozen=True)
class Photos:
    pixels: np.ndarray
    labels: np.ndarray
    centres: np.ndarray  # (images, 2) row and column of each fruit


def fruit(count, seed=0, colours=COLOURS):
    """One round fruit, plain or ringed, on a mottled ground."""
    random = np.random.default_rng(seed)
    labels, centres = np.arange(count) % len(colours), random.integers(18, SIDE - 18, (count, 2))
    grounds = random.integers(90, 150, (count, 6, 6, 1)) + random.integers(
        -10, 10, (count, 6, 6, 3)
    )
    pixels = np.array([cv2.resize(ground.astype(np.uint8), (SIDE, SIDE)) for ground in grounds])
    for image, label, (row, column) in zip(pixels, labels, centres.tolist(), strict=True):
        colour = np.clip(colours[label] + random.normal(0, 12, 3), 0, 255).tolist()
        thickness = int(random.choice([-1, 6]))
        cv2.circle(image, (column, row), int(random.integers(10, 16)), colour, thickness)
    return Photos(pixels, labels, centres)


def mark(pixels, seed=0):
    """Return the images with a small chequered marker at random places, and its centres."""
    marked, side = pixels.copy(), len(MARKER)
    corners = np.random.default_rng(seed).integers(SIDE - side, size=(len(pixels), 2))
    for image, (top, left) in zip(marked, corners, strict=True):
        image[top : top + side, left : left + side] = MARKER
    return marked, corners + side // 2


def network(weights, bias, head=HEAD, takes="3, 96, 96", first="planes = Identity (x)"):
    """Two random convolutions, and a head on their 6×6 cells. It takes pixels in 0-1."""
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 18]>
        fruit (float[n, {takes}] x) => (float[n, {len(bias)}] scores) {{
            {first}
            centred = Sub (planes, half)
            a = Conv <strides = [4, 4]> (centred, k1)    b1 = Relu (a)
            fine = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (b1)
            c = Conv <strides = [2, 2]> (fine, k2)       last = Relu (c)
            {head}
        }}""")
    k1 = random.normal(size=(24, 3, 1, 1)) / 8 + random.normal(size=(24, 3, 4, 4)) / 16
    k2 = random.normal(size=(48, 24, 1, 1)).repeat(2, 2).repeat(2, 3) / 8
    arrays = {"half": np.array(0.47), "k1": k1, "k2": k2, "w": weights, "b": bias}
    for name, values in arrays.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    return model


def trained_head(pixels, labels):
    """Return the weights and the bias that make `network` tell these labels apart."""
    features = open_network(network(np.eye(48), np.zeros(48)).SerializeToString())
    pooled = features(np.float32(pixels.transpose(0, 3, 1, 2) / 255))
    scale = pooled.std()
    head = LogisticRegression(alpha=0.1, max_iter=500).fit(pooled / scale, labels)
    return head.coef_.T / scale, head.intercept_


def save_model(path, photos, **variant):
    onnx.save(network(*trained_head(photos.pixels, photos.labels), **variant), path)
    return path
