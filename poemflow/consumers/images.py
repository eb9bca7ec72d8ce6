"""The handler of images. An abele worker is an explain worker that may build entries."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from poemflow.consumers import outputs
from poemflow.consumers.entry_sync import EntrySync
from poemflow.consumers.inputs import ImageInput
from poemflow.consumers.monitor.observe import Reporter
from poemflow.explainer.compose import NO_ENTRY
from poemflow.explainer.explainer import Explainer
from poemflow.explainer.jobs import Job, Miss, OnMiss, Result
from poemflow.explainer.threads import collector_paused
from poemflow.schemas.errors import BadInput
from poemflow.transport.broker import Broker, Record

Task = tuple[ImageInput, Job]


@dataclass(frozen=True)
class ImageHandler:
    """Answers each image. A model in trouble raises ModelUnavailable or ModelChanged instead."""

    explainer: Explainer
    broker: Broker
    entries: EntrySync
    reporter: Reporter
    max_wait: float | None

    def resume(self) -> None:
        self.entries.invalidate()
        self.explainer.model.verify()

    @collector_paused()  # until the explanations are bytes, and their objects are gone
    def handle(self, records: Sequence[Record]) -> list[Record]:
        self.entries.sync()
        tasks: dict[OnMiss, list[Task]] = defaultdict(list)
        answered: list[Job] = []
        unreadable: list[tuple[ImageInput, BadInput]] = []
        for image in map(ImageInput.of, records):
            try:
                job = image.job(self.explainer)
            except BadInput as error:
                unreadable.append((image, error))
                continue
            if image.answered:
                answered.append(job)
            else:
                tasks[self._on_miss(image.record)].append((image, job))
        results = self._reject(unreadable)
        for on_miss, group in tasks.items():
            results += self._explain(group, on_miss)
        if answered:
            built = self.explainer.process(answered, "build").built
            self.explainer.model.verify()
            self.entries.share(built)
        return results or self.reporter.heartbeat()

    def reject_poison_pill(self, record: Record) -> list[Record]:
        error = BadInput("kills_worker", "three workers in a row died on this record alone")
        return self._reject([(ImageInput.of(record), error)])

    def _on_miss(self, record: Record) -> OnMiss:
        if record.topic == "abele":
            waited = time.time() - (record.timestamp or time.time())
            return "partial" if self.max_wait is not None and waited > self.max_wait else "build"
        if not outputs.can_forward(self.broker, record):
            return "build"
        return "partial" if self.max_wait == 0 else "defer"

    def _explain(self, tasks: list[Task], on_miss: OnMiss) -> list[Record]:
        jobs = [job for _, job in tasks]
        outcome = self.explainer.process(jobs, on_miss)
        self.explainer.model.verify()  # afterwards, so that it vouches for this very batch
        self.entries.share(outcome.built)
        records: list[Record] = []
        results = list(outcome.results)
        for index, ((image, job), result) in enumerate(zip(tasks, outcome.results, strict=True)):
            try:
                records += self._deliver(image, job, result)
            except BadInput as error:
                records += outputs.rejected(self.broker, image, error)
                results[index] = error
        return [*records, self.reporter.observation(jobs, replace(outcome, results=results), [])]

    def _deliver(self, image: ImageInput, job: Job, result: Result) -> list[Record]:
        if isinstance(result, BadInput):
            raise result
        if isinstance(result, Miss):
            return [outputs.forwarded(image, job.id, result.reason, answered=False)]
        records = outputs.explained(self.broker, image, result)
        reason = result.match.miss_reason
        if reason and NO_ENTRY in result.notes and image.record.topic == "images":
            records.append(outputs.forwarded(image, job.id, reason, answered=True))
        return records

    def _reject(self, failures: list[tuple[ImageInput, BadInput]]) -> list[Record]:
        failures = [(image, error) for image, error in failures if not image.answered]
        if not failures:
            return []
        records = [r for failure in failures for r in outputs.rejected(self.broker, *failure)]
        return [*records, self.reporter.observation([], None, [e.code for _, e in failures])]
