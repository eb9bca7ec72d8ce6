"""A worker process. It drains and ends when its standard input closes, so none is orphaned."""

import gc
import logging
import os
import select
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from poemflow.bundle import Bundle
from poemflow.consumers.factory import RunnerFactory, load_explainer
from poemflow.consumers.runner import RETRY_SECONDS, Runner, WorkerHealth
from poemflow.explainer.explainer import Explainer
from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import ModelUnavailable, PoemflowError
from poemflow.schemas.serving import ROLES, Role, ServeSettings
from poemflow.schemas.strictness import Options
from poemflow.transport.entries import SharedEntries
from poemflow.transport.kafka.broker import KafkaBroker
from poemflow.transport.redis.replicator import RedisReplicator

# The first word of each line that a worker sends back. Any line shows that it is not stuck.
STARTING, READY, WAITING, FAILED = "starting", "ready", "waiting", "failed"
DRAIN_SECONDS = 20


class WorkerConfig(Options):
    """A worker's settings. They hold secrets, so they go down its standard input."""

    name: str
    role: Role
    bundle: Path
    threads: int
    connection: Connection
    settings: ServeSettings


@dataclass(frozen=True)
class WorkerState:
    name: str
    role: Role
    pid: int | None
    ready: bool
    restarts: int


def log_to_stderr(name: str) -> None:
    logging.basicConfig(format=f"%(asctime)s {name} %(levelname)s %(message)s")
    logging.getLogger("poemflow").setLevel(logging.INFO)


class Worker:
    """Runs one role in this process, and reports to the supervisor through a pipe."""

    def __init__(self, config: WorkerConfig, supervisor: int) -> None:
        self.stop = threading.Event()
        self._config = config
        self._supervisor = supervisor
        self._health = WorkerHealth()
        self._last_line = ("", 0)

    def tell_supervisor(self, line: str) -> None:
        if self._last_line != (said := (line, int(time.monotonic()))):  # or once a second
            self._last_line = said
            with suppress(BrokenPipeError):
                os.write(self._supervisor, f"{line}\n".encode())

    def heartbeat(self) -> None:
        self.tell_supervisor(
            WAITING if self._health.trouble else READY if self._health.joined else STARTING
        )

    def run(self) -> None:
        with ExitStack() as cleanup:
            if runner := self._build_runner(cleanup):
                gc.freeze()  # or each full collection walks the libraries and the whole base
                runner.run(self.stop, self.heartbeat)

    def _build_runner(self, cleanup: ExitStack) -> Runner | None:
        config = self._config
        broker = KafkaBroker(config.connection)
        open_consumer = partial(
            broker.consumer, config.role, config.name, config.settings.stall_timeout
        )
        factory = RunnerFactory(
            config.name, config.role, broker, open_consumer, config.settings, self._health
        )
        bundle = Bundle.open(config.bundle)
        if not ROLES[config.role].explains:
            return factory.monitor_runner(bundle)
        if (explainer := self._await_explainer(bundle)) is None:
            return None
        shared = SharedEntries(config.settings.explain.max_learned)
        replicator = RedisReplicator(config.connection, bundle.id, shared)
        cleanup.callback(replicator.close)
        replicator.await_loaded()
        return factory.image_runner(explainer, shared)

    def _await_explainer(self, bundle: Bundle) -> Explainer | None:
        while True:
            try:
                return load_explainer(bundle, self._config.settings, self._config.threads)
            except ModelUnavailable as error:
                self._health.set_model_trouble(error)
                self.heartbeat()
            if self.stop.wait(RETRY_SECONDS):
                return None


def _stop_when_told(stop: threading.Event, signals: int) -> None:
    """On SIGTERM, or when the supervisor closes its end or dies."""
    select.select([sys.stdin, signals], [], [])
    stop.set()
    time.sleep(DRAIN_SECONDS)
    os._exit(1)


def main() -> None:
    config = WorkerConfig.model_validate_json(sys.stdin.buffer.readline())
    log_to_stderr(config.name)
    supervisor = int(sys.argv[1])  # the name that follows is for whoever runs `ps`
    os.set_inheritable(supervisor, False)
    worker = Worker(config, supervisor)
    # Through a pipe: setting an event from a handler could deadlock the thread that it interrupts.
    signals, signalling = os.pipe()
    signal.signal(signal.SIGTERM, lambda *_: os.write(signalling, b"."))
    threading.Thread(target=_stop_when_told, args=[worker.stop, signals], daemon=True).start()
    try:
        worker.run()
    except PoemflowError as error:
        worker.tell_supervisor(f"{FAILED} {' '.join(str(error).split())}")
        sys.exit(1)


if __name__ == "__main__":
    main()
