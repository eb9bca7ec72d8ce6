"""Loads ONNX files."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
import yaml

from poemflow.models.outputs import Output, choose_output
from poemflow.models.remote import DATATYPES
from poemflow.models.session import as_network, open_session
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.model import ModelOptions
from poemflow.training.inputs.class_names import names_in
from poemflow.training.inputs.loaded_model import LoadedModel, Signature
from poemflow.training.inputs.quantisation import dequantise_output, quantise_input

_DTYPES = {f"tensor({name})": name for name in DATATYPES}
_DTYPES |= {"tensor(float)": "float32", "tensor(double)": "float64"}
_CLASS_KEYS = ("names", "classes", "class_names", "labels", "id2label")


def wrap(path: Path, options: ModelOptions, threads: int, device: str) -> LoadedModel:
    model = onnx.load(path)  # with its external weights, so that the bundle holds one file
    graph = model.graph
    classes = _unzip_scores(graph) or _metadata_classes(model)
    session = open_session(content := model.SerializeToString(), threads, device)
    if len(session.get_inputs()) != 1:
        names = ", ".join(tensor.name for tensor in session.get_inputs())
        raise PoemflowError(f"{path} takes {len(session.get_inputs())} inputs ({names}), not one")
    image, scores = session.get_inputs()[0], _score_output(session, options.output_name)
    node_count = len(graph.node)
    quantise_input(graph, image, options)
    output_name = dequantise_output(graph, scores, options)
    if len(graph.node) > node_count:
        session = open_session(content := model.SerializeToString(), threads, device)
        image = session.get_inputs()[0]

    # Dynamic quantisation takes its scale from the whole batch, so neighbours would move a score.
    is_dynamic = any(node.op_type.startswith("DynamicQuantize") for node in graph.node)
    return LoadedModel(
        "onnx",
        Signature.of(image.name, _DTYPES.get(image.type, image.type), image.shape, scores.shape),
        as_network(session, output_name),
        lambda _: content,
        output_name,
        classes,
        {"max_batch": 1} if is_dynamic else {},
    )


def _unzip_scores(graph: onnx.GraphProto) -> list[str] | None:
    """Make a list of dicts the plain matrix behind it, which is far faster. Return its keys."""
    outputs = {output.name: output for output in graph.output}
    for node in graph.node:
        if node.op_type == "ZipMap" and node.output[0] in outputs:
            keys = node.attribute[0]
            classes = [key.decode() for key in keys.strings] or [str(key) for key in keys.ints]
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output, node.name))
            matrix = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None)
            outputs[node.output[0]].type.CopyFrom(matrix)
            return classes
    return None


def _score_output(session: Any, wanted: str | None) -> Any:
    tensors = {each.name: each for each in session.get_outputs() if each.type in _DTYPES}
    outputs = [Output(x.name, x.shape, "float" in _DTYPES[x.type]) for x in tensors.values()]
    return tensors[choose_output(outputs, wanted)]


def _metadata_classes(model: onnx.ModelProto) -> list[str] | None:
    """Read the class names from the metadata: JSON, Ultralytics' Python dict, or a plain list."""
    for entry in model.metadata_props:
        if entry.key.lower() in _CLASS_KEYS:
            with suppress(yaml.YAMLError, PoemflowError):
                try:
                    content = json.loads(entry.value)
                except ValueError:
                    content = yaml.load(entry.value, yaml.BaseLoader)
                if isinstance(content, list | dict):
                    return names_in(content, entry.key)
                return [name.strip() for name in re.split("[,\n]", entry.value.strip())]
    return None
