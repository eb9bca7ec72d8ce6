"""First calls to the model, on a sample: does it run, and what does it give?"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.models.model import BATCH_VALUES
from poemflow.models.probes import TOLERANCE, take_turns
from poemflow.models.scoring import in_batches, to_probabilities
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.model import Geometry, InputSpec, OutputKind
from poemflow.training.intake.source import Source

_SAMPLE_VALUES = 2**21
_ROUNDING = 1e-3


def sample_rows(count: int, geometry: Geometry, labels: list[str] | None) -> list[int]:
    """Choose images at random, from each class in turn; fewer where they are large."""
    size = int(np.clip(_SAMPLE_VALUES // math.prod(geometry.shape), 96, 2000))
    rows: Ints = np.random.default_rng(0).permutation(count)
    if labels is not None:
        rows = rows[take_turns(np.array(labels)[rows])]
    return sorted(rows[:size].tolist())


@contextmanager
def explaining_failure(spec: InputSpec) -> Iterator[None]:
    try:
        yield
    except (PoemflowError, OSError):
        raise
    except Exception as error:
        shape = ", ".join(map(str, (spec.fixed_batch or "n", *spec.shape)))
        raise PoemflowError(
            f"the model fails on {spec.dtype} input of shape ({shape}); if it takes another, see "
            f"--size, --channels and --layout. It said: {type(error).__name__}: {error}"
        ) from error


def try_out(
    source: Source, spec: InputSpec, pixels: Pixels, stated: OutputKind | None
) -> tuple[Floats, OutputKind]:
    """Return the probabilities, NaN included, and how they were got from the model's outputs."""
    call = in_batches(source.backend, spec, BATCH_VALUES["function"])
    outputs = call(pixels)
    is_finite = np.isfinite(outputs).all(axis=1)
    if not is_finite.any():
        raise PoemflowError("the model gives NaN for every image; check --pixels, --mean and --std")
    kind = _output_kind(outputs[is_finite], stated)
    scores = to_probabilities(outputs, kind)

    # The least certain images show best whether an answer depends on chance or on its batch.
    again = np.argsort(scores.max(axis=1))[: min(8, is_finite.sum())]
    moved = np.abs(to_probabilities(call(pixels[again]), kind) - scores[again]).max()
    if not moved <= TOLERANCE:
        raise PoemflowError(
            f"the model scores the same image differently each time, by up to {moved:.2f}; "
            "put it in evaluation mode, without dropout or batch statistics, and export it again"
        )
    return scores, kind


def _output_kind(outputs: Floats, stated: OutputKind | None) -> OutputKind:
    low, high = outputs.min(), outputs.max()
    if outputs.shape[1] == 1 and high > 1 and (outputs == outputs.round()).all() and not stated:
        raise PoemflowError("the model gives labels; poemflow needs its score for each class")
    in_range = low >= -_ROUNDING and high <= 1 + _ROUNDING
    if stated == "probabilities" and not in_range:
        raise PoemflowError(f"outputs from {low:.3g} to {high:.3g} are no probabilities")
    return stated or ("probabilities" if in_range else "logits")
