"""What the monitor is told, and what it announces."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, ConfigDict, Field, PositiveInt, model_validator

from poemflow.schemas.strictness import Message, Options

# Stored histograms hold only counts, so a change here needs a new version of their records.
LATENCY_BOUNDS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800)
MAX_WAIT = 365 * 24 * 3600_000  # milliseconds

AlarmKind = Literal["drift", "stuck"]
_BYTES_AS_BASE64 = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class DriftSettings(Options):
    false_alarms: float = Field(
        1.0, gt=0, le=1000, description="False drift alarms allowed in a million images"
    )
    min_change: float = Field(
        0.1,
        ge=0,
        lt=3,
        description="The least change in a share of images that matters, as Cohen's h: "
        "0.1 is from 50% to 55%, or from 1% to 2.2%",
    )
    max_sources: int = Field(64, ge=0, le=1024, description="Sources that are watched one by one")
    stuck_after: int = Field(200, ge=2, description="Like frames in a row that mean a stuck source")


class Histogram(Message):
    counts: Annotated[
        list[int], Field(min_length=len(LATENCY_BOUNDS) + 1, max_length=len(LATENCY_BOUNDS) + 1)
    ] = Field([0] * (len(LATENCY_BOUNDS) + 1), description="For each bound, then above the last")
    seconds: float = 0

    def __add__(self, other: Self) -> Self:
        counts = [mine + theirs for mine, theirs in zip(self.counts, other.counts, strict=True)]
        return type(self)(counts=counts, seconds=self.seconds + other.seconds)


class Counters(Message):
    """Of one batch, or of everything so far."""

    images: int = Field(0, description="Input records, rejected ones too")
    fitted_hits: int = 0
    learned_hits: int = 0
    explained: int = 0
    second_opinions: int = 0
    disagreements: int = Field(0, description="Second opinions that differ from the model")
    corrupt_entries: int = Field(0, description="Skipped in Redis, once by each worker")
    expired: int = Field(0, description="Records that retention removed unread")
    unreadable_observations: int = 0
    misses_by_reason: dict[str, int] = Field({}, description="By the condition that failed")
    rejected_by_code: dict[str, int] = Field({})
    labels: dict[str, int] = Field({}, description="Explanations by predicted label")
    hit_latency: Histogram = Field(default_factory=Histogram)
    miss_latency: Histogram = Field(default_factory=Histogram)

    @property
    def hits(self) -> int:
        return self.fitted_hits + self.learned_hits

    @property
    def misses(self) -> int:
        return sum(self.misses_by_reason.values())

    @classmethod
    def total(cls, parts: Sequence[Counters]) -> Counters:
        totals: dict[str, Any] = {}
        for name, zero in Counters():
            values = [getattr(part, name) for part in parts]
            if isinstance(zero, dict):
                totals[name] = sum(map(Counter, filter(None, values)), Counter())
            else:
                totals[name] = sum(values, zero)
        return Counters(**totals)


class WorkerReport(Message):
    name: str
    role: str
    base_entries: int
    learned_entries: int
    troubles: list[str] = Field([], description="Plain sentences, such as that Redis is down")
    corrupt_entries: int = Field(0, description="New since the last report")
    expired: int = Field(0, description="New since the last report")


class Thumbnail(Message):
    model_config = _BYTES_AS_BASE64

    row: int
    shape: tuple[PositiveInt, PositiveInt, Literal[1, 3]]
    pixels: bytes

    @model_validator(mode="after")
    def _fills_its_shape(self) -> Self:
        if len(self.pixels) != math.prod(self.shape):
            raise ValueError("the pixels do not fill the shape")
        return self


class Crop(Thumbnail):
    box: tuple[int, int, int, int] = Field(description="Left, top, right, bottom in the image")


class SignalRows(Message):
    """The signals of each newly arrived image."""

    model_config = _BYTES_AS_BASE64

    ids: list[str]
    sources: list[str | None]
    waits: list[Annotated[int, Field(ge=0, le=MAX_WAIT)]] = Field(
        description="Milliseconds from publishing to this observation"
    )
    signals: bytes = Field(description="Packed little-endian, one row after another")
    thumbnails: list[Thumbnail] = Field(description="Of a few rows, to show beside an alarm")
    patches: list[Crop] = Field([], description="The parts that are least like their concepts")

    @model_validator(mode="after")
    def _has_whole_rows(self) -> Self:
        if not len(self.ids) == len(self.sources) == len(self.waits) or "" in self.sources:
            raise ValueError("each id needs a wait, and a source that is named or null")
        return self


class Observation(Message):
    """One batch of one worker. It commits together with that batch's outputs."""

    version: Literal[1] = 1
    kind: Literal["observation"] = "observation"
    at: datetime
    bundle: str
    worker: WorkerReport
    counters: Counters
    rows: SignalRows | None = None


class BaselineRequest(Message):
    version: Literal[1] = 1
    kind: Literal["baseline"] = "baseline"
    id: str
    at: datetime
    source: str | None = Field(None, description="Null: every source")
    reset: bool = Field(False, description="Go back to the bundle's reference")
    since: AwareDatetime | None = Field(
        None,
        description="Take all traffic since then. Null: the present regime, and recurring ones",
    )


class BaselineOutcome(Message):
    source: str | None = Field(description="Null: the images that have no watched source")
    done: bool
    message: str


class ConceptChange(Message):
    id: int
    name: str
    change: Literal["grew", "faded"]
    observed: float = Field(description="The share of the latest images that have much of it")
    usual: float = Field(description="That share in the reference")


class DriftEvent(Message):
    version: int = 1
    event: Literal["started", "ended"]
    at: datetime
    bundle: str
    source: str | None = Field(description="Null: the whole stream")
    signals: list[str] = Field(description="What moved, the clearest first; or `stuck`")
    message: str
    example_ids: list[str]
    since: datetime = Field(description="About when the change began")
    concepts: list[ConceptChange] = Field([], description="Those that moved, the clearest first")

    @property
    def kind(self) -> AlarmKind:
        return "stuck" if self.signals == ["stuck"] else "drift"


class UnfamiliarPatch(Message):
    """A part of a recent image that matches none of the model's concepts."""

    id: str = Field(description="Of the image")
    box: tuple[int, int, int, int] = Field(description="Left, top, right, bottom in `input.image`")
    picture: str = Field(description="That part, as a base64 PNG")


class AlarmUpdate(Message):
    at: datetime
    message: str = Field(description="The shares that raised the alarm, among the latest images")


class Alarm(Message):
    """An alarm that is on."""

    version: Literal[1] = 1
    started: DriftEvent
    pictures: dict[str, str] = Field(description="Base64 PNG, for some of the example ids")
    patches: list[UnfamiliarPatch] = Field([])
    latest: AlarmUpdate | None = Field(None, description="Renewed while a drift alarm is on")

    @property
    def current(self) -> DriftEvent:
        """The event that started it, with the latest update at the end of its message."""
        if self.latest is None:
            return self.started
        message = f"{self.started.message} {self.latest.message}"
        return self.started.model_copy(update={"message": message})
