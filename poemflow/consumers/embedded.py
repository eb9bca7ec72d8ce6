"""Workers as threads of this process, over queues in memory."""

import logging
import os
import threading
import time
from functools import partial

from poemflow.bundle import Bundle
from poemflow.consumers.factory import RunnerFactory, load_explainer
from poemflow.consumers.process import WorkerState
from poemflow.consumers.runner import Runner, WorkerHealth
from poemflow.schemas.serving import ROLES, Role, ServeSettings
from poemflow.transport.entries import SharedEntries
from poemflow.transport.memory import MemoryBroker

log = logging.getLogger(__name__)


class ThreadWorker:
    """Runs one role on a thread. Unlike a process, it is not restarted when it fails."""

    def __init__(self, role: Role, runner: Runner, broker: MemoryBroker) -> None:
        self.failure: str | None = None
        self.started = threading.Event()
        self._role = role
        self._runner = runner
        self._broker = broker
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=role, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        try:
            self._runner.run(self._stop, self._heartbeat)
        except Exception as error:
            log.exception("The %s worker failed", self._role)
            self.failure = f"the {self._role} worker failed: {error!r}"
            self._broker.close()  # or publishers would wait for ever
            self.started.set()

    def _heartbeat(self) -> None:
        if self._runner.health.joined or self._runner.health.trouble:
            self.started.set()

    def state(self) -> WorkerState:
        ready = self._runner.health.ready and not self.failure
        return WorkerState(self._role, self._role, os.getpid(), ready, restarts=0)

    def stop(self) -> None:
        self._stop.set()

    def join(self, deadline: float) -> None:
        self._thread.join(max(0, deadline - time.monotonic()))


def start_threads(
    bundle: Bundle, broker: MemoryBroker, settings: ServeSettings, threads: int
) -> list[ThreadWorker]:
    """Start one worker of each role, once all of them have been built."""
    shared, runners = SharedEntries(settings.explain.max_learned), {}
    for role, spec in ROLES.items():
        open_consumer = partial(broker.consumer, role)
        factory = RunnerFactory(role, role, broker, open_consumer, settings, WorkerHealth())
        if spec.explains:
            runners[role] = factory.image_runner(load_explainer(bundle, settings, threads), shared)
        else:
            runners[role] = factory.monitor_runner(bundle)
    return [ThreadWorker(role, runner, broker) for role, runner in runners.items()]
