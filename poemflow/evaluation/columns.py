"""Measurements with a row for each image, and NaN where an image had nothing to measure."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Columns = dict[str, NDArray[Any]]


def join(batches: Iterable[Mapping[str, ArrayLike]]) -> Columns:
    pieces: dict[str, list[ArrayLike]] = {}
    for batch in batches:
        for name, values in batch.items():
            pieces.setdefault(name, []).append(values)
    return {name: np.concatenate(values) for name, values in pieces.items()}


def select(columns: Columns, chosen: NDArray[np.bool_]) -> Columns:
    return {name: values[chosen] for name, values in columns.items()}


def mean(values: NDArray[Any], weights: NDArray[Any] | None = None) -> float | None:
    known = ~np.isnan(values)
    if not known.any():
        return None
    return _short(np.average(values[known], weights=None if weights is None else weights[known]))


def median(values: NDArray[Any]) -> float | None:
    return None if np.isnan(values).all() else _short(np.nanmedian(values))


def ratio(above: NDArray[Any], below: NDArray[Any]) -> float | None:
    """Of the sums, over the rows that have both."""
    known = ~np.isnan(above + below)
    return _short(above[known].sum() / below[known].sum()) if below[known].any() else None


def _short(value: Any) -> float:
    """One failure among many must not be rounded away."""
    return min(round(float(value), 4), 0.9999 if value < 1 else np.inf)
