"""Runs the model on a sample, to check that it works and to learn what its outputs are."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.engine.sampling import classes_in_turn
from poemflow.images.labels import Labels
from poemflow.images.sets import ImageSet
from poemflow.models.model import BATCH_VALUES
from poemflow.models.probes import TOLERANCE
from poemflow.models.remote import ServerError
from poemflow.models.scoring import dequantised, in_batches, to_probabilities
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.model import Geometry, InputSpec, ModelOptions, OutputKind
from poemflow.training.inputs.loaded_model import LoadedModel
from poemflow.training.inputs.preprocessing import resolve_preprocessing
from poemflow.training.inputs.reference_images import decode

_SAMPLE_VALUES = 2**21
_ROUNDING = 1e-3
_SUM_TOLERANCE = 0.02


@dataclass(frozen=True)
class DryRun:
    geometry: Geometry
    input: InputSpec
    outputs: OutputKind
    rows: Ints  # of the sampled images that could be read and scored
    pixels: Pixels
    scores: Floats
    seconds_per_image: float  # to read and score one


def dry_run(
    loaded: LoadedModel,
    options: ModelOptions,
    images: ImageSet,
    labels: Labels | None,
    threads: int,
) -> DryRun:
    geometry, spec = resolve_preprocessing(loaded, options, images)
    rows = _sample_rows(len(images), geometry, labels)
    began = time.perf_counter()
    sample = decode(images, rows, geometry, threads)
    if not len(sample.rows):
        raise PoemflowError(
            "none of the images can be read as --images takes them (image files, folders, .npy, "
            f"FILE.npz:KEY or idx); the first is {sample.failures[0]}"
        )
    backend = dequantised(loaded.backend, *loaded.output_quantisation(options))
    call = in_batches(backend, spec, BATCH_VALUES["remote"])
    outputs = _first_outputs(call, sample.pixels, spec)
    seconds = time.perf_counter() - began

    is_finite = np.isfinite(outputs).all(axis=1)
    if not is_finite.any():
        raise PoemflowError("the model gives NaN for every image; check --pixels, --mean and --std")
    pixels, outputs = sample.pixels[is_finite], outputs[is_finite]
    kind = _output_kind(outputs, options)
    scores = to_probabilities(outputs, kind)

    # The least certain images show best whether an answer depends on chance or on its batch.
    again = np.argsort(scores.max(axis=1))[:8]
    repeated = to_probabilities(_first_outputs(call, pixels[again], spec), kind)
    if not (moved := np.abs(repeated - scores[again]).max()) <= TOLERANCE:
        if np.allclose(to_probabilities(call(pixels[again]), kind), repeated, atol=_ROUNDING):
            raise PoemflowError(
                f"an image's scores depend on the others in its batch, by up to {moved:.2f}; if "
                "the model is dynamically quantised, give --max-batch 1, and if it uses batch "
                "statistics, put it in evaluation mode"
            )
        raise PoemflowError(
            f"the model scores the same image differently each time, by up to {moved:.2f}; "
            "put it in evaluation mode, without dropout"
        )
    return DryRun(geometry, spec, kind, sample.rows[is_finite], pixels, scores, seconds / len(rows))


def _sample_rows(count: int, geometry: Geometry, labels: Labels | None) -> list[int]:
    """Choose images at random, from each class in turn; fewer where they are large."""
    size = int(np.clip(_SAMPLE_VALUES // math.prod(geometry.shape), 96, 2000))
    rows = np.random.default_rng(0).permutation(count)
    if labels:
        rows = rows[classes_in_turn(np.array(labels.names)[rows])]
    return sorted(rows[:size].tolist())


def _first_outputs(call: Callable[[Pixels], Floats], pixels: Pixels, spec: InputSpec) -> Floats:
    try:
        return call(pixels)
    except Exception as error:
        if isinstance(error, PoemflowError) and not isinstance(error, ServerError):
            raise
        shape = ", ".join(
            map(str, (spec.fixed_batch or "n", *spec.shape)[not spec.has_batch_axis :])
        )
        raise PoemflowError(
            f"the model fails on {spec.dtype} input of shape ({shape}); if it takes another, see "
            f"--size, --channels, --layout and --max-batch. It said: "
            f"{type(error).__name__}: {error}"
        ) from error


def _output_kind(outputs: Floats, options: ModelOptions) -> OutputKind:
    """Tell what the outputs are from their values, or raise if they are no class scores."""
    stated, low, high = options.outputs, outputs.min(), outputs.max()
    in_range = low >= -_ROUNDING and high <= 1 + _ROUNDING
    is_single, sums = outputs.shape[1] == 1, outputs.sum(axis=1)
    if (stated == "probabilities" and not in_range) or (
        stated == "proportions" and (is_single or low < 0)
    ):
        raise PoemflowError(f"outputs from {low:.3g} to {high:.3g} are no {stated}")
    if stated in ("logits", "proportions"):
        return stated
    if in_range and (is_single or np.abs(sums - 1).max() <= _SUM_TOLERANCE):
        return "probabilities"

    if not is_single and low >= 0 and _are_proportions(outputs, bool(in_range)):
        return "proportions"
    if in_range:
        raise PoemflowError(
            f"the model's outputs lie in 0 to 1 but sum to between {sums.min():.2g} and "
            f"{sums.max():.2g}, as independent sigmoids do; poemflow explains one label an image, "
            "not a multi-label model. If each image has one, --outputs proportions divides the "
            "scores by their sum, and --outputs logits takes them as logits"
        )
    if (outputs == outputs.round()).all() and "output_scale" not in options.model_fields_set:
        raise PoemflowError(
            ("the model gives labels, or " if is_single else "the model gives ")
            + "integers of an unknown scale; poemflow needs its score for each class. If they "
            "are quantised scores, give --output-scale and --output-zero-point; if votes, "
            "--outputs proportions"
        )
    return "logits"


def _are_proportions(outputs: Floats, in_range: bool) -> bool:
    """Percentages and 8-bit probabilities have a known sum, less what rounding took from each."""
    step = np.diff(np.unique(outputs)).min(initial=1)
    rounding = outputs.shape[1] * step / 2
    # Two 8-bit logits around a zero point of 128 would also sum to 256.
    totals = [1] if in_range else [100, 255.5] if outputs.shape[1] > 2 else [100]
    return any(
        np.abs(outputs.sum(axis=1) - total).max()
        <= min(total * 0.4, total * _SUM_TOLERANCE + rounding)
        for total in totals
    )
