"""Decides which value stands for white in samples that are not 8-bit."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from poemflow.engine.arrays import Pixels
from poemflow.schemas.errors import BadInput, PoemflowError
from poemflow.schemas.model import WhiteLevel

# As shares of white. A bicubic resize overshoots both ends; normalised pixels lie further out.
_LOWEST, _HIGHEST = -0.3, 1.5
_NARROW = 2**14  # 16-bit samples that span less may come from a 10-, 12- or 14-bit camera
_DIMMEST = 32  # floats that peak between _HIGHEST and this are neither 0 to 1 nor 0 to 255
_CHUNK_VALUES = 2**20
_ADVICE = "give the value of white to `fit` as --white-level"


@dataclass(frozen=True)
class ValueRange:
    """The values of a set of images, judged together so that a dark image stays dark."""

    low: float = 0
    high: float = 0
    is_float: bool = False
    is_16_bit: bool = False
    is_signed: bool = False  # by a file's own account; an array's int16 says nothing of its range
    has_fractions: bool = False

    @classmethod
    def of(cls, samples: np.ndarray) -> Self:
        if samples.dtype.kind not in "biuf":
            raise BadInput("not_an_image", f"an array of {samples.dtype} holds no pixels")
        low, high = float(samples.min(initial=0)), float(samples.max(initial=0))
        if not np.isfinite([low, high]).all():
            raise BadInput("unsupported_image", "the pixels hold NaN or infinity")
        is_float = samples.dtype.kind == "f"
        step = max(1, _CHUNK_VALUES * len(samples) // max(1, samples.size))
        chunks = (samples[at : at + step] for at in range(0, len(samples), step))
        return cls(
            low,
            high,
            is_float,
            is_16_bit=samples.dtype.kind == "u" and samples.itemsize == 2,
            has_fractions=is_float and any((chunk != np.rint(chunk)).any() for chunk in chunks),
        )

    @classmethod
    def join(cls, ranges: Iterable[Self]) -> Self:
        ranges = [cls(), *ranges]
        return cls(
            min(each.low for each in ranges),
            max(each.high for each in ranges),
            any(each.is_float for each in ranges),
            any(each.is_16_bit for each in ranges),
            any(each.is_signed for each in ranges),
            any(each.has_fractions for each in ranges),
        )

    def __str__(self) -> str:
        return f"the pixels run from {self.low:.5g} to {self.high:.5g}"

    def require_unnormalised(self) -> None:
        if self.low < _LOWEST * max(self.high, 1):
            raise self._refusal("give them as they were before normalising")

    def levels(self, stored: WhiteLevel) -> tuple[float, float]:
        """Return the values of black and of white, under a bundle's white level."""
        is_unit = self.high <= (_HIGHEST if self.is_float else 1)
        if isinstance(stored, float) and (stored > _HIGHEST or (self.is_float and is_unit)):
            white = stored
            if is_unit and self.has_fractions and white >= _DIMMEST:
                raise self._refusal(f"white is {white:g} for this bundle, so give them as uint8")
        elif self.is_16_bit:
            is_narrow = 0 < self.high - self.low < _NARROW or (self.is_signed and self.low == 0)
            if is_narrow and stored != "by_type":
                raise self._refusal(f"that is only part of their 16 bits, so {_ADVICE}")
            if self.is_signed:
                return -(2**15), 2**15 - 1
            white = 2**16 - 1
        else:
            white = 1 if is_unit else 255
            is_dim = self.is_float and not is_unit and self.high < _DIMMEST
            if is_dim and (stored != "by_type" or self.low < 0):
                raise self._ambiguity()
        if self.low < _LOWEST * white or self.high > _HIGHEST * white:
            raise self._ambiguity(f"white is {white:g}")
        return 0, white

    def _ambiguity(self, fault: str = "that is neither 0 to 1 nor 0 to 255") -> BadInput:
        return self._refusal(f"{fault}; give them as they were before normalising, or {_ADVICE}")

    def _refusal(self, reason: str) -> BadInput:
        return BadInput("unsupported_image", f"{self}; {reason}")


def find_white_level(ranges: list[ValueRange]) -> WhiteLevel:
    """Return the white level of a whole reference set, or raise if its values leave it open."""
    if not ranges:
        return None
    values = ValueRange.join(ranges)
    if values.is_signed and values.low < 0 and values.high - values.low >= _NARROW:
        return "by_type"
    values.require_unnormalised()
    overshoot = _HIGHEST if values.is_float else 1
    if values.high <= overshoot:
        return 1.0
    if not values.is_16_bit and _DIMMEST <= values.high <= 255 * overshoot:
        return 255.0
    # Among many images some pixel saturates, at the top of the camera's range.
    for bits in range(8, 16 if values.is_16_bit else 17):
        if 0.98 <= values.high / (2**bits - 1) <= 1:
            return float(2**bits - 1)
    if values.is_16_bit and not values.is_signed and values.high >= _NARROW:
        return "by_type"
    raise PoemflowError(
        f"{values}, which does not tell what white is; give that value as --white-level (4095 "
        "for 12 bits, 65535 for 16), or the pixels as they were before normalising"
    )


def scale_to_eight_bit(samples: np.ndarray, black: float, white: float) -> Pixels:
    scaled = (samples.astype(np.float32) - np.float32(black)) * np.float32(255 / (white - black))
    return np.ascontiguousarray(np.rint(scaled).clip(0, 255), np.uint8)


def array_to_eight_bit(array: np.ndarray, values: ValueRange | None, stored: WhiteLevel) -> Pixels:
    """Scale an array by `values`, the range of its whole set, or else by its own range."""
    if array.dtype == np.uint8:
        return np.ascontiguousarray(array)
    if array.dtype == bool:
        return scale_to_eight_bit(array, 0, 1)
    black, white = (values or ValueRange.of(array)).levels(stored)
    if values and values.low < 0 and np.median(array) < -0.05 * white:
        raise BadInput(
            "unsupported_image", "most pixels are negative; give them before normalising"
        )
    return scale_to_eight_bit(array, black, white)
