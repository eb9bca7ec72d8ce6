"""A worker process. It drains and ends when its standard input closes, so none is orphaned."""

import gc
import os
import select
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial

from poemflow.bundle import Bundle
from poemflow.consumers.assembly import Assembly, load_explainer
from poemflow.consumers.health import Health
from poemflow.consumers.logs import log_to_stderr
from poemflow.consumers.plan import DRAIN_SECONDS, FAILED, READY, STARTING, WAITING, Plan
from poemflow.consumers.runner import RETRY_SECONDS, Runner
from poemflow.explainer.explainer import Explainer
from poemflow.schemas.errors import ModelUnavailable, PoemflowError
from poemflow.transport.entries import SharedEntries
from poemflow.transport.kafka.broker import KafkaBroker
from poemflow.transport.redis.link import RedisLink


class Worker:
    def __init__(self, plan: Plan, supervisor: int) -> None:
        self.stop = threading.Event()
        self._plan = plan
        self._supervisor = supervisor
        self._health = Health()
        self._said = ("", 0)

    def say(self, line: str) -> None:
        if self._said != (said := (line, int(time.monotonic()))):  # or once a second
            self._said = said
            with suppress(BrokenPipeError):
                os.write(self._supervisor, f"{line}\n".encode())

    def beat(self) -> None:
        self.say(WAITING if self._health.trouble else READY if self._health.joined else STARTING)

    def run(self) -> None:
        with ExitStack() as cleanup:
            if runner := self._assemble(cleanup):
                gc.freeze()  # or each full collection walks the libraries and the whole base
                runner.run(self.stop, self.beat)

    def _assemble(self, cleanup: ExitStack) -> Runner | None:
        plan = self._plan
        broker = KafkaBroker(plan.connection)
        open_lane = partial(broker.lane, plan.role, plan.name, plan.settings.stall_timeout)
        assembly = Assembly(plan.name, broker, open_lane, plan.settings, self._health)
        bundle = Bundle.open(plan.bundle)
        if plan.role == "monitor":
            return assembly.monitor_runner(bundle)
        if (explainer := self._await_explainer(bundle)) is None:
            return None
        shared = SharedEntries(plan.settings.explain.max_learned)
        link = RedisLink(plan.connection, bundle.id, shared)
        cleanup.callback(link.close)
        link.await_first_reading()
        return assembly.image_runner(plan.role, explainer, shared)

    def _await_explainer(self, bundle: Bundle) -> Explainer | None:
        while True:
            try:
                return load_explainer(bundle, self._plan.settings, self._plan.threads)
            except ModelUnavailable as error:
                self._health.set_trouble(f"Images are waiting for the model: {error}")
                self.beat()
            if self.stop.wait(RETRY_SECONDS):
                return None


def _stop_when_told(stop: threading.Event, signals: int) -> None:
    """On SIGTERM, or when the supervisor closes its end or dies."""
    select.select([sys.stdin, signals], [], [])
    stop.set()
    time.sleep(DRAIN_SECONDS)
    os._exit(1)


def main() -> None:
    plan = Plan.model_validate_json(sys.stdin.buffer.readline())
    log_to_stderr(plan.name)
    supervisor = int(sys.argv[1])  # the name that follows is for whoever runs `ps`
    os.set_inheritable(supervisor, False)
    worker = Worker(plan, supervisor)
    # Through a pipe: setting an event from a handler could deadlock the thread that it interrupts.
    signals, signalling = os.pipe()
    signal.signal(signal.SIGTERM, lambda *_: os.write(signalling, b"."))
    threading.Thread(target=_stop_when_told, args=[worker.stop, signals], daemon=True).start()
    try:
        worker.run()
    except PoemflowError as error:
        worker.say(f"{FAILED} {' '.join(str(error).split())}")
        sys.exit(1)


if __name__ == "__main__":
    main()
