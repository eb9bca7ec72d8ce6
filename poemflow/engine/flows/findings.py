"""What a property's transform returns, and the words that transforms share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

SIZE = 28  # the longest side of a property's picture


@dataclass(frozen=True)
class Findings:
    pictures: Bytes  # (images, height, width) or (images, height, width, 3), at most SIZE a side
    found: list[str]  # for each image, words that can follow "from": "2 endpoints"


def counted(count: int, one: str, many: str) -> str:
    return f"1 {one}" if count == 1 else f"{count or 'no'} {many}"


def listed(phrases: Sequence[str]) -> str:
    return f"{', '.join(phrases[:-1])} and {phrases[-1]}" if len(phrases) > 1 else phrases[0]
