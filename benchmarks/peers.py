"""Saliency maps from SHAP, occlusion, RISE and LIME, each set up to do its best.

All call one scores function in large batches, and hide a pixel with the colour that the saliency
score itself uses. Call a peer once before timing it: SHAP compiles its loops on first use.
"""

import contextlib
import io
from collections.abc import Callable

import cv2
import numpy as np
import shap
import torch
from captum.attr import Occlusion
from lime.lime_image import LimeImageExplainer

from poemflow.engine.arrays import Floats, Ints, Pixels

Scores = Callable[[Pixels], Floats]
Shape = tuple[int, int, int]  # height, width, channels
MapMaker = Callable[[Pixels, Ints], Floats]  # images and their labels -> (images, height, width)


def shap_partition(scores: Scores, shape: Shape, fill: Pixels, calls: int = 500) -> MapMaker:
    masker = shap.maskers.Image(np.full(shape, fill, np.uint8))
    explainer = shap.PartitionExplainer(scores, masker)

    def one(image: Pixels, label: int) -> Floats:
        explained = explainer(
            image[None], max_evals=calls, batch_size=50, outputs=np.array([label]), silent=True
        )
        return explained.values[0, ..., 0].sum(axis=-1)

    return _each(one)


def occlusion(scores: Scores, shape: Shape, fill: Pixels) -> MapMaker:
    """A 4×4 window at stride 2. Both grow with a large image, or it would hide nothing."""
    height, width, channels = shape
    stride = 2 * max(1, max(height, width) // 32)
    explainer = Occlusion(lambda shown: torch.from_numpy(scores(shown.byte().numpy())))
    baseline = torch.from_numpy(np.full((1, *shape), fill, np.float32))
    group = max(1, _batch_size(shape) // 16)  # images that share the cost of making each window

    def maps(pixels: Pixels, labels: Ints) -> Floats:
        attributions = [
            explainer.attribute(
                torch.tensor(pixels[start : start + group], dtype=torch.float32),
                sliding_window_shapes=(2 * stride, 2 * stride, channels),
                strides=(stride, stride, channels),
                baselines=baseline,
                target=torch.tensor(labels[start : start + group]),
                perturbations_per_eval=16,
            )
            for start in range(0, len(pixels), group)
        ]
        return torch.cat(attributions)[..., 0].numpy()

    return maps


def rise(scores: Scores, shape: Shape, fill: Pixels, count: int = 2000) -> MapMaker:
    """Petsiuk et al. (2018): 7×7 grids that keep half the cells, smoothed and shifted.

    The masks are drawn once. Each pixel is divided by how often it was kept, rather than by the
    expected half, which takes most of the sampling noise out of the map.
    """
    height, width, _ = shape
    generator = np.random.default_rng(0)
    cell_height, cell_width = -(-height // 7), -(-width // 7)
    masks = np.empty((count, height, width), np.float32)
    for mask in masks:
        grid = (generator.random((7, 7)) < 0.5).astype(np.float32)
        smooth = cv2.resize(grid, (8 * cell_width, 8 * cell_height))
        top, left = generator.integers([cell_height, cell_width])
        mask[:] = smooth[top : top + height, left : left + width]
    batches = np.array_split(masks[..., None], -(-count // _batch_size(shape)))
    kept = masks.sum(axis=0)
    rounded_fill = np.float32(0.5) + fill

    def one(image: Pixels, label: int) -> Floats:
        content = image.astype(np.float32) - fill
        shown = ((batch * content + rounded_fill).astype(np.uint8) for batch in batches)
        weights = np.concatenate([scores(batch)[:, label] for batch in shown])
        return np.tensordot(weights, masks, 1) / kept

    return _each(one)


def lime(scores: Scores, shape: Shape, fill: Pixels, samples: int = 1000) -> MapMaker:
    """On a 7×7 grid: LIME's own segmenter finds only one or two segments in a small image."""
    height, width, _ = shape
    grid = cv2.resize(
        np.arange(49, dtype=np.uint8).reshape(7, 7),
        (width, height),
        interpolation=cv2.INTER_NEAREST_EXACT,
    )
    explainer = LimeImageExplainer(feature_selection="none", random_state=0)

    def one(image: Pixels, label: int) -> Floats:
        with contextlib.redirect_stderr(io.StringIO()):  # its progress bar has no switch
            explained = explainer.explain_instance(
                image,
                scores,
                labels=[label],
                top_labels=None,
                hide_color=fill,
                num_samples=samples,
                batch_size=_batch_size(shape),
                segmentation_fn=lambda _: grid,
            )
        return np.array([weight for _, weight in sorted(explained.local_exp[label])])[grid]

    return _each(one)


PEERS: dict[str, Callable[[Scores, Shape, Pixels], MapMaker]] = {
    "SHAP": shap_partition,
    "occlusion": occlusion,
    "RISE": rise,
    "LIME": lime,
}


def _each(one: Callable[[Pixels, int], Floats]) -> MapMaker:
    return lambda pixels, labels: np.array(list(map(one, pixels, labels, strict=True)), np.float32)


def _batch_size(shape: Shape) -> int:
    return int(np.clip(2**22 // np.prod(shape), 16, 256))
