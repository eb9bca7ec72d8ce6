"""Wall time, and CPU time measured so that a busy machine sways every contender alike."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import mean

ROUNDS = 20  # many short ones, since a shared machine's speed changes within seconds


def seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def command(*arguments: object, env: dict[str, str] | None = None) -> float:
    line = [sys.executable, "-m", "poemflow", *map(str, arguments)]
    quiet = subprocess.DEVNULL
    return seconds(partial(subprocess.run, line, check=True, stdout=quiet, stderr=quiet, env=env))


def cpu_each(work: Callable[[Sequence], object], items: Sequence) -> float:
    """Seconds of CPU for each item."""
    started = time.process_time()
    work(items)
    return (time.process_time() - started) / len(items)


def race(contenders: dict[str, tuple[Callable[[Sequence], object], Sequence]]) -> dict[str, float]:
    """They take turns, each round on items not used before. Returns each one's mean."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    gc.freeze()  # as a worker does; or one contender pays to walk the libraries of all the others
    for turn in range(ROUNDS):
        for name, (work, items) in contenders.items():
            share = len(items) // ROUNDS
            times[name].append(cpu_each(work, items[turn * share : (turn + 1) * share]))
    return {name: mean(values) for name, values in times.items()}
