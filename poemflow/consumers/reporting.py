"""Telling the monitor about each batch, and about the worker."""

import math
import time
from typing import Literal

from poemflow.consumers.health import Health
from poemflow.consumers.learning import Learning
from poemflow.consumers.monitor.observe import observe
from poemflow.explainer.explainer import Explainer
from poemflow.explainer.jobs import Job, Outcome
from poemflow.schemas.monitoring import WorkerReport
from poemflow.transport.broker import Record

HEARTBEAT_SECONDS = 10

ImageRole = Literal["explain", "abele"]


class Reporter:
    def __init__(
        self, name: str, role: ImageRole, explainer: Explainer, learning: Learning, health: Health
    ) -> None:
        self._name = name
        self._role = role
        self._explainer = explainer
        self._learning = learning
        self._health = health
        self._corrupt_reported = 0
        self._last: WorkerReport | None = None
        self._last_at = -math.inf

    def observation(self, jobs: list[Job], outcome: Outcome | None, rejected: list[str]) -> Record:
        report = self._report()
        self._corrupt_reported += report.corrupt_entries
        self._health.expired = 0
        self._last, self._last_at = report, time.monotonic()
        value = observe(self._explainer.bundle.id, self._role, jobs, outcome, rejected, report)
        return Record("observations", value)

    def heartbeat(self) -> list[Record]:
        """An observation of no images, if one is due or the worker has news."""
        due = time.monotonic() - self._last_at > HEARTBEAT_SECONDS
        return [self.observation([], None, [])] if due or self._report() != self._last else []

    def _report(self) -> WorkerReport:
        base = self._explainer.base
        return WorkerReport(
            name=self._name,
            role=self._role,
            base_entries=len(base),
            learned_entries=len(base.learned),
            troubles=[text for text in (self._health.trouble, self._learning.trouble) if text],
            corrupt_entries=self._learning.corrupt - self._corrupt_reported,
            expired=self._health.expired,
        )
