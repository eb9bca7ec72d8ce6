"""Putting a worker of each role together, the same way in a process and in a thread."""

from collections.abc import Callable
from dataclasses import dataclass

from poemflow.bundle import Bundle
from poemflow.consumers.health import Health
from poemflow.consumers.images import ImageHandler
from poemflow.consumers.learning import Learning
from poemflow.consumers.pace import BatchSizer, Pace
from poemflow.consumers.reporting import ImageRole, Reporter
from poemflow.consumers.runner import Runner
from poemflow.explainer.explainer import Explainer
from poemflow.schemas.serving import Role, ServeSettings
from poemflow.transport.broker import Broker
from poemflow.transport.entries import SharedEntries
from poemflow.transport.lane import Lane

PACES: dict[Role, Pace] = {
    "explain": Pace(max_records=256, seconds=0.2),
    "abele": Pace(max_records=32, seconds=0.1),
    "monitor": Pace(max_records=5000, seconds=1, pause=0.25),  # it saves its state each batch
}


def load_explainer(bundle: Bundle, settings: ServeSettings, threads: int) -> Explainer:
    options = dict(settings.explain)
    return Explainer.load(bundle, settings.model, threads, settings.device, **options)


@dataclass(frozen=True)
class Assembly:
    name: str
    broker: Broker
    open_lane: Callable[[], Lane]
    settings: ServeSettings
    health: Health

    def image_runner(self, role: ImageRole, explainer: Explainer, shared: SharedEntries) -> Runner:
        learning = Learning(explainer, shared)
        learning.catch_up()
        reporter = Reporter(self.name, role, explainer, learning, self.health)
        handler = ImageHandler(explainer, self.broker, learning, reporter, self.settings.max_wait)
        sizer = BatchSizer(PACES[role], self.settings.stall_timeout)
        return Runner(self.broker, self.open_lane, handler, handler.abandon, sizer, self.health)

    def monitor_runner(self, bundle: Bundle) -> Runner:
        # Imported here: its statistics would add a quarter to every other worker's start.
        from poemflow.consumers.monitor.handler import open_monitor

        handler = open_monitor(bundle, self.broker, self.settings.drift)
        sizer = BatchSizer(PACES["monitor"], self.settings.stall_timeout)
        return Runner(self.broker, self.open_lane, handler, lambda _: [], sizer, self.health)
