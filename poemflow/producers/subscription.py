"""A reader of explanations."""

from collections import deque
from typing import Self

from poemflow.schemas.explanation import Explanation
from poemflow.transport.broker import Follower


class Subscription:
    """An endless iterator of committed explanations, for one thread."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._unread: deque[bytes] = deque()

    def poll(self, timeout: float = 1.0) -> list[bytes]:
        """Those that have come, as unparsed JSON; none if none comes in `timeout` seconds."""
        if self._unread:
            values, self._unread = list(self._unread), deque()
            return values
        return [record.value for record in self._follower.poll(timeout) if record.value]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Explanation:
        while not self._unread:
            self._unread = deque(self.poll())
        return Explanation.model_validate_json(self._unread.popleft())

    def close(self) -> None:
        self._follower.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
