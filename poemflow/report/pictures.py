"""Draws the pictures of one explanation, as `data:` URLs. A damaged part costs only itself."""

import base64
import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, wraps
from itertools import zip_longest

from PIL import Image

from poemflow.engine.arrays import Floats, Pixels
from poemflow.engine.flows.pictures import property_pictures
from poemflow.explainer.examples import ChangedImage
from poemflow.explainer.parts.rule import amount
from poemflow.images.png import decode_png
from poemflow.report.illustrator import (
    PATCH_SIDE,
    Illustrator,
    data_url,
    is_coarse,
    outlined,
    png_url,
    within,
)
from poemflow.report.overlay import change_between, map_values, overlay
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.explanation import (
    Concept,
    Condition,
    Counterexemplar,
    Explanation,
    Patch,
    PixelMap,
    Reference,
)

MAX_PIXELS = 4096**2  # of one picture; a small PNG can unpack to gigabytes
IMAGE_SIDE, IMAGE_QUALITY = 448, 90
# As the stylesheet shows them, so that stripes keep their width:
MAP_SIDE, COARSE_MAP_SIDE, CHANGE_SIDE, COARSE_CHANGE_SIDE, THUMBNAIL_SIDE = 200, 140, 148, 84, 112
RULE_PATCHES = 2
# From pictures that do not decode or fit together, and from ids that the code or the bundle lacks.
_DAMAGE = OSError, ValueError, SyntaxError, IndexError, Image.DecompressionBombError, PoemflowError


@dataclass(frozen=True)
class EditPictures:
    counter: Counterexemplar
    result: str
    change: str | None = None
    area: float | None = None


@dataclass(frozen=True)
class SwapPictures:
    """Without the bundle, it has only its region."""

    cited: Reference
    area: float
    region: str | None
    donor: str | None = None
    result: str | None = None


@dataclass(frozen=True)
class ConditionPictures:
    """One condition of a rule, with what the bundle can show of it."""

    condition: Condition
    value: float
    strip: str | None = None
    concept: str | None = None
    amount: str | None = None
    patches: tuple[str, ...] = ()


def _part[Drawn](
    name: str,
) -> Callable[[Callable[[CardPictures], Drawn]], cached_property[Drawn | None]]:
    """Make a property that is None, and is listed under `damaged`, if it cannot be drawn."""

    def decorate(draw: Callable[[CardPictures], Drawn]) -> cached_property[Drawn | None]:
        @wraps(draw)
        def guarded(pictures: CardPictures) -> Drawn | None:
            with suppress(*_DAMAGE):
                return draw(pictures)
            pictures.damaged.append(name)
            return None

        return cached_property(guarded)

    return decorate


