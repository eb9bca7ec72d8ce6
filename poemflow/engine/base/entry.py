"""One precomputed explanation, and its stored form."""

import hashlib
import struct
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poemflow.engine.arrays import Floats, Ints
from poemflow.engine.base.boxes import Boxes

FORMAT_VERSION = 1
_HEADER = struct.Struct("<7I")  # version, label, support, agreeing, dims, counter-rules, pool size
_DIGEST_BYTES = 8


@dataclass(frozen=True, eq=False)
class Entry:
    """It holds no pixels, and nothing of the image that it was built for but the code."""

    code: Floats  # (dims,)
    label: int
    box: Boxes  # around the neighbourhood
    rule: Boxes  # the code's branch of the tree, within the box
    support: int  # reference images, unseen by the tree, that satisfy the rule
    agreeing: int  # those of them that have its label
    counter_rules: Boxes  # (rules, dims)
    counter_labels: Ints  # (rules,)
    pool: Floats  # (exemplars, dims)

    @property
    def precision(self) -> float | None:
        return self.agreeing / self.support if self.support else None

    @property
    def smoothed_precision(self) -> float:
        """Precision by Laplace's rule, so that 2 of 2 ranks below 98 of 100."""
        return (self.agreeing + 1) / (self.support + 2)

    @cached_property
    def id(self) -> str:
        return self.to_bytes()[-_DIGEST_BYTES:].hex()

    def to_bytes(self) -> bytes:
        """A header, the counter-labels, rows of `dims` floats, and a hash of all that."""
        rows = np.vstack(
            [
                *(self.code, self.box.low, self.box.high, self.rule.low, self.rule.high),
                *(self.counter_rules.low, self.counter_rules.high, self.pool),
            ]
        )
        sizes = len(self.code), len(self.counter_labels), len(self.pool)
        body = (
            _HEADER.pack(FORMAT_VERSION, self.label, self.support, self.agreeing, *sizes)
            + self.counter_labels.astype("<u4").tobytes()
            + rows.astype("<f4").tobytes()
        )
        return body + _digest(body)

    @classmethod
    def from_bytes(cls, data: bytes) -> Entry:
        """Raise ValueError if `data` is damaged or comes from a newer release."""
        body = data[:-_DIGEST_BYTES]
        if len(body) < _HEADER.size or _digest(body) != data[-_DIGEST_BYTES:]:
            raise ValueError("the entry is damaged: its hash does not match")
        version, label, support, agreeing, dims, rules, pool = _HEADER.unpack_from(body)
        if version != FORMAT_VERSION:
            raise ValueError(f"the entry has format {version}; this release reads {FORMAT_VERSION}")
        labels = np.frombuffer(body, "<u4", rules, _HEADER.size).astype(np.int64)
        values = np.frombuffer(body, "<f4", offset=_HEADER.size + 4 * rules)
        rows = values.reshape(5 + 2 * rules + pool, dims)
        counters = rows[5 : 5 + 2 * rules]
        return cls(
            code=rows[0],
            label=label,
            box=Boxes(rows[1], rows[2]),
            rule=Boxes(rows[3], rows[4]),
            support=support,
            agreeing=agreeing,
            counter_rules=Boxes(counters[:rules], counters[rules:]),
            counter_labels=labels,
            pool=rows[5 + 2 * rules :],
        )


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()[:_DIGEST_BYTES]
