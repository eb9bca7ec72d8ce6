"""What the rest of poemflow asks of Kafka, or of the queues that stand in for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from poemflow.schemas.explanation import Origin
from poemflow.schemas.serving import Role

Topic = Literal[
    "images", "abele", "explanations", "rejected", "replies", "observations", "drift", "state"
]

Headers = Sequence[tuple[str, bytes | None]]
Start = Literal["beginning", "end"] | datetime

RECORD_OVERHEAD = 128
MAX_MESSAGE_BYTES = 10 << 20  # room for the largest image record and the headers that it gains
MAX_POLL_RECORDS = 1000
INPUT_OF: dict[Role, Topic] = {"explain": "images", "abele": "abele", "monitor": "observations"}


@dataclass(frozen=True, slots=True)
class Record:
    """`topic` lacks the prefix. Only a record that was read has an origin and a timestamp."""

    topic: Topic
    value: bytes | None
    key: bytes | None = None
    headers: Headers = ()
    origin: Origin | None = None
    timestamp: float | None = None  # seconds since the epoch

    def header(self, name: str) -> bytes | None:
        """The last value under this name, as Kafka's own clients read it."""
        return next((value for key, value in reversed(self.headers) if key == name), None)

    @property
    def size(self) -> int:
        """An upper bound on the bytes that a batch of this record alone takes on the wire."""
        headers = sum(len(key.encode()) + len(value or b"") + 10 for key, value in self.headers)
        return len(self.value or b"") + len(self.key or b"") + headers + RECORD_OVERHEAD


class Follower(Protocol):
    """Reads committed records outside any group. For one thread at a time."""

    def poll(self, timeout: float) -> list[Record]:
        """Return as soon as there are records, or with none after `timeout` seconds."""

    def caught_up(self) -> bool:
        """Whether everything committed before this follower was opened has been read."""

    def is_past(self, record: Record) -> bool:
        """Whether this record was there before this follower was opened."""

    def rewind(self, count: int) -> None:
        """Move to about `count` records before the present end of each partition."""

    def close(self) -> None: ...


class Broker(Protocol):
    """Safe to share between threads. Failures are raised as PoemflowError."""

    def send(self, records: Iterable[Record]) -> None:
        """Return once every record is confirmed. Memory stays bounded, however many there are."""

    def follow(self, *topics: Topic, start: Start = "end") -> Follower:
        """The position is fixed by the time this returns."""

    def backlog(self) -> dict[Topic, int]:
        """How many records each role's input topic holds that are not yet answered."""

    def capacity(self, topic: Topic) -> int:
        """The largest `Record.size` that the topic takes."""

    def close(self) -> None: ...