class CardPictures:
    """Each is drawn on first use. The illustrator of another bundle is not used.

    A rule's pictures take up to half of a card's bytes, so a long page may do without them.
    """

    def __init__(
        self,
        explanation: Explanation,
        illustrator: Illustrator | None = None,
        draws_rule: bool = True,
    ) -> None:
        self._draws_rule = draws_rule
        is_own = illustrator is not None and illustrator.bundle.id == explanation.bundle
        self.explanation, self.illustrator = explanation, illustrator if is_own else None
        self.damaged: list[str] = []

    @_part("image")
    def _pixels(self) -> Pixels | None:
        return _decode(png) if (png := self.explanation.input.image) else None

    @_part("saliency map")
    def _saliency(self) -> Floats | None:
        return _values(self.explanation.saliency)

    @property
    def is_coarse(self) -> bool:
        return self._pixels is not None and is_coarse(self._pixels)

    @property
    def is_wide(self) -> bool:
        return self._pixels is not None and self._pixels.shape[1] > 1.2 * self._pixels.shape[0]

    @cached_property
    def image(self) -> str | None:
        return None if self._pixels is None else data_url(self._pixels, IMAGE_SIDE, IMAGE_QUALITY)

    @cached_property
    def thumbnail(self) -> str | None:
        return None if self._pixels is None else data_url(self._pixels, THUMBNAIL_SIDE)

    @cached_property
    def saliency(self) -> str | None:
        return self._overlay(self._saliency, COARSE_MAP_SIDE if self.is_coarse else MAP_SIDE)

    @cached_property
    def saliency_thumbnail(self) -> str | None:
        return self._overlay(self._saliency, THUMBNAIL_SIDE)

    @_part("exemplar difference")
    def difference(self) -> str | None:
        values = _values(self.explanation.exemplar_difference)
        return self._overlay(values, COARSE_MAP_SIDE if self.is_coarse else MAP_SIDE)

    @_part("exemplars")
    def exemplars(self) -> list[str]:
        cited = [each.id for each in self.explanation.references if each.role == "exemplar"]
        if cited and self.illustrator:
            return list(map(self.illustrator.reference, cited))
        return [data_url(_decode(each.image)) for each in self.explanation.exemplars]

    @_part("counterexemplars")
    def edits(self) -> list[EditPictures]:
        return [] if self.swaps else list(map(self._edit, self.explanation.counterexemplars))

    @_part("counterexemplars")
    def swaps(self) -> list[SwapPictures]:
        if self.explanation.counterexemplars and not self.illustrator:
            return []  # those hold the result, which a region alone would not show
        cited = self.explanation.references
        return [self._swap(each) for each in cited if each.role == "counterexemplar"]

    @_part("concepts")
    def concepts(self) -> list[tuple[Concept, str | None, tuple[str, ...]]]:
        """Each with its region in the image, and the patches that look like it."""
        return [
            (
                each,
                None
                if self._pixels is None
                else data_url(outlined(self._pixels, each.box), PATCH_SIDE),
                self._patches(each.examples),
            )
            for each in self.explanation.concepts
        ]

    @_part("second opinion's pictures")
    def properties(self) -> dict[str, str]:
        if self._pixels is None or not (opinion := self.explanation.properties):
            return {}
        drawn = property_pictures(self._pixels, [vote.property for vote in opinion.votes])
        encode = png_url if self.is_coarse else data_url
        return {name: encode(picture) for name, picture in drawn.items()}

    @_part("rule's conditions")
    def bounds(self) -> list[ConditionPictures]:
        code, rule = self.explanation.latent, self.explanation.rule
        conditions = rule.conditions if rule else []
        if not self.illustrator:
            return [ConditionPictures(each, code[each.dim]) for each in conditions]
        self.illustrator.concepts.refresh()
        if not (profiles := self.illustrator.concepts.profiles):
            strips = self.illustrator.strips(code, conditions) if self._draws_rule else []
            return [
                ConditionPictures(each, code[each.dim], strip)
                for each, strip in zip_longest(conditions, strips)
            ]
        return [
            ConditionPictures(
                each,
                code[each.dim],
                concept=profiles[each.dim].name,
                amount=amount(each, profiles[each.dim]),
                patches=self._patches(
                    profiles[each.dim].examples[: RULE_PATCHES * self._draws_rule]
                ),
            )
            for each in sorted(conditions, key=lambda condition: condition.above is None)
        ]

    def _overlay(self, values: Floats | None, side: int) -> str | None:
        if values is None:
            return None
        return data_url(overlay(values, self._pixels, side), 2 * side, quality=80)

    def _patches(self, patches: list[Patch]) -> tuple[str, ...]:
        if not self.illustrator:
            return ()
        return tuple(self.illustrator.reference(patch.id, patch.box) for patch in patches)

    def _edit(self, counter: Counterexemplar) -> EditPictures:
        _check_header(counter.image)
        if self._pixels is None:
            return EditPictures(counter, data_url(decode_png(counter.image)))
        edit = ChangedImage.edited(counter, self._pixels)
        side = COARSE_CHANGE_SIDE if self.is_coarse else CHANGE_SIDE
        change = self._overlay(change_between(self._pixels, edit.pixels), side)
        return EditPictures(counter, data_url(edit.pixels), change, edit.area)

    def _swap(self, cited: Reference) -> SwapPictures:
        mask, image = None if cited.mask is None else _decode(cited.mask), self._pixels
        area = 1 if mask is None else float(mask.mean()) / 255
        region = None if mask is None or image is None else data_url(within(image, mask))
        if not self.illustrator or image is None:
            return SwapPictures(cited, area, region)
        donor = self.illustrator.references.read(cited.id)
        result = data_url(ChangedImage.swapped(cited, image, donor).pixels)
        return SwapPictures(
            cited, area, region, None if mask is None else data_url(within(donor, mask)), result
        )


def _values(published: PixelMap | None) -> Floats | None:
    if published is None:
        return None
    _check_header(published.image)
    return map_values(published)


def _decode(png: str) -> Pixels:
    _check_header(png)
    return decode_png(png)


def _check_header(png: str) -> None:
    image = Image.open(io.BytesIO(base64.b64decode(png)), formats=["PNG"])
    if image.width * image.height > MAX_PIXELS or image.mode not in ("L", "RGB"):
        raise ValueError("no model takes such a picture")
