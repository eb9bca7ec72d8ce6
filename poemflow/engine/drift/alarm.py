"""The drift alarm of one source, or of the whole stream."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from poemflow.engine.arrays import Bools, Doubles, Floats, Ints
from poemflow.engine.drift.changes import (
    Cause,
    Change,
    DriftFindings,
    Ended,
    ExampleImage,
    Shift,
    Started,
)
from poemflow.engine.drift.dependence import RecentImages
from poemflow.engine.drift.reference import Columns
from poemflow.engine.drift.window import (
    BLOCK,
    SPANS,
    Comparison,
    Overdispersion,
    Window,
    evidence_limit,
)
from poemflow.schemas.monitoring import DriftSettings

EXAMPLES = 8
PATCHES = 6
UNFAMILIAR_SHARE = 0.12  # of images, from which patches are shown; the reference has 5%
CONCEPTS = 4  # of each other signal, only the clearest shift is reported
LATEST_SPAN = 1  # of SPANS: the images that an update describes, and examples are chosen from
LATEST = BLOCK * int(SPANS[LATEST_SPAN])
ENDING = 1 / 3  # of the evidence that starts an alarm; the gap keeps it from flapping
RETEST = 5  # images between tests, while only a presumed dependence holds an alarm back

# Given `conservative`, returns what the images' references and sources bring with them.
Inherited = Callable[[bool], Overdispersion]


@dataclass(frozen=True)
class LocatedImages:
    """Fresh images, each located among the regions of its own source's reference."""

    inside: Bools  # (images, regions)
    usual: Floats  # (images, regions) that reference's shares
    inverse_sizes: Floats  # (images,) 1 / that reference's size
    times: Doubles
    published: Doubles
    examples: list[ExampleImage]

    def __getitem__(self, rows: Ints) -> Self:
        arrays = {name: each[rows] for name, each in vars(self).items() if name != "examples"}
        return type(self)(**arrays, examples=[self.examples[row] for row in rows.tolist()])


