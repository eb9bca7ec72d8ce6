"""Follows the monitor's committed state, so that any `serve` process can answer for the pool."""

import logging
import threading
import time
from contextlib import closing
from datetime import UTC, datetime

from poemflow.consumers.monitor.state import State
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.status import Status
from poemflow.transport.broker import Broker, Topic
from poemflow.web.history import History
from poemflow.web.status import status_of

SAMPLE_SECONDS = 1
BACKLOG_KEEPS = 10  # seconds; a broker that hangs must not look like one with no backlog

log = logging.getLogger(__name__)


class Live:
    def __init__(self, broker: Broker) -> None:
        self.history = History()
        self._broker = broker
        self._state: State | None = None
        self._backlog: dict[Topic, int] = {}
        self._backlog_at = 0.0
        self._trouble: str | None = None
        self._loaded = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="live-state", daemon=True)
        self._thread.start()

    def state(self) -> State:
        """Raises until the topic has been read, as counters must never seem to go backwards."""
        self._loaded.wait(2)
        if self._state is None:
            raise PoemflowError(self._trouble or "the monitor's state is still being read")
        return self._state

    def status(self) -> Status:
        state = self.state()
        backlog = self._backlog if time.monotonic() - self._backlog_at < BACKLOG_KEEPS else {}
        return status_of(state, backlog, self._trouble, datetime.now(UTC))

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(2)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._follow()
            except PoemflowError as error:
                if self._trouble is None:
                    log.warning("cannot follow the monitor's state: %s", error)
                self._trouble = f"The monitor's state cannot be read: {error}"
                self._stopping.wait(1)

    def _follow(self) -> None:
        state = State()
        with closing(self._broker.follow("state", start="beginning")) as follower:
            while not (follower.caught_up() or self._stopping.is_set()):
                state.apply(follower.poll(0.1))
            while not self._stopping.is_set():
                if time.monotonic() - self._backlog_at >= SAMPLE_SECONDS:
                    self._backlog, self._backlog_at = self._broker.backlog(), time.monotonic()
                    counters, alarm = state.summary.counters, bool(state.alarms)
                    self.history.add(time.time(), counters, self._backlog, alarm)
                self._state, self._trouble = state, None
                self._loaded.set()
                state.apply(follower.poll(0.2))
