"""Drift on traffic whose images are not independent: lots, video, and day and night.

    python -m benchmarks.drift_traffic [mnist] [fashion] [--clean 200000] [--trials 5]
                                       [--backlog 1] [--only Runs]

Each trial takes a baseline of its own, sends its share of the clean images, and then each change.
"""

import argparse
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from rich import print
from rich.table import Table

from benchmarks import changes, data
from benchmarks.bundles import fitted
from benchmarks.streams import Pools, Stream
from poemflow.engine.drift.changes import Started
from poemflow.engine.drift.signals import Signals

CHANGES = ("inversion", "blur of σ 1", "2 pixels right")
FRAMES = 15
OBJECTS, CHANGED_OBJECTS = 2000, 500
GAINS = np.linspace(0.7, 1, 7)
SOURCE = "line"

# Given a generator, the images' places in the stream and the objects' labels, returns for each
# image its view and its object.
Order = Callable[[np.random.Generator, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Views:
    """Each object in each view, such as a position or a light: clean, and after each change."""

    clean: Signals
    changed: list[Signals]
    count: int

    @classmethod
    def of(cls, pools: Pools, views: list[np.ndarray], changed_objects: int) -> Views:
        some = np.concatenate([view[:changed_objects] for view in views])
        changed = [pools.measure(changes.REQUIRED[title](some)) for title in CHANGES]
        return cls(pools.measure(np.concatenate(views)), changed, len(views))


@dataclass(frozen=True)
class Traffic:
    title: str
    views: Views
    labels: np.ndarray
    order: Order
    before_baseline: int | None  # None: it gets no baseline
    frames: int = 1  # of one object

    def send(self, stream: Stream, pool: Signals, count: int, batch: int) -> list[Started]:
        objects = len(pool) // self.views.count
        places = stream.sent + np.arange(count)
        view, which = self.order(stream.random, places, self.labels[:objects])
        found = stream.send(pool[view * objects + which], [SOURCE] * count, batch)
        return [change for change in found if isinstance(change, Started)]


def runs(shortest: int, longest: int) -> Order:
    def order(random, places, labels):
        by_label, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
        lengths = random.integers(shortest, longest + 1, len(places) // shortest + 1)
        wanted = np.repeat(random.integers(len(counts), size=len(lengths)), lengths)[: len(places)]
        return 0, by_label[(counts.cumsum() - counts)[wanted] + random.integers(counts[wanted])]

    return order


def video(random, places, labels):
    objects = random.integers(len(labels), size=len(places) // FRAMES + 2)
    return places % FRAMES, objects[places // FRAMES - places[0] // FRAMES]


def cycle(period: int, is_sudden: bool) -> Order:
    def order(random, places, labels):
        daylight = (1 + np.cos(2 * np.pi * places / period)) / 2
        gains = np.rint((daylight.round() if is_sudden else daylight) * (len(GAINS) - 1))
        return gains.astype(int), random.integers(len(labels), size=len(places))

    return order


def kinds(pools: Pools) -> Iterator[Traffic]:
    images, labels = pools.images, pools.labels
    plain = Views.of(pools, [images], OBJECTS)
    for lengths in ((5, 5), (10, 10), (25, 25), (50, 50), (5, 50)):
        title = "Runs of " + " to ".join(map(str, dict.fromkeys(lengths)))
        for before in (1500, 10_000, *[None] * (lengths[1] <= 25)):
            yield Traffic(title, plain, labels, runs(*lengths), before)
    for step in (1, 0.25):
        offsets = step * (np.arange(FRAMES) - FRAMES // 2)
        slid = Views.of(
            pools, [changes.slide(images[:OBJECTS], o) for o in offsets], CHANGED_OBJECTS
        )
        for before in (1500, 10_000):
            yield Traffic(f"{FRAMES} frames, {step} px apart", slid, labels, video, before, FRAMES)
    lit = Views.of(
        pools, [changes.dim(images[:OBJECTS], gain) for gain in GAINS], 2 * CHANGED_OBJECTS
    )
    for period in (500, 3000, 20_000):
        fading, switching = cycle(period, False), cycle(period, True)
        yield Traffic(f"Light fades in {period:,}", lit, labels, fading, max(period, 1500))
        yield Traffic(f"Light switches in {period:,}", lit, labels, switching, 3 * period)


def delay(stream: Stream, traffic: Traffic, pool: Signals) -> float:
    """Return how many objects pass before the alarm."""
    stream = copy.deepcopy(stream)
    began = stream.sent
    while stream.sent - began < 600 * traffic.frames:
        if started := traffic.send(stream, pool, 300, batch=50):
            return (started[0].at - began) / traffic.frames
    return np.inf


def figures(pools: Pools, traffic: Traffic, count: int, trials: int, backlog: int) -> list[float]:
    """Return the false alarms, and the worst delay for each change."""
    clean, false_alarms, delays = traffic.views.clean, 0, []
    for seed in range(trials):
        stream = Stream(pools, seed, backlog)
        if traffic.before_baseline:
            traffic.send(stream, clean, traffic.before_baseline, batch=1000)
            stream.baseline(SOURCE)
        false_alarms += len(traffic.send(stream, clean, count // trials + 7 * seed, batch=1000))
        delays.append([delay(stream, traffic, pool) for pool in traffic.views.changed])
    return [false_alarms, *np.max(delays, axis=0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["mnist", "fashion"])
    parser.add_argument("--clean", type=int, default=200_000, help="images for false alarms")
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--backlog", type=int, default=1, help="images that partitions shuffle")
    parser.add_argument("--only", default="", help="how the titles of the traffic start")
    given = parser.parse_args()
    for name in given.names:
        pools = Pools(fitted(name), data.load(name).test, data.load(name).test_labels)
        title = f"{name}: false alarms in {given.clean:,} images; objects until an alarm"
        table = Table("Traffic", "Baseline after", "False alarms", *CHANGES, title=title)
        for traffic in (each for each in kinds(pools) if each.title.startswith(given.only)):
            found = figures(pools, traffic, given.clean, given.trials, given.backlog)
            before = f"{traffic.before_baseline:,}" if traffic.before_baseline else "none"
            table.add_row(traffic.title, before, *(f"{figure:,.0f}" for figure in found))
        print(table)


if __name__ == "__main__":
    main()
