"""Sizing batches so that each takes about the time wanted, however slow the model."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Pace:
    max_records: int
    seconds: float  # how long a batch should take
    pause: float = 0  # between batches, unless records are waiting


class BatchSizer:
    """Starts at one record. `patience` is how long a batch may take before its worker is ended."""

    def __init__(self, pace: Pace, patience: float) -> None:
        self.count = 1
        self.pace = pace
        self._longest = patience / 4
        self._quickest = math.inf

    def observe(self, count: int, seconds: float) -> None:
        self._quickest = min(self._quickest, seconds)
        # A remote model's round trip can exceed the aim by itself, and yet batches pay.
        allowed = min(max(self.pace.seconds, 3 * self._quickest), self._longest)
        fitting = int(count * allowed / max(seconds, 1e-6))
        if seconds > allowed:
            self.count = max(1, fitting)
        else:
            self.count = min(max(self.count, min(fitting, 4 * count)), self.pace.max_records)
