"""CPU time, measured so that a busy machine sways every contender alike."""

import gc
import time
from collections.abc import Callable, Sequence
from statistics import median

ROUNDS = 5


def cpu_each(work: Callable[[Sequence], object], items: Sequence) -> float:
    """Seconds of CPU for each item."""
    started = time.process_time()
    work(items)
    return (time.process_time() - started) / len(items)


def race(contenders: dict[str, tuple[Callable[[Sequence], object], Sequence]]) -> dict[str, float]:
    """They take turns, each round on items not used before. Returns each one's median."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    gc.freeze()  # as a worker does; or one contender pays to walk the libraries of all the others
    for turn in range(ROUNDS):
        for name, (work, items) in contenders.items():
            share = len(items) // ROUNDS
            times[name].append(cpu_each(work, items[turn * share : (turn + 1) * share]))
    return {name: median(values) for name, values in times.items()}
