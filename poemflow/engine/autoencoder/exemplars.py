"""Exemplars: other pictures that satisfy an image's rule and get its label."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.engine.autoencoder.space import LatentSpace
from poemflow.engine.base.boxes import Boxes, as_published
from poemflow.engine.base.codes import LabelledCodes
from poemflow.engine.base.entry import Entry
from poemflow.engine.classifier import Classifier
from poemflow.engine.method import ConfirmedExemplar, Encoded

BLEND = (0.3, 0.5)  # a lighter blend would decode to something close to one reference image
PARTNERS = 8  # of which the nearest is taken: a blend of unlike images is a smudge
KEPT_VALUES = 16 << 20  # of pixels
MOST_KEPT = 10_000


def draw_pool(rule: Boxes, members: Floats, count: int, random: np.random.Generator) -> Floats:
    """Draw distinct codes inside `rule`, between pairs of `members`: real codes of its label.

    The paper draws from the prior truncated to the rule, but in more than a few dimensions next
    to none of those draws lie near a real image.
    """
    inside = members[rule.contain(members)]
    parents = inside if len(inside) >= 4 else members
    if len(parents) < 2:
        return members[:0]
    first = random.integers(len(parents), size=count)
    others = (first[:, None] + random.integers(1, len(parents), (count, PARTNERS))) % len(parents)
    gaps = np.square(parents[others] - parents[first, None]).sum(axis=2)
    second = others[np.arange(count), gaps.argmin(axis=1)]
    share = random.uniform(*BLEND, size=(count, 1))
    blends = parents[first] + share * (parents[second] - parents[first])
    codes = as_published(blends.clip(rule.low + 0.002, rule.high))
    return codes[rule.contain(codes)]


def farthest(pool: Floats, code: Floats) -> Ints:
    """Order a pool from the farthest to the nearest."""
    offsets = pool - code
    return (-np.vecdot(offsets, offsets)).argsort(kind="stable")


@dataclass(frozen=True)
class RealExemplars:
    """Reference images to serve in place of decodings."""

    pixels: Pixels
    coded: LabelledCodes
    pool_size: int

    def pool_of(self, entry: Entry) -> Ints:
        rows = self.coded.satisfying(entry.rule)
        return rows[self.coded.labels[rows] == entry.label][: self.pool_size]


class PoolFinder:
    """Finds exemplars in an entry's pool. Each is drawn and confirmed once, and then kept."""

    def __init__(
        self, classifier: Classifier, space: LatentSpace, real: RealExemplars | None
    ) -> None:
        self._classifier, self._space, self._real = classifier, space, real
        self._kept: OrderedDict[tuple[str, int], tuple[bytes, ConfirmedExemplar] | None]
        self._kept = OrderedDict()  # by entry and place in its pool; None if the model disagrees
        if real:
            self._real_pool = lru_cache(MOST_KEPT)(real.pool_of)

    def find(
        self, batch: Encoded, entries: Sequence[Entry], counts: Sequence[int]
    ) -> list[list[ConfirmedExemplar]]:
        """Those of the pool that lie farthest from each image's code."""
        wanted = [
            [(entry.id, place) for place in farthest(self._pool(entry), code)[:count].tolist()]
            for entry, code, count in zip(entries, batch.codes, counts, strict=True)
        ]
        self._draw({key: e for e, keys in zip(entries, wanted, strict=True) for key in keys})
        chosen = []
        for image, keys in zip(batch.pixels, wanted, strict=True):
            distinct = dict(filter(None, map(self._kept.get, keys)))
            distinct.pop(image.tobytes(), None)
            chosen.append(list(distinct.values()))
        while len(self._kept) > min(MOST_KEPT, KEPT_VALUES // batch.pixels[0].size):
            self._kept.popitem(last=False)
        return chosen

    def _pool(self, entry: Entry) -> Floats:
        return self._real.coded.codes[self._real_pool(entry)] if self._real else entry.pool

    def _draw(self, wanted: dict[tuple[str, int], Entry]) -> None:
        """Another machine may round a decoding otherwise, so the model sees these very pixels."""
        new = {}
        for key, entry in wanted.items():
            if key in self._kept:
                self._kept.move_to_end(key)
            else:
                new[key] = entry
        if not new:
            return
        if self._real:
            pictures = self._real.pixels[[self._real_pool(e)[at] for (_, at), e in new.items()]]
        else:
            pictures = self._space.render(np.stack([e.pool[at] for (_, at), e in new.items()]))
        labels = self._classifier.labels(pictures)
        for (key, entry), picture, label in zip(new.items(), pictures, labels, strict=True):
            content = picture.tobytes()
            pixels = np.frombuffer(content, np.uint8).reshape(picture.shape)
            exemplar = ConfirmedExemplar(pixels, is_real=self._real is not None)
            self._kept[key] = (content, exemplar) if label == entry.label else None
