"""Every property. To add one, write its transform and list it here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from poemflow.engine.arrays import Pixels, Size
from poemflow.engine.flows import histograms, photos, strokes
from poemflow.engine.flows.drawings import Drawings
from poemflow.engine.flows.mosaic import Findings
from poemflow.engine.flows.photos import Photos
from poemflow.schemas.flows import PropertySetName

SMALL_SIDE = 64


@dataclass(frozen=True)
class Property:
    name: str
    transform: Callable[[Any], Findings]  # takes what its set's `prepare` returns
    explainability: float  # from 0, opaque like the model, to 1, named in plain words
    for_large: bool = False  # it needs an image of over SMALL_SIDE


@dataclass(frozen=True)
class PropertySet:
    subject: str  # as in "a separate check of the shape"
    prepare: Callable[[Pixels], Drawings | Photos]
    properties: Sequence[Property]

    def for_size(self, size: Size) -> PropertySet:
        suited = [each for each in self.properties if max(size) > SMALL_SIDE or not each.for_large]
        return replace(self, properties=suited)


SETS: dict[PropertySetName, PropertySet] = {
    "strokes": PropertySet(
        "shape",
        Drawings.of,
        [
            Property("stroke", strokes.stroke, explainability=1),
            Property("endpoint", strokes.endpoint, explainability=1),
            Property("crossing", strokes.crossing, explainability=1),
            Property("enclosed_region", strokes.enclosed_region, explainability=1),
            Property("line", strokes.line, explainability=1),
            Property("circle", strokes.circle, explainability=1),
            Property("ellipse", strokes.ellipse, explainability=1),
            Property("ellipse_circle", strokes.ellipse_circle, explainability=1),
            Property("convex_hull", strokes.convex_hull, explainability=1),
            Property("corner", strokes.corner, explainability=1),
        ],
    ),
    "photos": PropertySet(
        "picture",
        Photos.of,
        [
            Property("colour", photos.colour, explainability=1),
            Property("edges", photos.edges, explainability=1),
            Property("texture", photos.texture, explainability=1),
            Property("silhouette", photos.silhouette, explainability=1),
            Property("brightness_layout", photos.brightness_layout, explainability=1),
            Property("palette", histograms.palette, explainability=1, for_large=True),
            Property("outlines", histograms.outlines, explainability=1, for_large=True),
            Property("spots", histograms.spots, explainability=1, for_large=True),
        ],
    ),
}
