"""Judges the whole stream and each of its sources.

The whole stream is judged with every image held against its own source's reference. So once
cameras have baselines, it does not matter which of them are sending, or in what bursts.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import islice

import numpy as np

from poemflow.engine.drift.alarm import DriftAlarm, LocatedImages
from poemflow.engine.drift.baseline import Baseline
from poemflow.engine.drift.changes import Change, ObservedImages
from poemflow.engine.drift.places import PlaceAllocator
from poemflow.engine.drift.reference import Columns, DriftReference
from poemflow.engine.drift.repeats import repeat_distance
from poemflow.engine.drift.signals import Signals
from poemflow.engine.drift.source import SourceState
from poemflow.engine.drift.window import BLOCK, LENGTH, SPANS, Overdispersion
from poemflow.schemas.monitoring import DriftSettings

SILENCE = 24 * 3600  # seconds without an image, after which a source's alarms end
DOMINANT = 0.9  # one source with this share of the stream speaks for it, and only it pages


class Detector:
    """Takes images in the order in which they came, and returns the alarms that start or end."""

    def __init__(self, reference: Signals, class_count: int, settings: DriftSettings) -> None:
        self._settings = settings
        self.columns = Columns(reference, class_count)
        self.reference = DriftReference.of_bundle(reference, self.columns)
        self._repeat_distance = repeat_distance(reference.sketches)
        self._latest_sources: deque[str | None] = deque(maxlen=LENGTH)
        self._presumed: dict[str | None, tuple[int, float]] = {}  # by source, with its count then
        self.stream = self._new_alarm(None)
        self.places = PlaceAllocator(settings.max_sources)
        self.sources: dict[str | None, SourceState] = {}
        self.relearned: set[str | None] = set()  # for the caller to store, and to empty
        self.open_source(None)

    def open_source(self, name: str | None) -> SourceState:
        if name not in self.sources:
            alarm = self._new_alarm(name)
            self.sources[name] = SourceState(name, alarm, self.columns, self.reference)
        return self.sources[name]

    def resume(self) -> None:
        """Work out from restored sources what is not stored: how they make up the stream."""
        sources = list(self.sources.values())
        recents = [source.alarm.recent for source in sources]
        times = np.concatenate([recent.times for recent in recents])
        latest = np.argsort(times, kind="stable")[-LENGTH:]
        rows = np.concatenate([s.alarm.recent.rows - s.reference.medians for s in sources])
        self.stream.recent.add(rows[latest], times[latest])
        owners = np.repeat(range(len(sources)), [len(recent.times) for recent in recents])
        self._latest_sources.extend(sources[owner].name for owner in owners[latest])
        self.places.resume({s.name: s.fresh_count + s.repeat_count for s in sources if s.name})

    def see(self, images: ObservedImages) -> list[Change]:
        values = self.columns.rows(images.signals)
        count, regions = len(values), len(self.reference.shares)
        located = LocatedImages(
            inside=np.empty((count, regions), bool),
            usual=np.empty((count, regions), np.float32),
            inverse_sizes=np.zeros(count, np.float32),
            times=images.times,
            published=images.published,
            examples=images.examples,
        )
        changes: list[Change] = []
        owners = self._owners(images.sources)
        for name, listed in _grouped(owners).items():
            source, rows = self.sources[name], np.array(listed)
            fresh, runs = source.repeats.match(images.signals.sketches[rows], self._repeat_distance)
            changes += source.follow_runs(images, rows, fresh, runs, self._settings.stuck_after)
            rows, reference = rows[fresh], source.reference
            located.inside[rows] = reference.locate(values[rows])
            located.usual[rows], located.inverse_sizes[rows] = reference.shares, 1 / reference.size
            source.remember(values[rows], images.published[rows])
            values[rows] -= reference.medians  # so that bursts of unlike cameras are no lots
            if name is not None:
                changes += source.alarm.add(located[rows], source.overdispersion)

        rows = np.flatnonzero(located.inverse_sizes)
        self._latest_sources.extend(owners[row] for row in rows.tolist())
        self.stream.recent.add(values[rows], images.published[rows])
        may_start = not self._has_dominant_source()
        changes += self.stream.add(located[rows], self._stream_overdispersion, may_start)
        self._relearn(set(owners))
        return changes

    def alarm_of(self, source: str | None) -> DriftAlarm:
        """Return a source's drift alarm, or for None the whole stream's."""
        return self.stream if source is None else self.open_source(source).alarm

    def set_baseline(
        self, source: SourceState, baseline: Baseline | None, now: float
    ) -> list[Change]:
        """Judge a source by this baseline, or for None by the bundle. Return the alarms' ends."""
        source.baseline = baseline
        return [*source.clear(now, "baseline"), *self.stream.clear(now, "baseline")]

    def end_silent_alarms(self, now: float) -> Iterator[Change]:
        silent = [source for source in self.sources.values() if now - source.seen_at > SILENCE]
        if len(silent) == len(self.sources) and self.stream.since is not None:
            yield from self.stream.clear(now, "silence")
        for source in silent:
            if source.has_alarm:
                yield from source.clear(now, "silence")
            self.places.forget(source.name)

    def _new_alarm(self, source: str | None) -> DriftAlarm:
        label_shares = self.reference.shares[: self.columns.class_count]
        return DriftAlarm(source, self.columns, label_shares, self._settings)

    def _owners(self, names: list[str | None]) -> list[str | None]:
        """Give places to the sources that have earned one, and return each image's source."""
        placed = {n: not (s.baseline or s.has_alarm) for n, s in self.sources.items() if n}
        for name, replaced in self.places.allot(names, placed):
            if replaced:
                del self.sources[replaced]
                self._presumed.pop(replaced, None)
            self.open_source(name)
        return [name if name in self.sources else None for name in names]

    def _relearn(self, names: set[str | None]) -> None:
        for name in names:
            if self.sources[name].relearn(is_drifting=self.alarm_of(name).since is not None):
                self.relearned.add(name)
                # Their blocks hold the unjudged columns against the bundle's reference.
                for alarm in (self.alarm_of(name), self.stream):
                    if alarm.since is None:
                        alarm.forget()

    def _stream_overdispersion(self, conservative: bool) -> Overdispersion:
        """Weigh each source's by its share, since sources that take turns hide their dependence."""
        shares: dict[str | None, float] = defaultdict(float)
        for span in (BLOCK * SPANS).tolist():
            counts = Counter(islice(reversed(self._latest_sources), span))
            for name, count in counts.items():
                shares[name] = max(shares[name], count / min(span, len(self._latest_sources)))
        effects = np.ones_like(self.reference.design_effects)
        limits, variance = np.ones_like(self.reference.shares), np.zeros_like(self.reference.shares)
        for name, share in shares.items():
            source = self.sources.get(name, self.sources[None])  # it may have lost its place
            own = source.reference.overdispersion
            if source.name is not None:
                own = own.at_least(
                    source.alarm.recent.design_effects(conservative, stale=4 * BLOCK)
                )
                own = own.at_least(self._presumed_effect(source) if conservative else 1)
            effects += share * (own.design_effects - 1)
            limits = np.maximum(limits, own.effect_limits)
            variance += share * own.variance
        return Overdispersion(effects, limits, variance, self.columns.of_region)

    def _presumed_effect(self, source: SourceState) -> float:
        count, effect = self._presumed.get(source.name, (0, 1))
        if source.fresh_count - count > min(count // 5, 10):
            count, effect = source.fresh_count, source.alarm.presumed_effect()
            self._presumed[source.name] = count, effect
        return effect

    def _has_dominant_source(self) -> bool:
        least = DOMINANT * len(self._latest_sources)
        top = Counter(self._latest_sources).most_common(1)
        return any(n is not None and n in self.sources and count >= least for n, count in top)


def _grouped(names: list[str | None]) -> dict[str | None, list[int]]:
    groups = defaultdict(list)
    for row, name in enumerate(names):
        groups[name].append(row)
    return groups
