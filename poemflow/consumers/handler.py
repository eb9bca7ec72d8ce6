"""What a runner asks of the code that it runs."""

from collections.abc import Sequence
from typing import Protocol

from poemflow.transport.broker import Record


class Handler(Protocol):
    """Turns a batch of records into records, which commit together with the batch's offsets."""

    def resume(self) -> None:
        """Forget whatever was not committed. Called on taking over, and after a failed commit."""

    def handle(self, records: Sequence[Record]) -> list[Record]:
        """Also called with no records, a few times a second, while this worker has its turn."""
