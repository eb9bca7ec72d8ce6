"""The interfaces that Kafka, and the queues that stand in for it, implement."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.explanation import Origin
from poemflow.schemas.serving import Topic

Headers = Sequence[tuple[str, bytes | None]]
Start = Literal["beginning", "end"] | datetime

RECORD_OVERHEAD = 128
MAX_MESSAGE_BYTES = 10 << 20  # room for the largest image record and the headers that it gains
MAX_POLL_RECORDS = 1000
MAX_BATCH_BYTES = 16 << 20
MAX_SILENCE_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Record:
    """A Kafka record. `topic` lacks the prefix; `origin` and `timestamp` are set on reading."""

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


@dataclass(frozen=True)
class Extent:
    """The offsets that a topic holds, by partition."""

    identity: str  # its name and id; one that is created again has another
    first: dict[int, int]
    end: dict[int, int]

    def newest(self, count: int) -> dict[int, int]:
        """Return the offsets that lie `count` before the end of each partition, or at its start."""
        return {part: max(self.first[part], end - count) for part, end in self.end.items()}

    def beyond(self, offsets: Mapping[int, int]) -> int:
        """Return how many offsets it holds from these on."""
        starts = {part: max(first, offsets.get(part, 0)) for part, first in self.first.items()}
        return sum(max(0, end - starts[part]) for part, end in self.end.items())


class TopicChanged(PoemflowError):
    """A topic that was in use has been deleted, created again or given more partitions."""


class TopicReader(Protocol):
    """Reads committed records outside any group. For one thread at a time."""

    def poll(self, timeout: float) -> list[Record]:
        """Return as soon as there are records, or with none after `timeout` seconds.

        Raises TopicChanged once for each change. Polled again, it reads the new topic whole.
        """

    def caught_up(self) -> bool:
        """Whether everything committed before this reader was opened has been read."""

    def is_past(self, record: Record) -> bool:
        """Whether this record was there before this reader was opened."""

    def position(self) -> dict[int, int]:
        """Return the next offset in each partition, for a reader of one topic."""

    def seek(self, offsets: Mapping[int, int]) -> None:
        """Move these partitions there, or to their oldest record, for a reader of one topic."""

    def close(self) -> None: ...


def read_history(reader: TopicReader) -> Iterator[Record]:
    """Yield every record that was there when `reader` was opened, and close it."""
    with closing(reader):
        heard_at = time.monotonic()
        while not reader.caught_up():
            if records := reader.poll(0.5):
                yield from filter(reader.is_past, records)
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > MAX_SILENCE_SECONDS:
                raise PoemflowError(
                    f"Kafka sent nothing for {MAX_SILENCE_SECONDS} s, short of the topic's end; "
                    "is it down, or has some producer left a transaction open?"
                )


class Broker(Protocol):
    """Sends and reads records, from any thread. Failures are raised as PoemflowError."""

    def send(self, records: Iterable[Record]) -> None:
        """Return once every record is confirmed. Memory stays bounded, however many there are."""

    def follow(self, *topics: Topic, start: Start = "end") -> TopicReader:
        """Open a reader of these topics. Its position is fixed by the time this returns."""

    def extent(self, topic: Topic) -> Extent: ...

    def backlog(self) -> dict[Topic, int]:
        """How many records each role's input topic holds unanswered, if it exists."""

    def troubles(self) -> list[str]:
        """Sentences that name the topics that are missing, or would not outlive a broker."""

    def capacity(self, topic: Topic) -> int:
        """The largest `Record.size` that the topic takes."""

    def close(self) -> None: ...


def read_state(broker: Broker) -> Iterator[Record]:
    """Return every record that the state topic holds now, the oldest first."""
    return read_history(broker.follow("state", start="beginning"))


class AccessDenied(PoemflowError):
    """The broker refuses these credentials, or what they ask to do."""


@dataclass(frozen=True)
class PollResult:
    """A batch of records, and the consumer's place in its group."""

    records: Sequence[Record] = ()
    assigned: bool = True  # false while other workers hold every partition
    rebalanced: bool = False  # the first batch since the partitions changed hands
    expired: int = 0  # records that retention removed unread, as found on taking over
    poison_pill: bool = False  # its one record has killed too many workers to be tried again
    more: bool = False  # further records are waiting


class TransactionalConsumer(Protocol):
    """A member of a role's group, which commits a batch's outputs and offsets together.

    For one thread. After a PoemflowError, close it: a new one resumes from the last commit.
    """

    def poll(self, count: int, timeout: float) -> PollResult | None:
        """Return as soon as there is a record, with at most `count`. None while joining."""

    def commit(self, outputs: Sequence[Record]) -> None:
        """Publish the outputs and mark the last batch as done: both, or neither."""

    def leave(self) -> None:
        """Hand the partitions to other workers, with no blame on an unfinished batch."""

    def close(self) -> None:
        """Drop the connections. Without `leave`, the partitions wait briefly for this worker."""
