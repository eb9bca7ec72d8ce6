"""Worker processes, each restarted when it dies or stalls."""

import json
import logging
import os
import select
import subprocess
import sys
import threading
import time
from contextlib import suppress
from io import FileIO
from typing import Any

from pydantic import SecretStr

from poemflow.consumers.process import (
    DRAIN_SECONDS,
    FAILED,
    READY,
    STARTING,
    WAITING,
    WorkerConfig,
    WorkerState,
)

log = logging.getLogger(__name__)

COMMAND = (sys.executable, "-P", "-m", "poemflow.consumers.process")
MAX_EARLY_DEATHS = 7
MAX_RESTART_DELAY = 10
MIN_START_SECONDS = 120  # loading a large model may take longer than a batch may
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class ProcessWorker:
    """Keeps one worker process running. Each restart has the same name in Kafka."""

    def __init__(self, config: WorkerConfig) -> None:
        self.failure: str | None = None  # why it could not start at all
        self.started = threading.Event()  # it works, waits for something, or has failed
        self._config = config
        self._process: subprocess.Popen[bytes] | None = None
        self._last_line = STARTING
        self._restarts = 0
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._keep_alive, name=config.name, daemon=True)
        self._thread.start()

    def state(self) -> WorkerState:
        pid = self._process.pid if self._process else None
        config = self._config
        return WorkerState(config.name, config.role, pid, self._last_line == READY, self._restarts)

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
            self._ask_to_stop()

    def join(self, deadline: float) -> None:
        self._thread.join(max(0, deadline - time.monotonic()))
        if process := self._process:
            log.warning("%s did not drain in %d s; killing it", self._config.name, DRAIN_SECONDS)
            process.kill()
        self._thread.join()

    def _keep_alive(self) -> None:
        delay = 0.0
        while not self._stopping.wait(delay):
            try:
                cause, worked = self._run_once()
            except OSError as error:
                cause, worked = f"it could not be started: {error}", False
            if self._stopping.is_set():
                return
            # A death alone does not stop `serve` at once: a record may kill a worker this early.
            if not self.started.is_set() and (
                self._last_line.startswith(FAILED) or self._restarts > MAX_EARLY_DEATHS
            ):
                self.failure = cause
                self.started.set()
                return
            self._last_line = STARTING
            self._restarts += 1
            delay = 0 if worked else min(2 * delay + 0.05, MAX_RESTART_DELAY)
            log.warning("Restarting %s: %s", self._config.name, cause)

    def _run_once(self) -> tuple[str, bool]:
        """Return why the process ended, and whether it had got as far as working."""
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb", buffering=0) as lines:
            with os.fdopen(writing, "wb"):
                process = self._spawn(writing)
            stalled, worked = self._listen(lines)
        if stalled:
            process.kill()
        status = process.wait()
        with self._lock:
            self._ask_to_stop()
            self._process = None
        if self._last_line.startswith(FAILED):
            return self._last_line.removeprefix(FAILED).strip(), False
        if stalled:
            return (
                f"it made no progress for {self._silence_limit(worked):g} s (--stall-timeout)",
                worked,
            )
        return f"signal {-status}" if status < 0 else f"exit status {status}", worked

    def _listen(self, lines: FileIO) -> tuple[bool, bool]:
        """Read until the process ends or falls silent. Return (fell silent, had got to work)."""
        worked = False
        while select.select([lines], [], [], self._silence_limit(worked))[0]:
            if not (line := lines.readline()):
                return False, worked
            self._last_line = line.decode().strip()
            worked |= self._last_line == READY
            if self._last_line in (READY, WAITING):
                self.started.set()
        return True, worked

    def _silence_limit(self, worked: bool) -> float:
        return max(self._config.settings.stall_timeout, 0 if worked else MIN_START_SECONDS)

    def _ask_to_stop(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def _spawn(self, pipe: int) -> subprocess.Popen[bytes]:
        threads = dict.fromkeys(THREAD_VARIABLES, str(self._config.threads))
        with self._lock:
            self._process = process = subprocess.Popen(
                [*COMMAND, str(pipe), self._config.name],
                stdin=subprocess.PIPE,
                bufsize=0,
                pass_fds=[pipe],
                env=os.environ | threads,
                start_new_session=True,  # Ctrl-C reaches the supervisor alone
            )
            assert process.stdin is not None
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps(self._config.model_dump(), default=_reveal).encode())
                process.stdin.write(b"\n")
            if self._stopping.is_set():
                self._ask_to_stop()
        return process


def _reveal(value: Any) -> Any:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    return sorted(value) if isinstance(value, frozenset) else str(value)
