"""Workers as threads of this process, over queues in memory."""

import logging
import os
import threading
import time
from functools import partial

from poemflow.bundle import Bundle
from poemflow.consumers.assembly import Assembly, load_explainer
from poemflow.consumers.health import Health
from poemflow.consumers.plan import WorkerState
from poemflow.consumers.reporting import ImageRole
from poemflow.consumers.runner import Runner
from poemflow.schemas.serving import Role, ServeSettings
from poemflow.transport.entries import SharedEntries
from poemflow.transport.memory import MemoryBroker

log = logging.getLogger(__name__)


class ThreadWorker:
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
            self._runner.run(self._stop, self._beat)
        except Exception as error:
            log.exception("The %s worker failed", self._role)
            self.failure = f"the {self._role} worker failed: {error!r}"
            self._broker.close()  # or publishers would wait for ever
            self.started.set()

    def _beat(self) -> None:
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
    def assembly(role: Role) -> Assembly:
        return Assembly(role, broker, partial(broker.lane, role), settings, Health())

    roles: tuple[ImageRole, ...] = ("explain", "abele")
    explainers = {role: load_explainer(bundle, settings, threads) for role in roles}
    shared = SharedEntries(settings.explain.max_learned)
    runners: dict[Role, Runner] = {
        role: assembly(role).image_runner(role, explainer, shared)
        for role, explainer in explainers.items()
    }
    runners["monitor"] = assembly("monitor").monitor_runner(bundle)
    return [ThreadWorker(role, runner, broker) for role, runner in runners.items()]
