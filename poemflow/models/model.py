"""The user's model with its preprocessing and its decision, whatever kind it is."""

import pkgutil
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from poemflow.engine.arrays import Floats, Pixels
from poemflow.engine.classifier import Classifier
from poemflow.models.outputs import select_scores, to_numpy
from poemflow.models.probes import PROBES_FILE, TOLERANCE, Probes, score_or_diagnose
from poemflow.models.scoring import (
    Backend,
    all_in_batches,
    decide,
    dequantised,
    in_batches,
    to_probabilities,
)
from poemflow.models.session import as_network, open_session
from poemflow.schemas.errors import ModelChanged, PoemflowError
from poemflow.schemas.model import ModelSpec

MODEL_FILE = "model.onnx"
TAPS = "poemflow.cells", "poemflow.detail"  # the outputs that the features method adds to it
_IMPORT_PATH = re.compile(r"[\w.]+:[\w.]+")

# Input values in one call. ONNX Runtime is fastest while a batch's activations stay in the cache;
# a function or a server has a cost for each call, which larger batches spread.
BATCH_VALUES = {"onnx": 50_000, "function": 1_000_000, "remote": 500_000}


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    classifier: Classifier
    files: dict[str, bytes] = field(default_factory=dict)  # for a new bundle to hold
    probes: Probes | None = None  # None for a model that the bundle holds, and so cannot change

    def verify(self) -> None:
        """Raise ModelChanged unless the model answers as it did at `fit`, or ModelUnavailable."""
        if self.probes is None:
            return
        moved = np.abs(self.classifier.scores(self.probes.pixels) - self.probes.scores).max()
        if not moved <= TOLERANCE:
            raise ModelChanged(
                f"the model is not the one that this bundle was fitted to: a score on a stored "
                f"probe moved by {moved:.2f}; bring that model back, or fit a new bundle"
            )


def build_model(
    spec: ModelSpec,
    backend: Backend,
    probes: Probes | None = None,
    files: dict[str, bytes] | None = None,
    device: str = "cpu",
) -> Model:
    """Put the spec's preprocessing, batching and decision around a backend."""
    batch_values = _batch_values(spec, device)
    outputs = in_batches(
        dequantised(backend, spec.output_scale, spec.output_zero_point), spec.input, batch_values
    )

    def scores(pixels: Pixels) -> Floats:
        if not len(pixels):
            return np.empty((0, spec.class_count), np.float32)
        found = to_probabilities(outputs(pixels), spec.outputs)
        if found.shape[1] != spec.class_count:
            raise ModelChanged(
                f"the model now scores {found.shape[1]} classes, but scored {spec.class_count} "
                "when this bundle was fitted; bring that model back, or fit a new bundle"
            )
        return found

    classifier = Classifier(
        scores if probes is None else partial(score_or_diagnose, scores, probes.pixels[:1]),
        partial(decide, thresholds=spec.thresholds),
    )
    return Model(spec, classifier, files or {}, probes)


def open_onnx_model(
    spec: ModelSpec, graph: Path | bytes, threads: int = 1, device: str = "cpu"
) -> Model:
    """Open the graph as a model. If it has TAPS, the classifier gives those too."""
    session = open_session(graph, threads, device)
    model = build_model(spec, as_network(session, spec.output_name), device=device)
    outputs = [each.name for each in session.get_outputs()]
    if TAPS[0] not in outputs:
        return model
    wanted, feed = [spec.output_name or outputs[0], *TAPS], session.get_inputs()[0].name
    run = all_in_batches(
        lambda x: session.run(wanted, {feed: x}), spec.input, _batch_values(spec, device)
    )

    def tapped(pixels: Pixels) -> list[Floats]:
        raw, *maps = run(pixels)
        return [
            to_probabilities((raw - spec.output_zero_point) * spec.output_scale, spec.outputs),
            *maps,
        ]

    return replace(model, classifier=replace(model.classifier, tapped=tapped))


def _batch_values(spec: ModelSpec, device: str) -> int:
    return BATCH_VALUES[spec.kind if device == "cpu" else "function"]


def restore_model(
    spec: ModelSpec, bundle_folder: Path, given: Any = None, threads: int = 1, device: str = "cpu"
) -> Model:
    """Open a bundle's model. It makes no call to the model: `verify` does.

    `given` is the function, `package.module:name` or URL of a model that the bundle lacks.
    """
    if spec.kind == "onnx":
        if given is not None:
            raise PoemflowError("this bundle holds its model; to use another, fit a new bundle")
        return open_onnx_model(spec, bundle_folder / MODEL_FILE, threads, device)
    if given is None:
        what = "URL" if spec.kind == "remote" else "package.module:name"
        raise PoemflowError(f"this bundle does not hold its model; give it with --model {what}")
    backend = (
        _remote(given, spec)
        if is_url(given)
        else function_backend(_function(given), spec.output_name)
    )
    return build_model(spec, backend, Probes.load(bundle_folder / PROBES_FILE))


def function_backend(function: Callable[..., Any], output_name: str | None) -> Backend:
    return lambda tensor: to_numpy(select_scores(function(tensor), output_name))


def is_url(model: Any) -> bool:
    return isinstance(model, str) and model.startswith(("http://", "https://"))


def _remote(url: str, spec: ModelSpec) -> Backend:
    from poemflow.models.remote import RemoteModel

    return partial(RemoteModel.at(url).infer, spec.input.name, spec.output_name)


def is_import_path(model: Any) -> bool:
    return isinstance(model, str) and bool(_IMPORT_PATH.fullmatch(model))


def import_object(path: str) -> Any:
    """Import `package.module:name`. As with `python -m`, the working folder is searched too."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:
        raise PoemflowError(
            f"{path} cannot be imported: {type(error).__name__}: {error}"
        ) from error


def _function(model: Any) -> Callable[..., Any]:
    function = import_object(model) if is_import_path(model) else model
    if not callable(function):
        raise PoemflowError(f"{model} is no function, package.module:name or http(s) URL")
    return function
