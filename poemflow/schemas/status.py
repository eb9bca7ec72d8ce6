"""What the state topic keeps, and the status that users read."""

from datetime import datetime
from typing import Literal

from pydantic import Field, ValidationError

from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.monitoring import BaselineOutcome, Counters, DriftEvent
from poemflow.schemas.store import StoreStatus
from poemflow.schemas.strictness import Message

WORKER_SILENCE = 30  # seconds; a worker reports at least every 10
UNREADABLE_STATE = (
    "the state topic was written by a newer poemflow, or is damaged; "
    "upgrade, or delete that topic to count from zero"
)


def parse_state[Stored: Message](schema: type[Stored], value: bytes) -> Stored:
    """Parse a record of the state topic. To skip a bad one would be to overwrite it later."""
    try:
        return schema.model_validate_json(value)
    except ValidationError:
        raise PoemflowError(UNREADABLE_STATE) from None


class WorkerStatus(Message):
    name: str
    role: str
    bundle: str
    base_entries: int
    learned_entries: int
    troubles: list[str]
    seen_at: datetime


class SourceStatus(Message):
    name: str | None = Field(description="Null: the images that have no watched source")
    images: int = Field(description="Judged for drift; repeated frames are left out")
    repeats: int
    baseline_images: int | None = Field(description="Null: judged against the bundle's reference")
    baseline_seconds: float | None = Field(None, description="From its first image to its last")
    baseline_varies: list[str] = Field(
        [], description="Signals that differ between the baseline's regimes, such as day and night"
    )
    relearning: int | None = Field(
        None,
        description="After a change of bundle: the images still needed until the baseline covers "
        "the model's signals again",
    )
    dependence: float = Field(
        1, description="How many neighbouring images count as one, in the signal where most do"
    )


class SourcePlaces(Message):
    """Only sources with a place have alarms of their own. The busiest get one."""

    limit: int = Field(description="`--max-sources`")
    taken: int
    full: bool = Field(description="Every place is taken, and lately a source has found none")


class Summary(Message):
    """What the monitor commits with every batch."""

    version: Literal[1] = 1
    at: datetime | None = None
    bundle: str | None = Field(None, description="The one whose images are judged for drift")
    counters: Counters = Field(default_factory=Counters)
    images_by_bundle: dict[str, int] = Field({})
    recent_hit_rate: float | None = None
    alarms_started: int = 0
    workers: list[WorkerStatus] = Field([])
    sources: list[SourceStatus] = Field([])
    places: SourcePlaces | None = None
    baselines: dict[str, list[BaselineOutcome]] = Field({}, description="By recent request's id")


class Position(Message):
    """How far a role has come in one partition. Unlike a group's offset, it does not expire."""

    version: Literal[1] = 1
    topic_id: str
    offset: int


class Replayed(Message):
    """Rejections that `replay` has sent in again."""

    version: Literal[1] = 1
    topic_id: str
    places: list[tuple[int, int]] = Field(description="The partition and offset of each")


class DriftStatus(Message):
    active: bool
    alarms: int = Field(description="How many have ever started")
    current: list[DriftEvent]
    bundle: str | None
    sources: list[SourceStatus]
    places: SourcePlaces | None = Field(None, description="Null until a monitor has said")


class Status(Message):
    images: int = Field(description="Input records, rejected ones too")
    hits: int
    misses: int
    explained: int
    rejected: int
    hit_rate: float | None = Field(description="Hits among hits and misses")
    recent_hit_rate: float | None = Field(description="Over about the last 1,000 images")
    base_entries: int
    learned_entries: int
    backlog: dict[str, int | None] = Field(description="Null while Kafka cannot be asked")
    drift: DriftStatus
    counters: Counters
    images_by_bundle: dict[str, int]
    workers: list[WorkerStatus]
    troubles: list[str]
    store: StoreStatus | None = Field(None, description="That of the `serve` which answers")
    updated_at: datetime | None = Field(description="When the monitor last committed")
