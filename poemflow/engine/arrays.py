"""Names for the arrays that the engine passes around."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Pixels = NDArray[np.uint8]  # (images, height, width, channels), grey or RGB

# A network takes its inputs in order, each with the batch as first axis, and has one output.
Network = Callable[..., Floats]
