"""Finds the feature maps in a model's graph, and proves by experiment that they explain it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from poemflow.engine.arrays import Floats, Pixels, Size, centred
from poemflow.engine.features.evidence import FeatureMaps, Readout, log_scores
from poemflow.models.model import MODEL_FILE, TAPS, Model, open_onnx_model
from poemflow.models.probes import TOLERANCE
from poemflow.models.scoring import to_probabilities, to_tensor
from poemflow.models.session import open_network, open_session
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.manifest import Pooling
from poemflow.schemas.model import ModelSpec
from poemflow.training.features.graph import Graph, Layout

SAMPLE = 96  # images
BATCH = 8
CANDIDATES = 3
LOCAL = 1.2  # times as much change in the cells over an altered corner as in the opposite ones
SPLICES_FOR_A_CHANNEL, FEWEST_SPLICES = 3, 1500
RIDGE = 1e-5  # of the channels' mean variance
LEAST_FIT = 0.25  # the share of the logits' variance that the cells' evidence must account for


class CannotTap(PoemflowError):
    """The features method cannot explain this model. The message says why."""


@dataclass(frozen=True)
class Tap:
    content: bytes  # the model's graph, with TAPS among its outputs
    readout: Readout
    usual: Floats  # (cells, channels) the mean cell in each place
    grid: Size
    fine_grid: Size  # of the second tap
    fit: float  # the share of the logits' variance that the evidence accounts for


def tap_model(model: Model, pixels: Pixels, random: np.random.Generator) -> Tap:
    """`pixels` are up to SAMPLE reference images. Raises CannotTap."""
    if MODEL_FILE not in model.files:
        raise CannotTap("only the scores of a function or a server can be seen")
    try:
        return _Experiment(model, pixels, random).run()
    except CannotTap:
        raise
    except Exception as error:  # ONNX Runtime's errors have no common class
        cause = str(error).strip().partition("\n")[0]
        raise CannotTap(f"its graph cannot be taken apart ({cause})") from error


class _Experiment:
    def __init__(self, model: Model, pixels: Pixels, random: np.random.Generator) -> None:
        self._model, self._spec, self._random = model, model.spec, random
        takes = self._spec.input
        self._batch = takes.fixed_batch or min(BATCH, takes.max_batch or BATCH)
        self._pixels = np.resize(
            pixels, (len(pixels) + -len(pixels) % self._batch, *pixels.shape[1:])
        )
        content, example = model.files[MODEL_FILE], self._tensor(self._pixels[: self._batch])
        self._graph = Graph(content, self._spec.output_name, example, self._batch)

    def run(self) -> Tap:
        layouts = list(self._graph.spatial_tensors(self._spec.geometry.shape[:2]))
        if not layouts:
            raise CannotTap("its graph has no feature map through which its scores pass")
        last = next(filter(self._is_local, islice(layouts, CANDIDATES)), None)
        if last is None:
            raise CannotTap("its last feature maps do not follow the layout of the image")
        attention = self._graph.attention(last.extra_tokens + math.prod(last.grid))
        values = self._values(last, self._pixels)
        head = self._head(last, values.dtype)
        tokens = last.to_tokens(values)
        logits = np.concatenate([head(batch) for batch in self._batches(tokens)])
        pooling, weights, bias = self._linear_head(last, tokens, logits, head)

        detail: Layout | tuple[str, Layout]
        if pooling == "attention" and attention:
            detail = attention, last
        else:
            pooling = "max" if pooling == "max" else "mean"
            finer = (each for each in layouts if math.prod(each.grid) >= 2 * math.prod(last.grid))
            detail = next(filter(self._is_local, islice(finer, CANDIDATES)), last)
        content = self._graph.with_taps(dict(zip(TAPS, (last, detail), strict=True)))
        tapped = open_onnx_model(self._spec, content).classifier.tapped
        assert tapped is not None
        # Only attention needs the second tap, and so another pass over the whole sample.
        some = self._pixels if pooling == "attention" else self._pixels[:BATCH]
        scores, cells, second = tapped(some)
        moved = np.abs(scores[:BATCH] - self._model.classifier.scores(some[:BATCH])).max()
        if not moved <= TOLERANCE:
            raise CannotTap(f"reading its feature maps moves its scores by {moved:.2f}")
        if pooling != "attention":
            cells = tokens[:, last.extra_tokens :].astype(np.float32).reshape(-1, *cells.shape[1:])
        return _calibrated(
            content, Readout(pooling, weights, bias), FeatureMaps(cells, second), logits
        )

    def _is_local(self, layout: Layout) -> bool:
        """Whether a change to the image's top right shows most in the cells there."""
        images = self._pixels[: self._batch]
        altered = images.copy()
        altered[:, : images.shape[1] // 3, -(images.shape[2] // 3) :] ^= 0x80
        values = self._values(layout, np.concatenate([images, altered])).astype(np.float32)
        before, after = np.split(layout.to_tokens(values)[:, layout.extra_tokens :], 2)
        change = np.linalg.norm(after - before, axis=2).mean(axis=0).reshape(layout.grid)
        rows, columns = (max(1, side // 3) for side in layout.grid)
        return bool(change[:rows, -columns:].mean() > LOCAL * change[-rows:, :columns].mean())

    def _head(self, start: Layout, dtype: np.dtype[Any]) -> Callable[[np.ndarray], Floats]:
        """Return a function from a batch of tokens to logits that sum to 0."""
        end = self._graph.logits()
        network = open_network(self._graph.head(start, dtype, end or self._graph.output))

        def head(tokens: np.ndarray) -> Floats:
            outputs = network(start.from_tokens(tokens)).astype(np.float32).reshape(len(tokens), -1)
            return centred(_as_logits(outputs, self._spec, is_output=end is None))

        return head

    def _linear_head(
        self,
        layout: Layout,
        tokens: np.ndarray,
        logits: Floats,
        head: Callable[[np.ndarray], Floats],
    ) -> tuple[Pooling, Floats, Floats]:
        """Run the head alone on spliced maps, and fit a linear layer to each pooling of them."""
        extra = layout.extra_tokens
        poolings: dict[Pooling, Callable[[np.ndarray], np.ndarray]] = {
            "mean": lambda maps: maps[:, extra:].mean(axis=1, dtype=np.float32),
            "max": lambda maps: maps[:, extra:].max(axis=1),
        }
        if extra:
            poolings["attention"] = lambda maps: maps[:, 0]
        pooled: dict[Pooling, list[np.ndarray]] = {name: [] for name in poolings}
        answers = []
        for _ in range(max(FEWEST_SPLICES, SPLICES_FOR_A_CHANNEL * layout.channels) // self._batch):
            spliced = self._splice(tokens)
            answers.append(head(spliced))
            for name, pool in poolings.items():
                pooled[name].append(pool(spliced).astype(np.float32))
        layers = {
            name: _ridge(np.vstack(rows), np.vstack(answers)) for name, rows in pooled.items()
        }

        def error(name: Pooling) -> float:
            weights, bias = layers[name]
            return float(np.square(poolings[name](tokens) @ weights + bias - logits).mean())

        best = min(layers, key=error)
        return best, *layers[best]

    def _splice(self, tokens: np.ndarray) -> np.ndarray:
        """Return real maps, each with a part of its cells replaced by a few from other images."""
        random, (count, places, _) = self._random, tokens.shape
        few = tokens[tuple(random.integers(n, size=(self._batch, 3)) for n in (count, places))]
        filling = few[
            np.arange(self._batch)[:, None], random.integers(3, size=(self._batch, places))
        ]
        replaced = random.random((self._batch, places, 1)) < random.random((self._batch, 1, 1))
        return np.where(replaced, filling, tokens[random.integers(count, size=self._batch)])

    def _values(self, layout: Layout, pixels: Pixels) -> np.ndarray:
        session, feed = open_session(self._graph.extended([], [layout.tensor])), self._graph.input
        runs = (
            session.run([layout.tensor], {feed: self._tensor(b)}) for b in self._batches(pixels)
        )
        return np.concatenate([values for (values,) in runs])

    def _batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        return (rows[start : start + self._batch] for start in range(0, len(rows), self._batch))

    def _tensor(self, pixels: Pixels) -> np.ndarray:
        tensor = to_tensor(pixels, self._spec.input)
        return tensor if self._spec.input.has_batch_axis else tensor[0]


def _as_logits(values: Floats, spec: ModelSpec, is_output: bool) -> Floats:
    if is_output:
        values = (values - spec.output_zero_point) * spec.output_scale
        if spec.outputs != "logits":
            return log_scores(to_probabilities(values, spec.outputs))
    return values if values.shape[1] > 1 else np.hstack([np.zeros_like(values), values])


def _ridge(inputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
    centre = inputs.mean(axis=0)
    offsets = (inputs - centre).astype(float)
    gram = offsets.T @ offsets
    gram[np.diag_indices_from(gram)] += RIDGE * gram.diagonal().mean() + 1e-30
    weights = np.linalg.solve(gram, offsets.T @ targets).astype(np.float32)
    return weights, targets.mean(axis=0) - centre @ weights


def _calibrated(content: bytes, readout: Readout, maps: FeatureMaps, logits: Floats) -> Tap:
    """Scale the evidence so that it sums to the real logits as nearly as it can."""
    summed = readout.pooled(maps) @ readout.weights
    own, real = summed - summed.mean(axis=0), logits - logits.mean(axis=0)
    gain = max(0.0, float(np.vdot(own, real) / (np.vdot(own, own) + 1e-30)))
    fit = float(1 - np.square(real - gain * own).sum() / (np.square(real).sum() + 1e-30))
    if not (fit >= LEAST_FIT and gain):
        raise CannotTap(f"its feature maps, cell by cell, account for only {fit:.0%} of its scores")
    bias = (logits - gain * summed).mean(axis=0)
    scaled = Readout(readout.pooling, gain * readout.weights, bias)
    grids = maps.cells.shape[1:3], maps.detail.shape[1:3]
    return Tap(content, scaled, maps.flat.mean(axis=0), *grids, fit)
