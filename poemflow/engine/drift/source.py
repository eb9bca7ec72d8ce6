"""What the detector keeps for one source: its two alarms, its history and its baseline."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from poemflow.engine.arrays import Bools, Doubles, Floats, Ints
from poemflow.engine.drift.alarm import DriftAlarm
from poemflow.engine.drift.baseline import (
    Baseline,
    Relearning,
    Segment,
    SourceHistory,
    usual_segments,
)
from poemflow.engine.drift.changes import Cause, Change, Ended, ObservedImages, Started
from poemflow.engine.drift.reference import Columns, DriftReference
from poemflow.engine.drift.repeats import RepeatFilter
from poemflow.engine.drift.window import BLOCK, Overdispersion

UNSTUCK_AFTER = 5  # fresh frames


@dataclass
class SourceState:
    name: str | None  # None: every image whose source has no place
    alarm: DriftAlarm
    columns: Columns
    bundle_reference: DriftReference
    repeats: RepeatFilter = field(default_factory=RepeatFilter.empty)
    history: SourceHistory = field(default_factory=SourceHistory)
    baseline: Baseline | None = None
    repeat_count: int = 0
    seen_at: float = 0
    run_began: float = 0
    stuck_for: int = 0  # how many more fresh frames end the stuck alarm; 0 while it is off

    @property
    def reference(self) -> DriftReference:
        return self.baseline.reference if self.baseline else self.bundle_reference

    @property
    def fresh_count(self) -> int:
        return self.alarm.recent.count

    @property
    def has_alarm(self) -> bool:
        return self.stuck_for > 0 or self.alarm.since is not None

    @property
    def still_to_relearn(self) -> int | None:
        """How many more images complete a baseline from before a change of bundle."""
        if self.baseline and (relearning := self.baseline.relearning):
            return relearning.first + relearning.images - self.fresh_count
        return None

    def follow_runs(
        self, images: ObservedImages, rows: Ints, fresh: Bools, runs: Ints, stuck_after: int
    ) -> Iterator[Change]:
        """Start and end the stuck alarm, given this source's `rows` of the images."""
        times = images.times[rows]
        self.seen_at = float(times[-1])
        self.repeat_count += int((~fresh).sum())
        for index, run in enumerate(runs.tolist()):
            if run == 1:
                self.run_began = images.published[rows[index]]
            if run >= stuck_after:
                if not self.stuck_for:
                    example = [images.examples[row] for row in rows[: index + 1][-run:]]
                    example.sort(key=lambda frame: frame.thumbnail is None)
                    yield Started(self.name, "stuck", times[index], self.run_began, example[:1])
                self.stuck_for = UNSTUCK_AFTER
            elif self.stuck_for and fresh[index]:
                self.stuck_for -= 1
                if not self.stuck_for:
                    yield Ended(self.name, "stuck", times[index], "recovered")

    def remember(self, rows: Floats, times: Doubles) -> None:
        self.alarm.recent.add(rows, times)
        self.history.sample(self.alarm.recent, len(rows))

    def overdispersion(self, conservative: bool) -> Overdispersion:
        return self.reference.overdispersion

    def images_since(self, time: float) -> int:
        """Return how many of its recent images were published from then on."""
        return int((self.alarm.recent.in_published_order().times >= time).sum())

    def segments_since(self, time: float) -> list[Segment]:
        recent = self.alarm.recent.in_published_order()
        newer = self.images_since(time)
        first = recent.count - newer if newer < len(recent.times) else 0
        segments = self.history.with_recent(recent, first)
        return segments if first else [each for each in segments if each.began >= time]

    def segments_around(self, onset: float | None) -> list[Segment]:
        """Return all but the block in which a change began; none, if too few have come since."""
        recent = self.alarm.recent.in_published_order()
        if onset is None or (newer := self.images_since(onset)) == len(recent.times) < recent.count:
            return self.history.with_recent(recent)
        segments = self.history.with_recent(recent, step=recent.count - newer)
        return segments if segments and segments[-1].end == recent.count else []

    def usual(self, segments: list[Segment]) -> list[Segment]:
        return usual_segments(
            segments, self.alarm.recent.design_effects(conservative=False, stale=0)
        )

    def baseline_of(self, segments: list[Segment]) -> Baseline:
        effects = self.alarm.recent.design_effects(conservative=False, stale=0)
        return Baseline.of(segments, self.columns, effects)

    def inherit(self, baseline: Baseline, names: list[str]) -> None:
        """Take over another bundle's baseline, whose comparable columns have these names."""
        reference = baseline.carried_over(self.bundle_reference, self.columns.names, names)
        relearning = Relearning(self.fresh_count, baseline.images_to_relearn)
        self.baseline = replace(baseline, reference=reference, relearning=relearning)
        self.alarm.forget()

    def relearn(self, is_drifting: bool) -> bool:
        """Complete a baseline from before a change of bundle. Return whether that is now done."""
        if not (self.baseline and (relearning := self.baseline.relearning)):
            return False
        if is_drifting:
            restarted = replace(relearning, first=self.fresh_count + BLOCK)
            self.baseline = replace(self.baseline, relearning=restarted)
            return False
        if self.fresh_count - relearning.first < relearning.images:
            return False
        segments = self.history.with_recent(self.alarm.recent, relearning.first)
        self.baseline = self.baseline.completed_by(self.baseline_of(segments))
        return True

    def clear(self, now: float, cause: Cause) -> Iterator[Change]:
        yield from self.alarm.clear(now, cause)
        self.repeats.run[0] = 0
        if self.stuck_for:
            self.stuck_for = 0
            yield Ended(self.name, "stuck", now, cause)
