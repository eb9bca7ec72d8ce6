"""Runs the drift detector for one bundle, and turns what it finds into records."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from poemflow.artefacts.concepts import NamedConcepts
from poemflow.bundle import Bundle
from poemflow.consumers.monitor import state
from poemflow.consumers.monitor.baselines import source_status, take_baseline
from poemflow.consumers.monitor.events import (
    DisplayNames,
    ended_event,
    started_alarm,
    updated_alarm,
)
from poemflow.engine.drift import checkpoint
from poemflow.engine.drift.changes import Change, Ended, ObservedImages, Started
from poemflow.engine.drift.detector import Detector
from poemflow.engine.drift.signals import Signals
from poemflow.engine.drift.source import UNSTUCK_AFTER, SourceState
from poemflow.schemas.monitoring import Alarm, BaselineOutcome, BaselineRequest, DriftSettings
from poemflow.schemas.status import SourcePlaces, SourceStatus
from poemflow.transport.broker import Record

# Windows are too large to store with every batch. They are stored with every alarm and baseline,
# and otherwise this often, so a crash costs a minute's evidence at most and never an event.
CHECKPOINT_SECONDS = 60
CHECKPOINTS_AT_ONCE = 4


@dataclass(frozen=True)
class MonitoredBundle:
    """What the monitor needs of a bundle."""

    id: str
    classes: Sequence[str]
    reference: Signals
    geometry: str  # how images become the model's pixels
    concepts: NamedConcepts | None = None

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        manifest, concepts = bundle.manifest, NamedConcepts(bundle)
        geometry = manifest.model.geometry.model_dump_json(exclude_defaults=True)
        return cls(bundle.id, manifest.classes, bundle.reference_signals(), geometry, concepts)

    def names(self) -> DisplayNames:
        """Return the names of the classes, and of the concepts as users have last given them."""
        if self.concepts is None:
            return DisplayNames(self.classes, [])
        self.concepts.refresh()
        return DisplayNames(self.classes, [profile.name for profile in self.concepts.profiles])


class DriftTracker:
    """Feeds the detector, and collects its events, alarms and checkpoints as records."""

    def __init__(self, bundle: MonitoredBundle, settings: DriftSettings) -> None:
        self._detector = Detector(bundle.reference, len(bundle.classes), settings)
        self._bundle = bundle
        self._alarms: dict[str, Alarm] = {}
        self._outbox: list[Record] = []
        self._urgent: set[str | None] = set()  # sources to store with the next records
        self._stored: dict[str | None, tuple[float, float]] = {}  # when, and its `seen_at` then

    def restore(self, stored: state.State, checkpoints: Mapping[str, bytes], now: float) -> None:
        """Take up this bundle's checkpoints. Another's baselines carry over, and its alarms end."""
        own, previous, detector = self._bundle.id, stored.summary.bundle, self._detector
        if stream := checkpoints.get(state.stream_key(own)):
            checkpoint.load_window(detector.stream, state.read_checkpoint(stream))
        for name, arrays, history in state.read_sources(own, checkpoints):
            checkpoint.load_source(detector.open_source(name), arrays, history)
            self._stored[name] = (now, detector.sources[name].seen_at)
        if previous is not None and previous != own:
            for name, arrays, history in state.read_sources(previous, checkpoints):
                self._carry_over(name, arrays, history, now)
        if previous != own:  # the previous bundle's checkpoints stay, for a roll-back
            older = (k for k in checkpoints if state.bundle_of(k) not in (own, previous))
            self._outbox += [state.state_record(key, None) for key in older]
        detector.resume()

        self._alarms = dict(stored.alarms)
        for event in [alarm.started for alarm in stored.alarms.values()]:
            if event.bundle != own:
                self._publish([Ended(event.source, event.kind, now, "bundle")])
            elif event.kind == "stuck":
                detector.open_source(event.source).stuck_for = UNSTUCK_AFTER
            else:
                detector.alarm_of(event.source).since = event.since.timestamp()

    def see(self, images: ObservedImages) -> int:
        """Test the images for drift, and return how many alarms started."""
        changes = self._detector.see(images)
        self._publish(changes)
        return sum(isinstance(change, Started) for change in changes)

    def end_silent_alarms(self, now: float) -> None:
        self._publish(self._detector.end_silent_alarms(now))

    def set_baselines(self, request: BaselineRequest) -> list[BaselineOutcome]:
        sources = self._detector.sources
        if request.source is None:
            chosen = (
                s for s in sources.values() if s.fresh_count or (request.reset and s.baseline)
            )
            return [self._set_baseline(source, request) for source in chosen]
        if request.source not in sources:
            message = "is not watched: no image has named it, or --max-sources left it no place"
            return [BaselineOutcome(source=request.source, done=False, message=message)]
        return [self._set_baseline(sources[request.source], request)]

    def sources(self) -> list[SourceStatus]:
        sources = self._detector.sources.values()
        return [
            source_status(source) for source in sources if source.fresh_count or source.baseline
        ]

    def places(self) -> SourcePlaces:
        places, taken = self._detector.places, len(self._detector.sources) - 1
        return SourcePlaces(limit=places.limit, taken=taken, full=places.has_refused)

    def take_records(self, now: float) -> list[Record]:
        """Return the events and the state that have not been handed out yet."""
        self._update_alarms()
        bundle, sources = self._bundle.id, self._detector.sources
        records, self._outbox = self._outbox, []
        for name in self._stored.keys() - sources.keys():
            keys = state.source_key(bundle, name), state.history_key(bundle, name)
            records += [state.state_record(key, None) for key in keys]
            del self._stored[name]
        self._urgent |= self._detector.relearned
        due = []
        for name, source in sources.items():
            stored_at, seen_at = self._stored.setdefault(name, (0, 0))
            if source.seen_at != seen_at and now - stored_at >= CHECKPOINT_SECONDS:
                due.append(name)
        if due or self._urgent:
            arrays = checkpoint.save_window(self._detector.stream)
            records.append(state.state_record(state.stream_key(bundle), arrays))
        for name in {*due[:CHECKPOINTS_AT_ONCE], *self._urgent} & sources.keys():
            records += self._save(sources[name])
            self._stored[name] = (now, sources[name].seen_at)
        self._urgent.clear()
        self._detector.relearned.clear()
        return records

    def _save(self, source: SourceState) -> Iterable[Record]:
        bundle, name = self._bundle, source.name
        yield state.state_record(state.source_key(bundle.id, name), checkpoint.save_source(source))
        if not source.history.is_saved or (source.baseline and name in self._urgent):
            history = checkpoint.save_history(source, bundle.geometry)
            yield state.state_record(state.history_key(bundle.id, name), history)
            source.history.is_saved = True

    def _carry_over(
        self, name: str | None, arrays: checkpoint.Arrays, history: checkpoint.Arrays, now: float
    ) -> None:
        """Give a source what still holds of its baseline under the previous bundle."""
        if not (baseline := checkpoint.load_baseline(arrays, history)):
            return
        source = self._detector.open_source(name)
        if source.baseline is None:  # after a roll-back it has its own
            source.inherit(baseline, checkpoint.comparable_columns(history, self._bundle.geometry))
            source.seen_at = now
            self._detector.stream.forget()
            self._urgent.add(name)

    def _set_baseline(self, source: SourceState, request: BaselineRequest) -> BaselineOutcome:
        baseline, message = None, "is judged by the bundle"
        if not request.reset:
            onset = self._detector.alarm_of(source.name).since
            baseline, message = take_baseline(source, onset, request.since)
            if baseline is None:
                return BaselineOutcome(source=source.name, done=False, message=message)
        self._publish(self._detector.set_baseline(source, baseline, request.at.timestamp()))
        self._urgent.add(source.name)
        return BaselineOutcome(source=source.name, done=True, message=message)

    def _update_alarms(self) -> None:
        for key, alarm in self._alarms.items():
            event = alarm.started
            if event.kind != "drift":
                continue
            if update := self._detector.alarm_of(event.source).take_update():
                self._alarms[key] = updated_alarm(alarm, *update, self._bundle.names())
                self._outbox.append(state.state_record(key, self._alarms[key]))

    def _publish(self, changes: Iterable[Change]) -> None:
        for change in changes:
            key = state.alarm_key(change.kind, change.source)
            if isinstance(change, Started):
                self._alarms[key] = started_alarm(change, self._bundle.id, self._bundle.names())
                event = self._alarms[key].started
            else:
                event = ended_event(self._alarms.pop(key), change)
            source = change.source.encode() if change.source else None
            self._outbox.append(Record("drift", event.model_dump_json().encode(), source))
            self._outbox.append(state.state_record(key, self._alarms.get(key)))
            self._urgent.add(change.source)
