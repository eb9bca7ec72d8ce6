"""One worker's view of the stream: take a batch, then commit its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from poemflow.schemas.errors import PoemflowError
from poemflow.transport.broker import Record

MAX_BATCH_BYTES = 16 << 20


class AccessDenied(PoemflowError):
    """The broker refuses these credentials, or what they ask to do."""


@dataclass(frozen=True)
class Batch:
    records: Sequence[Record] = ()
    my_turn: bool = True  # false while other workers hold every partition
    took_over: bool = False  # the first batch since the partitions changed hands
    expired: int = 0  # records that retention removed unread, as found on taking over
    lethal: bool = False  # its one record has killed too many workers to be tried again
    more: bool = False  # further records are waiting


class Lane(Protocol):
    """For one thread. After a PoemflowError, close it: a new one resumes from the last commit."""

    def poll(self, count: int, timeout: float) -> Batch | None:
        """Return as soon as there is a record, with at most `count`. None while joining."""

    def commit(self, outputs: Sequence[Record]) -> None:
        """Publish the outputs and mark the last batch as done: both, or neither."""

    def leave(self) -> None:
        """Hand the partitions to other workers, with no blame on an unfinished batch."""

    def close(self) -> None:
        """Drop the connections. Without `leave`, the partitions wait briefly for this worker."""
