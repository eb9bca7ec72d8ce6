"""Pixels to the model's tensor, and its output to probabilities and labels."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels, softmax
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.model import InputSpec, OutputKind

Backend = Callable[[np.ndarray], Any]  # the model itself: its tensor in, its scores out


def to_tensor(pixels: Pixels, spec: InputSpec) -> np.ndarray:
    """Make the model's input, bit for bit as torchvision's ToTensor and Normalize would."""
    if spec.channel_order == "bgr":
        pixels = pixels[..., ::-1]
    if spec.channels_first:
        pixels = pixels.transpose(0, 3, 1, 2)
    is_scaled = (spec.divisor, spec.mean, spec.std) != (1, (0,), (1,))
    tensor = pixels.astype(
        np.float32 if is_scaled and spec.dtype != "float64" else spec.dtype, order="C"
    )
    if spec.divisor != 1:
        tensor /= spec.divisor
    if spec.mean != (0,) or spec.std != (1,):
        along_channels = (-1, 1, 1) if spec.channels_first else (-1,)
        tensor -= np.array(spec.mean, tensor.dtype).reshape(along_channels)
        tensor /= np.array(spec.std, tensor.dtype).reshape(along_channels)
    if is_scaled and "int" in spec.dtype:
        limits = np.iinfo(np.dtype(spec.dtype))
        tensor = np.rint(tensor).clip(limits.min, limits.max)
    return tensor.astype(spec.dtype, copy=False).reshape(len(pixels), *spec.shape)


def in_batches(backend: Backend, spec: InputSpec, batch_values: int) -> Callable[[Pixels], Floats]:
    """Return a function from any number of images to the raw outputs, (images, columns)."""
    outputs = all_in_batches(lambda tensor: [backend(tensor)], spec, batch_values)
    return lambda pixels: outputs(pixels)[0]


def all_in_batches(
    backend: Backend, spec: InputSpec, batch_values: int
) -> Callable[[Pixels], list[Floats]]:
    """The same for a backend that returns a list: the scores, and other tensors of each image."""
    efficient = max(1, batch_values // math.prod(spec.shape))
    size = min(spec.fixed_batch or efficient, spec.max_batch or sys.maxsize)

    def call(pixels: Pixels) -> list[Floats]:
        count = len(pixels)
        if spec.fixed_batch and count < spec.fixed_batch:
            pixels = pixels[np.minimum(np.arange(spec.fixed_batch), count - 1)]
        tensor = to_tensor(pixels, spec)
        first, *others = backend(tensor if spec.has_batch_axis else tensor[0])
        output = np.asarray(first, np.float32)
        if len(pixels) > 1 and output.shape[:1] != (len(pixels),):
            raise PoemflowError(
                f"the model answered {len(pixels)} images with an array of shape {output.shape}, "
                "not with a row of scores for each"
            )
        return [each[:count] for each in (output.reshape(len(pixels), -1), *others)]

    def outputs(pixels: Pixels) -> list[Floats]:
        if len(pixels) <= size:
            return call(pixels)
        answers = [call(pixels[at : at + size]) for at in range(0, len(pixels), size)]
        return list(map(np.concatenate, zip(*answers, strict=True)))

    return outputs


def dequantised(backend: Backend, scale: float, zero_point: int) -> Backend:
    if (scale, zero_point) == (1, 0):
        return backend
    return lambda tensor: (np.asarray(backend(tensor), np.float32) - zero_point) * scale


def to_probabilities(outputs: Floats, kind: OutputKind) -> Floats:
    """Return (images, classes). A single column is a sigmoid's, for the second of two classes."""
    if outputs.shape[1] == 1:
        first = np.zeros_like(outputs) if kind == "logits" else 1 - outputs
        outputs = np.concatenate([first, outputs], axis=1)
    if kind == "proportions":
        with np.errstate(invalid="ignore"):  # a row of zeros has no label, as NaN has none
            return outputs / outputs.sum(axis=1, keepdims=True)
    return outputs if kind == "probabilities" else softmax(outputs)


def decide(scores: Floats, thresholds: dict[int, float]) -> Ints:
    """Choose each label. A class with a threshold wins if its score reaches it, and only then.

    Of several that do, the one furthest past its threshold, as a ratio, wins. If none does, the
    highest of the other classes wins.
    """
    if thresholds:
        scores = scores.copy()
        for index, threshold in thresholds.items():
            ratio = scores[:, index] / np.float32(threshold)
            scores[:, index] = np.where(ratio >= 1, ratio + 1, ratio - 2)
    return scores.argmax(axis=1)
