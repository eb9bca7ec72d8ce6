"""The dashboard's time series, sampled from the counters and kept in memory."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from poemflow.schemas.monitoring import LATENCY_BOUNDS, Counters
from poemflow.schemas.serving import Topic

POINTS = 600
SMOOTHING = 3  # samples behind each rate


@dataclass(frozen=True)
class Point:
    at: float
    images_per_second: float
    hit_rate: float | None
    latency_p50: float | None
    latency_p99: float | None
    backlog_images: int
    backlog_abele: int
    alarm: bool


class History:
    def __init__(self) -> None:
        self._points: deque[Point] = deque(maxlen=POINTS)
        self._samples: deque[tuple[float, Counters]] = deque(maxlen=SMOOTHING)

    def add(self, at: float, now: Counters, backlog: Mapping[Topic, int], alarm: bool) -> None:
        if self._samples and at > self._samples[0][0]:
            began, before = self._samples[0]
            hits, misses = now.hits - before.hits, now.misses - before.misses
            latencies = np.subtract(
                (now.hit_latency + now.miss_latency).counts,
                (before.hit_latency + before.miss_latency).counts,
            ).tolist()
            point = Point(
                at=at,
                images_per_second=(now.images - before.images) / (at - began),
                hit_rate=hits / (hits + misses) if hits + misses else None,
                latency_p50=_quantile(latencies, 0.5),
                latency_p99=_quantile(latencies, 0.99),
                backlog_images=backlog.get("images", 0),
                backlog_abele=backlog.get("abele", 0),
                alarm=alarm,
            )
            self._points.append(point)
        self._samples.append((at, now))

    def points(self) -> list[Point]:
        return list(self._points.copy())


def _quantile(counts: list[int], share: float) -> float | None:
    """Linear within a bucket, as Prometheus does it."""
    if sum(counts) <= 0:
        return None
    bounds = [0, *LATENCY_BOUNDS, LATENCY_BOUNDS[-1]]
    return float(np.interp(share * sum(counts), np.cumsum([0, *counts]), bounds))
