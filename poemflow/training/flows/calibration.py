"""Makes a stated confidence match how often it is right."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from poemflow.engine.arrays import Floats, Ints


def best_sharpness(logits: Floats, labels: Ints, log_prior: Floats | float = 0) -> float:
    """The factor on `logits` (images, classes) under which `labels` are likeliest."""
    # One image's worth of doubt, so that a few images without an error do not breed certainty.
    doubt = 1 / (len(labels) + 1)

    def loss(sharpness: float) -> float:
        logs = log_softmax(sharpness * logits + log_prior, axis=1)
        return -((1 - doubt) * logs[np.arange(len(labels)), labels].mean() + doubt * logs.mean())

    return float(minimize_scalar(loss, bounds=(0.05, 10), options={"xatol": 0.01}).x)
