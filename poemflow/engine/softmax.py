"""From log-odds to probabilities, without the time that SciPy takes to import."""

import numpy as np

from poemflow.engine.arrays import Floats


@np.errstate(invalid="ignore")
def softmax(logits: Floats) -> Floats:
    """Along the last axis. An infinite logit gives NaN, which callers look for."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)
