"""torch's global state, set for our training and then given back."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from poemflow.models.session import available_cores


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """With half the cores: torch's threads spin, and one busy core would stall them all."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, max(1, available_cores() // 2)))
    try:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
