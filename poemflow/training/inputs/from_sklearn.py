"""Loads scikit-learn classifiers and pipelines, fitted on flattened images."""

from pathlib import Path
from typing import Any

import numpy as np

from poemflow.schemas.errors import PoemflowError
from poemflow.training.inputs.loaded_model import LoadedModel, Signature

_OUTPUT = "probabilities"  # as skl2onnx names it


def load(path: Path) -> Any:
    """Read a saved classifier. A joblib file runs whatever it holds; a skops file does not."""
    if path.suffix.lower() != ".skops":
        import joblib

        return joblib.load(path)
    import skops.io

    types = skops.io.get_untrusted_types(file=path)
    if foreign := [name for name in types if not name.startswith(("sklearn.", "numpy.dtype"))]:
        raise PoemflowError(
            f"{path} holds {', '.join(foreign)}, which is not scikit-learn's own; load it "
            "yourself and name the classifier as package.module:name"
        )
    return skops.io.load(path, trusted=types)


def wrap(classifier: Any) -> LoadedModel:
    name = type(classifier).__name__
    if not hasattr(classifier, "classes_"):
        raise PoemflowError(f"this {name} is no fitted classifier")
    if not hasattr(classifier, "predict_proba"):
        raise PoemflowError(
            f"this {name} gives no probabilities; wrap it in CalibratedClassifierCV and fit that"
        )
    return LoadedModel(
        "scikit-learn",
        Signature(shape=(None, getattr(classifier, "n_features_in_", None))),
        classifier.predict_proba,
        lambda example: _to_onnx(classifier, example),
        _OUTPUT,
        [str(label) for label in classifier.classes_],
    )


def _to_onnx(classifier: Any, example: np.ndarray) -> bytes:
    import skl2onnx

    model = skl2onnx.to_onnx(classifier, example, options={"zipmap": False}, name="classifier")
    for node in model.graph.node:
        if node.op_type == "TreeEnsembleClassifier" and len(classifier.classes_) > 2:
            _drop_zero_weights(node)
    return model.SerializeToString()


def _drop_zero_weights(node: Any) -> None:
    """Remove from each leaf the classes with no image in it, which cost memory and time."""
    fields = {attribute.name: attribute for attribute in node.attribute}
    is_used = np.array(fields["class_weights"].floats) != 0
    for values in (
        fields["class_weights"].floats,
        *(fields[f"class_{name}"].ints for name in ("ids", "nodeids", "treeids")),
    ):
        values[:] = np.array(values)[is_used].tolist()
