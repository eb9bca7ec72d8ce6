"""Five properties of photos and scans, where strokes mean nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from poemflow.engine.arrays import Bools, Pixels, cell_means, resized
from poemflow.engine.flows.ink import border, greys
from poemflow.engine.flows.mosaic import SIZE, Bytes, Findings

# Where each name's hues end, on OpenCV's scale of 0 to 180.
HUES = {
    "red": 8,
    "orange or brown": 22,
    "yellow or olive": 33,
    "green": 83,
    "blue": 130,
    "purple or pink": 170,
}
COLOURED = 30  # levels between a pixel's strongest and weakest channel
EDGE = 64  # Sobel's response to a step of 16 grey levels
ROUGH = 16  # in the texture picture: 4 grey levels from the pixels around
STANDS_OUT = 32  # levels from the border's shade
BUSY_BORDER = 0.2  # with more of the border standing out, there is no plain background
UNEVEN = 16  # grey levels
BLOCK = 4
DETAIL_SIZE = 4 * SIZE  # texture is measured before shrinking any further
FLAT = 8  # grey levels between the darkest and the lightest of a blank image

OPPOSITES = (
    *("at the top than the bottom", "at the bottom than the top"),
    *("on the left than the right", "on the right than the left"),
    *("at the centre than around it", "around the centre than in it"),
)

_ROW, _COLUMN = np.indices((3, 3)).reshape(2, -1)
_CENTRE = (_ROW == 1) & (_COLUMN == 1)
_PARTS = np.column_stack([_ROW == 0, _ROW == 2, _COLUMN == 0, _COLUMN == 2, _CENTRE, ~_CENTRE])
_PARTS = (_PARTS / _PARTS.sum(axis=0)).astype(np.float32)  # each is beside its opposite
_HUE_OF = np.digitize(np.arange(256), list(HUES.values())).astype(np.uint8) % len(HUES)


def scaled(images: Bytes, longest: int) -> Bytes:
    """Resize the longer side, keeping the proportions on which "tall" and "slanting" rest."""
    height, width = images.shape[1:3]
    scale = longest / max(height, width)
    return resized(images, (max(3, round(height * scale)), max(3, round(width * scale))))


@dataclass(frozen=True)
class Photos:
    detailed: Pixels  # at most DETAIL_SIZE a side
    small: Pixels  # SIZE on the longer side

    @classmethod
    def of(cls, pixels: Pixels) -> Photos:
        detailed = scaled(pixels, min(DETAIL_SIZE, max(pixels.shape[1:3])))
        return cls(detailed, scaled(detailed, SIZE))

    @cached_property
    def grey(self) -> Bytes:
        """(images, height, width), of the small images."""
        return greys(self.small)

    @cached_property
    def blank(self) -> Bools:
        # One axis at a time: NumPy is slow to reduce across interleaved channels.
        spread = self.detailed.max(axis=1).max(axis=1) - self.detailed.min(axis=1).min(axis=1)
        return (spread < FLAT).all(axis=1)


def _filtered(
    images: Bytes, apply: Callable[[cv2.typing.MatLike], cv2.typing.MatLike]
) -> np.ndarray:
    """Run a 3×3 filter over (images, height, width) in one call, side by side."""
    count, height, width = images.shape
    rows = images.transpose(1, 0, 2).reshape(-1, width)
    mosaic = cv2.copyMakeBorder(rows, 0, 0, 1, 1, cv2.BORDER_REPLICATE).reshape(height, -1)
    return np.asarray(apply(mosaic)).reshape(height, count, -1)[..., 1:-1].transpose(1, 0, 2)


def _most_uneven(pictures: Bytes) -> Iterator[tuple[str, float, float]]:
    """For each picture, the two opposite parts that differ most: in words, and their means."""
    for means in (cell_means(pictures, 3).reshape(-1, 9) @ _PARTS).tolist():
        leads = [mean - means[part ^ 1] for part, mean in enumerate(means)]
        part = leads.index(max(leads))
        yield OPPOSITES[part], means[part], means[part ^ 1]


def colour(photos: Photos) -> Findings:
    """Each pixel's tint, with its brightness taken away."""
    count, height, width, channels = photos.small.shape
    if channels == 1:
        return Findings(np.zeros_like(photos.grey), ["no colour"] * count)
    rows = photos.small.reshape(count, -1, 3)
    hue, saturation, value = cv2.split(cv2.cvtColor(rows, cv2.COLOR_RGB2HSV))
    coloured = cv2.multiply(saturation, value, scale=1 / 255) >= COLOURED
    named = (np.arange(count)[:, None] * len(HUES) + cv2.LUT(hue, _HUE_OF))[coloured]
    shares = np.bincount(named, minlength=count * len(HUES)).reshape(count, -1) / (height * width)
    found = list(map(_colour_words, shares.tolist()))
    grey = cv2.cvtColor(photos.grey.reshape(count, -1), cv2.COLOR_GRAY2RGB)
    tint = np.asarray(cv2.addWeighted(rows, 1.5, grey, -1.5, 128), np.uint8)
    return Findings(tint.reshape(photos.small.shape), found)


