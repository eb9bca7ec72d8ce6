"""New heads on the flower model's backbone, for models that have learnt something else."""

import numpy as np
import onnx
from sklearn.linear_model import LogisticRegression

from benchmarks import photo_sets
from poemflow.models.session import open_network


def _with_head(weights: np.ndarray, bias: np.ndarray) -> onnx.ModelProto:
    model = onnx.load(photo_sets.model_path("flowers"))
    names = model.graph.node[-1].input[1:]
    for name, values in zip(names, (weights, bias), strict=True):
        [tensor] = [each for each in model.graph.initializer if each.name == name]
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.float32(values), name))
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(bias)
    del model.graph.value_info[:]
    return model


def features_of(pixels: np.ndarray) -> np.ndarray:
    backbone = open_network(_with_head(np.eye(512), np.zeros(512)).SerializeToString(), threads=2)
    return np.vstack([backbone(tensor[None]) for tensor in photo_sets.planes(pixels)])


def train(features: np.ndarray, labels: list[str]) -> onnx.ModelProto:
    """Return the whole model. Its classes are the labels, sorted."""
    head = LogisticRegression(max_iter=2000).fit(features, labels)
    return _with_head(head.coef_, head.intercept_)
