"""Runs the stages of `fit` on every core, and within the time budget if there is one."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from poemflow.models.session import available_cores
from poemflow.progress import Progress


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.1f} min"


class Schedule:
    """A stage gets its planned share of the time that is left, or half of the slack if more."""

    def __init__(self, deadline: float, planned: dict[str, float], progress: Progress) -> None:
        self._deadline, self._planned, self._progress = deadline, dict(planned), progress
        self.cut_short: list[str] = []

    def left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    def steps(self, stage: str, description: str, count: int) -> Iterator[float]:
        """Yield how far along the stage is, from 0 to below 1, at most `count` times.

        The time counts only once half of the stage's share has gone, so that a fit with time to
        spare gives the same bundle on every run.
        """
        started = time.monotonic()
        left, planned = self.left(), self._planned.pop(stage)
        later = sum(self._planned.values())
        half = max((left - later) / 2, left * (planned + 1e-9) / (planned + later + 1e-9), 1) / 2
        for step in self._progress.track(range(count), description):
            by_time = (time.monotonic() - started) / half - 1
            if by_time >= 1 and step:
                self.cut_short.append(description.lower())
                return
            yield max(step / count, min(by_time, 0.999))

    def items[Item](self, stage: str, description: str, items: Sequence[Item]) -> Iterator[Item]:
        """Yield as many of `items` as the stage has time for, and at least one."""
        for _, item in zip(self.steps(stage, description, len(items)), items, strict=False):
            yield item


def in_parallel[Item, Outcome](
    work: Callable[[Item], Outcome], items: Iterable[Item]
) -> Iterator[Outcome]:
    """Yield `work(item)` in order, on every core. Items are drawn only as cores fall free."""
    cores = available_cores()
    with ThreadPoolExecutor(cores) as pool:
        running = deque[Future[Outcome]]()
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > cores:
                yield running.popleft().result()
        yield from (each.result() for each in running)
