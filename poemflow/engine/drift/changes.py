"""What goes into the drift detector, and the changes in its alarms that come out."""

from dataclasses import dataclass
from typing import Literal

from poemflow.engine.arrays import Doubles, Pixels
from poemflow.engine.drift.signals import Signals
from poemflow.engine.method import Box
from poemflow.schemas.monitoring import AlarmKind

Cause = Literal["recovered", "baseline", "silence", "bundle"]


@dataclass(frozen=True, slots=True)
class ExampleImage:
    id: str
    thumbnail: Pixels | None = None  # (height, width, channels)
    patch: tuple[Box, Pixels] | None = None  # the part that is least like its concept


@dataclass(frozen=True)
class ObservedImages:
    """Images in the order in which they came."""

    signals: Signals
    sources: list[str | None]
    times: Doubles  # (images,) when each was seen, in seconds since the epoch
    published: Doubles  # dates a change; far earlier under a backlog
    examples: list[ExampleImage]


@dataclass(frozen=True)
class Shift:
    """A signal's clearest change: the share of images in one region, now and in the reference."""

    signal: str
    index: int  # within the signal: the label, or the concept
    region: int
    grew: bool
    observed: float
    usual: float


@dataclass(frozen=True)
class DriftFindings:
    """What has moved in the latest images, the clearest first."""

    images: int
    shifts: list[Shift]
    unfamiliar: list[ExampleImage]  # with a patch that matches no concept


@dataclass(frozen=True)
class Started:
    source: str | None  # None: the whole stream
    kind: AlarmKind
    at: float
    since: float
    examples: list[ExampleImage]
    findings: DriftFindings | None = None  # of a drift alarm


@dataclass(frozen=True)
class Ended:
    source: str | None
    kind: AlarmKind
    at: float
    cause: Cause


Change = Started | Ended
