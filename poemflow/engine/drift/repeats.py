"""Tells a source's repeated frames from its fresh ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from poemflow.engine.arrays import Bools, Doubles, Ints
from poemflow.engine.drift.signals import SKETCH_SIDE

# Frames are remembered for a while, because partitions and workers break a run into pieces.
REMEMBERED = 256
# A frame that returns more often than this, with others between, is a real part of the traffic.
SHORT_RUN = 100
NEAR = 0.05  # of the usual distance between two reference images
# Rounding alone moves a sketch this far. It is allowed for unless real images differ as little.
ROUNDING = 0.75 * SKETCH_SIDE


def repeat_distance(sketches: NDArray[np.uint8]) -> float:
    """Return the distance within which two sketches show the same frame."""
    shuffled = np.random.default_rng(0).permutation(sketches).astype(np.float64)
    usual = float(np.median(np.linalg.norm(np.diff(shuffled, axis=0), axis=1)))
    return max(NEAR * usual, min(ROUNDING, usual / 3))


@dataclass(frozen=True)
class RepeatFilter:
    """Remembers the frames seen last. The arrays change in place."""

    frames: Doubles  # (REMEMBERED, cells); doubles keep the distances exact
    half_norms: Doubles  # (REMEMBERED,)
    last_seen: Ints  # (REMEMBERED,) by the count of this source's frames
    times_seen: Ints  # (REMEMBERED,)
    run: Ints  # (1,) how often in a row the latest frame has come

    @classmethod
    def empty(cls) -> Self:
        frames = np.zeros((REMEMBERED, SKETCH_SIDE**2))
        last_seen, times_seen = np.zeros((2, REMEMBERED), np.int64)
        return cls(
            frames, np.full(REMEMBERED, np.inf), last_seen, times_seen, np.zeros(1, np.int64)
        )

    def match(self, sketches: NDArray[np.uint8], distance: float) -> tuple[Bools, Ints]:
        """Return for each frame whether it is fresh evidence, and its place in its run, from 1."""
        frames = sketches.astype(np.float64)
        half_norms = np.vecdot(frames, frames) / 2
        # |a - b| <= distance, with what does not depend on b moved to one side
        least_likeness = (half_norms - distance**2 / 2).tolist()
        previous = self.last_seen.argmax()
        clock, run = int(self.last_seen[previous]), int(self.run[0])
        fresh, runs = [], []
        for row, frame in enumerate(frames):
            likeness = self.frames.dot(frame) - self.half_norms
            slot = likeness.argmax()
            if likeness[slot] >= least_likeness[row]:
                self.times_seen[slot] += 1
                run = run + 1 if slot == previous else 1
                fresh.append(run == 1 and self.times_seen[slot] > SHORT_RUN)
            else:
                slot = self.last_seen.argmin()
                self.frames[slot], self.half_norms[slot] = frame, half_norms[row]
                self.times_seen[slot] = run = 1
                fresh.append(True)
            self.last_seen[slot] = clock + row + 1
            previous = slot
            runs.append(run)
        self.run[0] = run
        return np.array(fresh, bool), np.array(runs, np.int64)
