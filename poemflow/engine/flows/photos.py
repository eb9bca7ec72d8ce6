"""Five properties of photos and scans, where strokes mean nothing."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from poemflow.engine.arrays import Floats
from poemflow.engine.flows.findings import PLACES, SIZE, Bytes, Findings
from poemflow.engine.flows.ink import border, greys
from poemflow.engine.flows.scenes import Scenes, resized

# Where each name's hues end, on OpenCV's scale of 0 to 180.
HUES = {
    "red": 8,
    "orange or brown": 22,
    "yellow": 33,
    "green": 83,
    "blue": 130,
    "purple or pink": 170,
}
COLOURED = 30  # levels between a pixel's strongest and weakest channel
EDGE = 64  # Sobel's response to a step of 16 grey levels
ROUGH = 16  # in the texture picture: 4 grey levels from the pixels around
STANDS_OUT = 32  # levels from the border's colour

_HUE_OF = (np.searchsorted(list(HUES.values()), np.arange(256), "right") % len(HUES)).astype(
    np.uint8
)


def _filtered(images: Bytes, apply: Callable[[Bytes], cv2.typing.MatLike]) -> np.ndarray:
    """Run a 3×3 filter over (images, height, width) in one call, side by side."""
    count, height, width = images.shape
    columns = np.arange(-1, width + 1).clip(0, width - 1)
    sheet = images.transpose(1, 0, 2).take(columns, axis=2).reshape(height, -1)
    return np.asarray(apply(sheet)).reshape(height, count, -1)[..., 1:-1].transpose(1, 0, 2)


@cache
def _thirds(length: int) -> Floats:
    """(3, length): averages over each third."""
    member = np.arange(3)[:, None] == (np.arange(length) + 0.5) * 3 // length
    return (member / member.sum(axis=1, keepdims=True)).astype(np.float32)


def _by_place(pictures: Bytes) -> Floats:
    """(images, PLACES): the mean of each."""
    count, height, width = pictures.shape
    return (_thirds(height) @ pictures.astype(np.float32) @ _thirds(width).T).reshape(count, 9)


def colour(scenes: Scenes) -> Findings:
    """Each pixel's tint, with its brightness taken away."""
    count, height, width, channels = scenes.small.shape
    if channels == 1:
        return Findings(np.zeros_like(scenes.grey), ["no colour"] * count)
    rows = scenes.small.reshape(count, -1, 3)
    hue, saturation, value = cv2.split(cv2.cvtColor(rows, cv2.COLOR_RGB2HSV))
    coloured = cv2.multiply(saturation, value, scale=1 / 255) >= COLOURED
    named = (np.arange(count)[:, None] * len(HUES) + cv2.LUT(hue, _HUE_OF))[coloured]
    shares = np.bincount(named, minlength=count * len(HUES)).reshape(count, -1) / (height * width)
    names = list(HUES)
    found = [
        "little colour" if share < 0.1 else f"{'mostly' if share > 0.5 else 'some'} {names[hue]}"
        for hue, share in zip(shares.argmax(axis=1), shares.max(axis=1).tolist(), strict=True)
    ]
    grey = cv2.cvtColor(scenes.grey.reshape(count, -1), cv2.COLOR_GRAY2RGB)
    tint = np.asarray(cv2.addWeighted(rows, 1.5, grey, -1.5, 128))
    return Findings(tint.reshape(scenes.small.shape), found)


def edges(scenes: Scenes) -> Findings:
    across = _filtered(scenes.grey, lambda sheet: cv2.Sobel(sheet, cv2.CV_32F, 1, 0))
    down = _filtered(scenes.grey, lambda sheet: cv2.Sobel(sheet, cv2.CV_32F, 0, 1))
    across, down = across * across, down * down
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


def texture(scenes: Scenes) -> Findings:
    """How far each pixel is from the median around it, which a clean edge does not disturb."""
    detail = _filtered(
        greys(scenes.detailed), lambda sheet: cv2.absdiff(sheet, cv2.medianBlur(sheet, 3))
    )
    pictures = resized(np.minimum(detail, 31) * np.uint8(8), SIZE)
    rough = _by_place(pictures)
    found = []
    for place, most, least in zip(
        rough.argmax(axis=1), rough.max(axis=1).tolist(), rough.min(axis=1).tolist(), strict=True
    ):
        if most < ROUGH:
            found.append("little fine detail")
        elif least > most / 2:
            found.append("fine detail all over")
        else:
            found.append(f"most fine detail at the {PLACES[place]}")
    return Findings(pictures, found)


def silhouette(scenes: Scenes) -> Findings:
    """What stands out from the usual shade of the border."""
    rim = np.sort(border(scenes.grey), axis=1)
    backdrop = rim[:, rim.shape[1] // 2, None, None]
    differs = np.maximum(scenes.grey, backdrop) - np.minimum(scenes.grey, backdrop) >= STANDS_OUT
    pictures = _filtered(differs * np.uint8(255), lambda sheet: cv2.medianBlur(sheet, 3))
    _, height, width = pictures.shape
    found = []
    for share, rows, columns in zip(
        (np.count_nonzero(pictures, axis=(1, 2)) / (height * width)).tolist(),
        pictures.any(axis=2).sum(axis=1).tolist(),
        pictures.any(axis=1).sum(axis=1).tolist(),
        strict=True,
    ):
        build = "tall " if rows > 1.25 * columns else "wide " if columns > 1.25 * rows else ""
        extent = f"about {round(share * 10) * 10}%" if share > 0.05 else "little"
        found.append(
            f"a {build}silhouette that fills {extent} of the frame" if share else "no silhouette"
        )
    return Findings(pictures, found)


def brightness_layout(scenes: Scenes) -> Findings:
    """The image at half size: where it is light and dark, without its detail."""
    light = _by_place(scenes.grey)
    found = [
        f"most light at the {PLACES[lightest]}" if spread >= 16 else "even brightness"
        for lightest, spread in zip(
            light.argmax(axis=1), np.ptp(light, axis=1).tolist(), strict=True
        )
    ]
    return Findings(_filtered(scenes.grey, lambda sheet: cv2.blur(sheet, (3, 3))), found)
