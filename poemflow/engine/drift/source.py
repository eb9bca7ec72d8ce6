"""What the detector keeps for one source: its reference, its latest frames and its two alarms."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from poemflow.engine.arrays import Bools, Floats, Ints
from poemflow.engine.drift.alarms import Arrivals, Cause, Change, Ended, Started
from poemflow.engine.drift.features import Reference
from poemflow.engine.drift.repeats import Repeats
from poemflow.engine.drift.watch import Watch
from poemflow.engine.drift.window import LENGTH, Doubles

BASELINE_LEAST = 100
UNSTUCK_AFTER = 5  # fresh frames


@dataclass
class Source:
    name: str | None  # None: every image without a watched source
    watch: Watch
    recent: Floats  # (at most LENGTH, features) of fresh images, the oldest first
    recent_times: Doubles = field(default_factory=lambda: np.zeros(0))
    repeats: Repeats = field(default_factory=Repeats.empty)
    baseline: Reference | None = None
    fresh_count: int = 0
    repeat_count: int = 0
    seen_at: float = 0
    run_began: float = 0
    stuck_for: int = 0  # how many more fresh frames end the stuck alarm; 0 while it is off

    def follow_runs(
        self, arrivals: Arrivals, rows: Ints, fresh: Bools, runs: Ints, stuck_after: int
    ) -> Iterator[Change]:
        """Start and end the stuck alarm, given this source's `rows` of the arrivals."""
        times = arrivals.times[rows]
        self.seen_at = float(times[-1])
        self.fresh_count += int(fresh.sum())
        self.repeat_count += int((~fresh).sum())
        for index, run in enumerate(runs.tolist()):
            if run == 1:
                self.run_began = arrivals.published[rows[index]]
            if run >= stuck_after:
                if not self.stuck_for:
                    example = [arrivals.examples[row] for row in rows[: index + 1][-run:]]
                    example.sort(key=lambda frame: frame.thumbnail is None)
                    yield Started(self.name, "stuck", times[index], self.run_began, [], example[:1])
                self.stuck_for = UNSTUCK_AFTER
            elif self.stuck_for and fresh[index]:
                self.stuck_for -= 1
                if not self.stuck_for:
                    yield Ended(self.name, "stuck", times[index], "recovered")

    def remember(self, features: Floats, times: Doubles) -> None:
        """Keep no more than the window does, so that a drift that has ended is not among them."""
        self.recent = np.concatenate([self.recent, features])[-LENGTH:]
        self.recent_times = np.concatenate([self.recent_times, times])[-LENGTH:]

    def clear(self, now: float, cause: Cause) -> Iterator[Change]:
        yield from self.watch.clear(now, cause)
        self.repeats.run[0] = 0
        if self.stuck_for:
            self.stuck_for = 0
            yield Ended(self.name, "stuck", now, cause)