class DriftAlarm:
    """Tests the latest images after every block, and starts and ends the alarm."""

    def __init__(
        self, source: str | None, columns: Columns, label_shares: Floats, settings: DriftSettings
    ) -> None:
        self.window = Window.empty(len(columns.of_region))
        self.recent = RecentImages(len(columns.names), columns.of_positions)
        self.since: float | None = None  # while the alarm is on
        self._source = source
        self._columns = columns
        self._label_shares = label_shares
        self._min_change = settings.min_change
        self._limit = evidence_limit(len(columns.of_region), settings.false_alarms / 1e6)
        self._candidates: deque[tuple[bytes, ExampleImage]] = deque(maxlen=LATEST)
        self._is_held = False
        self._undescribed = 0  # images since the alarm started, or was last updated
        self._update: tuple[float, DriftFindings] | None = None

    def add(
        self, images: LocatedImages, inherited: Inherited, may_start: bool = True
    ) -> Iterator[Change]:
        """Judge images, which are the last that were added to `recent`."""
        done, count = 0, len(images.times)
        while done < count:
            rows = slice(done, done + min(self.window.room, RETEST if self._is_held else BLOCK))
            done, inside = min(rows.stop, count), images.inside[rows]
            packed = map(bytes, np.packbits(inside, axis=1))
            self._candidates.extend(zip(packed, images.examples[rows], strict=True))
            self._undescribed += len(inside)
            usual, inverse_sizes = images.usual[rows], images.inverse_sizes[rows]
            is_whole = self.window.add(inside, usual, inverse_sizes, images.published[rows][0])
            now, skip = float(images.times[done - 1]), count - done
            if self.since is not None:
                yield from self._test_end(inherited, now, skip) if is_whole else ()
            elif not may_start:
                self._is_held = False
            elif is_whole or self._is_held:
                yield from self._test_start(inherited, now, skip)

    def take_update(self) -> tuple[float, DriftFindings] | None:
        """Return a time and the findings then, if they are newer than those last handed out."""
        update, self._update = self._update, None
        return update if self.since is not None else None

    def presumed_effect(self, skip: int = 0) -> float:
        return self.recent.presumed_effect(self._label_shares, skip)

    def forget(self) -> None:
        """Drop the evidence so far."""
        self.window = Window.empty(len(self._columns.of_region))
        self._candidates.clear()
        self._is_held = False

    def clear(self, now: float, cause: Cause) -> Iterator[Change]:
        """Drop the evidence, and end the alarm if it is on."""
        self.forget()
        if self.since is not None:
            self.since = None
            yield Ended(self._source, "drift", now, cause)

    def _test_start(self, inherited: Inherited, now: float, skip: int) -> Iterator[Change]:
        was_held, self._is_held = self._is_held, False
        if not was_held and self.window.compare(self._min_change).evidence.max() <= self._limit:
            return  # as nearly always for independent images, which so never pay for the rest
        # Traffic that is known to be dependent gets this far at most blocks, and measuring is dear.
        for stale in (self.recent.remeasure_after, BLOCK):
            excess = inherited(True).at_least(self.recent.design_effects(True, skip, stale))
            comparison = self.window.compare(self._min_change, excess)
            if comparison.evidence.max() <= self._limit:
                self._is_held = was_held and self.window.room < BLOCK
                return
        if (presumed := self.presumed_effect(skip)) > 1:
            comparison = self.window.compare(self._min_change, excess.at_least(presumed))
            self._is_held = bool(comparison.evidence.max() <= self._limit)
        if not self._is_held:
            findings = self._findings(comparison, span=None)
            self.since = self.window.onset(findings.shifts[0].region)
            self._undescribed, self._update = 0, None
            examples = self._examples(findings.shifts)
            yield Started(self._source, "drift", now, self.since, examples, findings)

    def _test_end(self, inherited: Inherited, now: float, skip: int) -> Iterator[Change]:
        excess = inherited(False).at_least(self.recent.design_effects(False, skip))
        comparison = self.window.compare(self._min_change, excess)
        if comparison.evidence.max() < ENDING * self._limit:
            self.since = None
            yield Ended(self._source, "drift", now, "recovered")
        elif self._undescribed >= LATEST:
            self._undescribed, self._update = 0, (now, self._findings(comparison, LATEST_SPAN))

    def _findings(self, comparison: Comparison, span: int | None) -> DriftFindings:
        """Return the shifts of the clearest span, with their shares in `span` if given."""
        clearest = int(comparison.evidence.max(axis=1).argmax())
        evidence, span = comparison.evidence[clearest], clearest if span is None else span
        grew = comparison.observed[clearest] > comparison.usual[clearest]
        shifts: dict[tuple[str, int], Shift] = {}
        # Once the alarm is certain, weaker evidence is enough to name what else moved.
        for region in np.argsort(-evidence)[: max((evidence > self._limit / 2).sum(), 1)].tolist():
            signal, index = self._columns.signal_of(region)
            key = signal, index if signal == "concepts" else 0
            if key not in shifts and sum(name == signal for name, _ in shifts) < CONCEPTS:
                shares = (
                    float(comparison.observed[span, region]),
                    float(comparison.usual[span, region]),
                )
                shifts[key] = Shift(signal, index, region, bool(grew[region]), *shares)
        return DriftFindings(int(comparison.sizes[span]), list(shifts.values()), self._unfamiliar())

    def _latest_images(self) -> tuple[Bools, tuple[ExampleImage, ...]]:
        """Return (images, regions) and the examples, the newest first."""
        packed, examples = zip(*reversed(self._candidates), strict=True)
        rows = np.frombuffer(b"".join(packed), np.uint8).reshape(len(packed), -1)
        return np.unpackbits(rows, axis=1).astype(bool), examples

    def _examples(self, shifts: list[Shift]) -> list[ExampleImage]:
        """Return the newest images that show the clearest shift, those with a picture first."""
        inside, examples = self._latest_images()
        shows = np.array([inside[:, shift.region] == shift.grew for shift in shifts])
        pictured = np.array([example.thumbnail is not None for example in examples])
        typical = shows[0] & (shows.sum(axis=0) * 2 > len(shifts))
        best = np.lexsort((-shows.sum(axis=0), ~pictured, ~typical, ~shows[0]))
        return [examples[row] for row in best[:EXAMPLES] if shows[0, row]]

    def _unfamiliar(self) -> list[ExampleImage]:
        """Return the images that match the concepts worst, if there are clearly more than usual."""
        if (region := self._columns.unfamiliar_region()) is None:
            return []
        inside, examples = self._latest_images()
        cuts_passed = inside[:, region : region + 3].sum(axis=1)
        if np.mean(cuts_passed > 0) < UNFAMILIAR_SHARE:
            return []
        worst = [row for row in np.argsort(-cuts_passed, kind="stable") if cuts_passed[row]]
        return [examples[row] for row in worst if examples[row].patch][:PATCHES]
