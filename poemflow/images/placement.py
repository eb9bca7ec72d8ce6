"""Which part of an image the model sees, and at what size."""

from dataclasses import dataclass

from poemflow.schemas.model import Geometry

Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True)
class Placement:
    """`box` of the upright original is resized to `size`, and laid on the input at `offset`."""

    box: Box
    size: tuple[int, int]
    offset: tuple[int, int]
    region: tuple[int, int, int, int]  # the whole input, padding included, in the original


def place(width: int, height: int, geometry: Geometry) -> Placement:
    """Sizes and offsets round as in torchvision's Resize and CenterCrop."""
    scaled_width, scaled_height = _scaled_size(width, height, geometry)
    left, right, x, inner_width, outer_left, outer_right = _centre(
        width, scaled_width, geometry.width
    )
    top, bottom, y, inner_height, outer_top, outer_bottom = _centre(
        height, scaled_height, geometry.height
    )
    return Placement(
        box=(left, top, right, bottom),
        size=(inner_width, inner_height),
        offset=(x, y),
        region=(outer_left, outer_top, outer_right, outer_bottom),
    )


def _scaled_size(width: int, height: int, geometry: Geometry) -> tuple[int, int]:
    if geometry.resize == "stretch":
        return geometry.width, geometry.height
    target_width = geometry.crop_from or geometry.width
    target_height = geometry.crop_from or geometry.height
    is_wider = width * target_height > height * target_width
    if is_wider == (geometry.resize == "crop"):
        return max(1, width * target_height // height), target_height
    return target_width, max(1, height * target_width // width)


def _centre(original: int, scaled: int, wanted: int) -> tuple[float, float, int, int, int, int]:
    """Along one axis: the span read, where it is laid, its length there, and the span covered."""
    start = round((scaled - wanted) / 2) if scaled >= wanted else -((wanted - scaled) // 2)
    first, last = start * original / scaled, (start + wanted) * original / scaled
    offset, length = max(0, -start), min(scaled, wanted)
    return max(0, first), min(original, last), offset, length, round(first), round(last)
