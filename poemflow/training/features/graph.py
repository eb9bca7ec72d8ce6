"""Reads an ONNX graph by its shapes, never by its names, and adds outputs to it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from poemflow.engine.arrays import Size
from poemflow.models.session import open_session

FEWEST_CHANNELS, FEWEST_CELLS = 16, 9
MOST_EXTRA_TOKENS = 8  # the class token and registers, which come before the patches
SQUASHING = ("Softmax", "LogSoftmax", "Sigmoid")
_NO_TENSORS = ("SplitToSequence", "SequenceConstruct", "SequenceEmpty", "SequenceInsert", "ZipMap")

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """One way to read a tensor as a grid of cells."""

    tensor: str
    shape: Shape  # with the batch axis
    grid: Size
    channels: int
    channels_first: bool

    @property
    def extra_tokens(self) -> int:
        return math.prod(self.shape[1:]) // self.channels - math.prod(self.grid)

    def to_tokens(self, values: np.ndarray) -> np.ndarray:
        """Return (images, tokens, channels)."""
        if self.channels_first:
            return values.reshape(len(values), self.channels, -1).swapaxes(1, 2)
        return values.reshape(len(values), -1, self.channels)

    def from_tokens(self, tokens: np.ndarray) -> np.ndarray:
        ordered = tokens.swapaxes(1, 2) if self.channels_first else tokens
        return np.ascontiguousarray(ordered).reshape(self.shape)


class Graph:
    """The nodes that lead to one output, with the shape of every tensor for one batch."""

    def __init__(self, content: bytes, output: str | None, batch: np.ndarray, images: int) -> None:
        self._model = onnx.load_from_string(content)
        graph = self._model.graph
        weights = {each.name for each in graph.initializer}
        self.input = next(each.name for each in graph.input if each.name not in weights)
        self.output = output or graph.output[0].name
        self._images = images
        self._nodes = _leading_to(graph.node, self.output)
        names = [
            name
            for node in self._nodes
            if node.op_type not in _NO_TENSORS
            for name in filter(None, node.output)
        ]
        probes = [helper.make_node("Shape", [name], [f"{name}.shape"]) for name in names]
        outputs = [probe.output[0] for probe in probes]
        found = open_session(self.extended(probes, outputs)).run(outputs, {self.input: batch})
        self.shapes = {self.input: batch.shape} | {
            name: tuple(shape.tolist()) for name, shape in zip(names, found, strict=True)
        }

    def spatial_tensors(self, size: Size) -> Iterator[Layout]:
        """Yield, the last first, the grids through which all that the output knows must pass."""
        for name in reversed(list(self._bottlenecks())):
            if (shape := self.shapes.get(name, ()))[:1] == (self._images,):
                yield from _layouts(name, shape, size)

    def attention(self, tokens: int) -> str | None:
        """Return the last tensor of attention weights between so many tokens."""
        for node in reversed(self._nodes):
            if node.op_type == "Softmax" and self.shapes[node.output[0]][-2:] == (tokens, tokens):
                return node.output[0]
        return None

    def logits(self) -> str | None:
        """Return the input of the softmax or sigmoid that gives the output, if there is one."""
        size = math.prod(self.shapes[self.output])
        for node in reversed(self._nodes):
            if node.op_type in ("Gemm", "MatMul", "Conv"):
                break
            if node.op_type in SQUASHING and math.prod(self.shapes[node.input[0]]) <= size:
                return node.input[0]
        return None

    def head(self, start: Layout, dtype: np.dtype[Any], end: str) -> bytes:
        """Return the graph from `start` to `end` alone, for batches of the measured size."""
        nodes = [self._as_constant(n) if n.op_type == "Shape" else n for n in self._nodes]
        nodes = _leading_to([node for node in nodes if start.tensor not in node.output], end)
        used = {name for node in nodes for name in node.input}
        kind = helper.np_dtype_to_tensor_dtype(dtype)
        graph = helper.make_graph(
            nodes,
            "head",
            [helper.make_tensor_value_info(start.tensor, kind, start.shape)],
            [onnx.ValueInfoProto(name=end)],
            [each for each in self._model.graph.initializer if each.name in used],
        )
        model = helper.make_model(
            graph, opset_imports=self._model.opset_import, functions=self._model.functions
        )
        model.ir_version = max(4, self._model.ir_version)  # before that, weights had to be inputs
        return model.SerializeToString()

    def extended(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> bytes:
        """Return the whole model with these nodes and outputs added."""
        graph = self._model.graph
        node_count, output_count = len(graph.node), len(graph.output)
        known = {each.name for each in graph.output}
        graph.node.extend(nodes)
        graph.output.extend(onnx.ValueInfoProto(name=n) for n in outputs if n not in known)
        content = self._model.SerializeToString()
        del graph.node[node_count:], graph.output[output_count:]
        return content

    def with_taps(self, taps: Mapping[str, Layout | tuple[str, Layout]]) -> bytes:
        """Add outputs of float32 (images, rows, columns, channels), under these names.

        A tap is a layout, or an attention tensor with the layout of the tokens that it joins.
        """
        nodes = []
        for name, tap in taps.items():
            source, steps = (
                (tap.tensor, _as_grid(tap))
                if isinstance(tap, Layout)
                else (tap[0], self._first_row_as_grid(*tap))
            )
            for number, (operator, operand, attributes) in enumerate(steps, 1):
                target = name if number == len(steps) else f"{name}.{number}"
                inputs = [source]
                if operand is not None:
                    inputs.append(f"{name}.{number}.operand")
                    nodes.append(_constant(inputs[1], operand))
                nodes.append(helper.make_node(operator, inputs, [target], **attributes))
                source = target
        return self.extended(nodes, list(taps))

    def _first_row_as_grid(self, attention: str, layout: Layout) -> list[_Step]:
        tokens = self.shapes[attention][-1]
        heads = math.prod(self.shapes[attention]) // (self._images * tokens**2)
        return [
            ("Gather", 0, {"axis": len(self.shapes[attention]) - 2}),
            *_as_grid(Layout("", (-1, heads, tokens), layout.grid, heads, channels_first=True)),
        ]

    def _bottlenecks(self) -> Iterator[str]:
        """Yield each tensor that is, at its place in the graph, all that is left of the image."""
        nodes = [node for node in self._nodes if node.op_type not in ("Shape", "Size")]
        last_use = {name: place for place, node in enumerate(nodes) for name in node.input}
        alive = {self.input}
        for place, node in enumerate(nodes):
            if alive.intersection(node.input):
                alive = {
                    name for name in alive.union(node.output) if last_use.get(name, -1) > place
                }
                if len(alive) == 1:
                    yield from alive

    def _as_constant(self, node: onnx.NodeProto) -> onnx.NodeProto:
        bounds = {each.name: each.i for each in node.attribute}
        if (shape := self.shapes.get(node.input[0])) is None:  # a weight's
            return node
        return _constant(node.output[0], shape[bounds.get("start") : bounds.get("end")])


# An operator, its constant second input, and its attributes. All are alike in every opset.
_Step = tuple[str, Any, dict[str, Any]]


def _as_grid(layout: Layout) -> list[_Step]:
    cells, extra = math.prod(layout.grid), layout.extra_tokens
    steps: list[_Step] = [("Cast", None, {"to": onnx.TensorProto.FLOAT})]
    if layout.channels_first:
        steps.append(("Reshape", [-1, layout.channels, extra + cells], {}))
        steps.append(("Transpose", None, {"perm": [0, 2, 1]}))
    if extra:
        steps.append(("Gather", range(extra, extra + cells), {"axis": 1}))
    return [*steps, ("Reshape", [-1, *layout.grid, layout.channels], {})]


def _constant(name: str, values: Any) -> onnx.NodeProto:
    tensor = numpy_helper.from_array(np.array(values, np.int64))
    return helper.make_node("Constant", [], [name], value=tensor)


def _leading_to(nodes: Sequence[onnx.NodeProto], tensor: str) -> list[onnx.NodeProto]:
    needed, kept = {tensor}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            kept.append(node)
    return kept[::-1]


def _layouts(name: str, shape: Shape, size: Size) -> Iterator[Layout]:
    """Yield the readings of a shape whose grid has the proportions of the image."""
    if len(shape) not in (3, 4):
        return
    aspect = size[1] / size[0]
    for channels_first in (len(shape) == 4, len(shape) != 4):
        channels, sides = (shape[1], shape[2:]) if channels_first else (shape[-1], shape[1:-1])
        grids = [sides]
        if len(sides) == 1:
            counts = range(sides[0], max(0, sides[0] - MOST_EXTRA_TOKENS - 1), -1)
            pairs = ((count, max(1, round(math.sqrt(count / aspect)))) for count in counts)
            grids = [(rows, count // rows) for count, rows in pairs if count % rows == 0]
        for rows, columns in grids:
            is_alike = abs(rows * aspect - columns) < max(1, aspect)
            if is_alike and channels >= FEWEST_CHANNELS and rows * columns >= FEWEST_CELLS:
                yield Layout(name, shape, (rows, columns), channels, channels_first)
