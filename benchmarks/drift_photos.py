"""Drift on photos, with the features method and no baseline.

    python -m benchmarks.drift_photos [flowers] [tiles] [tulips] [--trials 20]

Each trial sends the test images in an order of its own, and then changed ones in another. A
flower's name stands for a model that has never seen that flower.
"""

import argparse
import copy
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from rich import print
from rich.table import Table

import poemflow
from benchmarks import changes, data, heads, photo_sets
from benchmarks.streams import Pools, Stream
from poemflow.engine.drift.changes import Started
from poemflow.engine.drift.signals import Signals

CHANGED = 400  # images in a row; an alarm that takes longer counts as missed
ONE_IN = 5
HEAD_IMAGES = 800

Case = tuple[str, np.ndarray, int]  # a title, the odd images, and one in how many is odd


def unseen_classes(name: str) -> Iterator[tuple[str, np.ndarray]]:
    count = CHANGED // ONE_IN * 2
    for other in ("solar", "flowers" if name == "tiles" else "tiles"):
        images = photo_sets.read(photo_sets.files(other)[:count])
        if name == "tiles":  # so that colour does not give them away
            images = images.mean(axis=3, keepdims=True).astype(np.uint8).repeat(3, axis=3)
        yield other, images


def delay(stream: Stream, usual: Signals, odd: Signals, one_in: int) -> tuple[float, str]:
    """Return the images until the alarm, and its clearest signals."""
    stream = copy.deepcopy(stream)
    began, random = stream.sent, stream.random
    usual_rows, odd_rows = (np.resize(random.permutation(len(p)), CHANGED) for p in (usual, odd))
    is_odd = np.arange(CHANGED) % one_in == 0
    usual_rows[is_odd] = len(usual) + odd_rows[: is_odd.sum()]
    for change in stream.send(Signals.join([usual, odd])[usual_rows]):
        if isinstance(change, Started) and change.findings:
            signals = dict.fromkeys(shift.signal for shift in change.findings.shifts)
            return change.at - began, ", ".join(list(signals)[:3])
    return np.inf, ""


def without_flower(flower: str) -> Path:
    """Return the bundle of a model that has learnt only the other four."""
    folder = data.CACHE / f"without-{flower}"
    if not (folder / "bundle").exists():
        paths = [p for p in photo_sets.files("flowers", "train") if p.parent.name != flower]
        pixels, labels = photo_sets.read(paths), [path.parent.name for path in paths]
        folder.mkdir(parents=True, exist_ok=True)
        model = heads.train(heads.features_of(pixels[:HEAD_IMAGES]), labels[:HEAD_IMAGES])
        onnx.save(model, folder / "model.onnx")
        poemflow.fit(folder / "model.onnx", pixels, folder / "bundle", labels, pixels="0-1")
    return folder / "bundle"


def trial_of(name: str) -> tuple[Path, np.ndarray, list[Case]]:
    """Return a bundle, its clean images and the changes, for a set or for one flower."""
    if name in photo_sets.NAMES:
        images = photo_sets.read(photo_sets.files(name))
        cases = [(title, how(images[:CHANGED]), 1) for title, how in changes.ON_PHOTOS.items()]
        cases += [(f"1 in {ONE_IN}: {title}", odd, ONE_IN) for title, odd in unseen_classes(name)]
        return photo_sets.fitted(name), images, cases
    paths = photo_sets.files("flowers")
    images, is_new = photo_sets.read(paths), np.array([p.parent.name == name for p in paths])
    cases = [(f"1 in {one_in}: {name}", images[is_new], one_in) for one_in in (ONE_IN, 2)]
    return without_flower(name), images[~is_new], cases


def table(name: str, trials: int) -> Table:
    bundle, images, cases = trial_of(name)
    pools = Pools(bundle, images, np.zeros(0))
    streams = [Stream(pools, seed) for seed in range(trials)]
    alarms = sum(len(s.send(pools.clean[s.random.permutation(len(images))])) for s in streams)
    title = f"{name}: {alarms} false alarms in {trials} orders of {len(images)} test images"
    table = Table("Change", "Alarm after (median)", "(worst)", "Signals", title=title)
    for title, changed, one_in in cases:
        odd = pools.measure(changed)
        delays, signals = zip(*(delay(s, pools.clean, odd, one_in) for s in streams), strict=True)
        table.add_row(title, f"{np.median(delays):.0f}", f"{max(delays):.0f}", signals[0])
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["flowers", "tiles", "tulips"])
    parser.add_argument("--trials", type=int, default=20)
    given = parser.parse_args()
    for name in given.names:
        print(table(name, given.trials))


if __name__ == "__main__":
    main()