def _colour_words(shares: list[float]) -> str:
    share, name = max(zip(shares, HUES, strict=True))
    if share < 0.1:
        return "little colour" if sum(shares) < 0.2 else "a mix of colours"
    return f"{'mostly' if share > 0.5 else 'some'} {name}"


def edges(photos: Photos) -> Findings:
    across, down = (
        _filtered(photos.grey, partial(cv2.Sobel, ddepth=cv2.CV_32F, dx=dx, dy=1 - dx))
        for dx in (1, 0)
    )
    across *= across
    down *= down
    strength = np.sqrt(across + down)
    found = []
    for upright, level, strongest in zip(
        across.sum(axis=(1, 2)).tolist(),
        down.sum(axis=(1, 2)).tolist(),
        strength.max(axis=(1, 2)).tolist(),
        strict=True,
    ):
        if strongest < EDGE:
            found.append("no clear edges")
        elif max(upright, level) > 2 * min(upright, level):
            found.append(f"mainly {'upright' if upright > level else 'level'} edges")
        else:
            found.append("slanting or mixed edges")
    return Findings(np.minimum(strength / 2, 255).astype(np.uint8), found)


def texture(photos: Photos) -> Findings:
    """How far each pixel is from the median around it, which a clean edge does not disturb."""
    detail = _filtered(
        greys(photos.detailed), lambda mosaic: cv2.absdiff(mosaic, cv2.medianBlur(mosaic, 3))
    )
    pictures = scaled(np.minimum(detail, 31) * np.uint8(8), SIZE)
    found = []
    for where, more, less in _most_uneven(pictures):
        if more < ROUGH:
            found.append("little fine detail")
        else:
            found.append("fine detail all over" if less > more / 2 else f"more fine detail {where}")
    return Findings(pictures, found)


def silhouette(photos: Photos) -> Findings:
    """What stands out from the usual shade of the border."""
    rim = np.sort(border(photos.grey), axis=1)
    backdrop = rim[:, rim.shape[1] // 2, None, None]
    differs = np.maximum(photos.grey, backdrop) - np.minimum(photos.grey, backdrop) >= STANDS_OUT
    pictures = _filtered(differs * np.uint8(255), lambda mosaic: cv2.medianBlur(mosaic, 3))
    _, height, width = pictures.shape
    rows, columns = ((pictures > 0).sum(axis=axis) for axis in (2, 1))
    found = map(
        _silhouette_words,
        (rows.sum(axis=1) / (height * width)).tolist(),
        ((rows > 1).sum(axis=1) / np.maximum((columns > 1).sum(axis=1), 1)).tolist(),
        (border(differs).sum(axis=1) > BUSY_BORDER * rim.shape[1]).tolist(),
        strict=True,
    )
    return Findings(pictures, list(found))


def _silhouette_words(share: float, tallness: float, is_busy: bool) -> str:
    if share == 0:
        return "no silhouette"
    if share <= 0.05:
        return "little that stands out from the background"
    extent = f"over about {round(share, 1):.0%} of the frame"
    if is_busy:
        return f"contrasting patches {extent}"
    build = "tall " if tallness > 1.25 else "wide " if tallness < 0.8 else ""
    return f"a {build}silhouette {extent}"


def brightness_layout(photos: Photos) -> Findings:
    """Where the image is light and dark, in blocks too coarse to show its detail."""
    found = [
        f"more light {where}" if more - less >= UNEVEN else "fairly even brightness"
        for where, more, less in _most_uneven(photos.grey)
    ]
    blocks = scaled(photos.grey, SIZE // BLOCK)
    return Findings(blocks.repeat(BLOCK, axis=1).repeat(BLOCK, axis=2), found)
