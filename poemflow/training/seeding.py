"""torch's global state, set for our training and then given back."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from poemflow.models.session import available_cores


@contextmanager
def seeded_torch(seed: int, device: str = "cpu") -> Iterator[None]:
    """With half the cores: torch's threads spin, and one busy core would stall them all."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, max(1, available_cores() // 2)))
    on_cpu = device == "cpu"
    try:
        # Forking a GPU's generator starts CUDA, which takes its memory and fails on an old driver.
        with torch.random.fork_rng(devices=[] if on_cpu else None):
            (torch.default_generator if on_cpu else torch).manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
