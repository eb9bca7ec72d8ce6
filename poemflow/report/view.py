"""The one HTML view of an explanation. It needs nothing but the explanation."""

import base64
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError
from markupsafe import Markup
from PIL import Image

from poemflow.engine.flows.pictures import property_pictures
from poemflow.images.png import decode_png, encode_png
from poemflow.report.overlay import backdrop_of, change_between, map_values, overlay_of
from poemflow.report.templating import percent, render, save_page
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.explanation import Explanation

# Up to this size an image's pixels are drawn as squares, since smoothing would invent detail.
COARSE_SIDE = 64
MAX_PIXELS = 4096**2  # of one picture; a small PNG can unpack to gigabytes
# From pictures that do not decode or fit together, and from a rule on a number that the code lacks.
_DAMAGE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError, UndefinedError)


@dataclass(frozen=True)
class View:
    """Displays itself in a notebook."""

    explanation: Explanation

    def _repr_html_(self) -> str:
        return f"<style>{stylesheet()}</style>{render_explanation(self.explanation)}"

    def save(self, path: str | Path) -> None:
        """Write a page that needs no other file."""
        cards = [render_explanation(self.explanation)]
        save_page("explanations.html", path, title="Explanation", cards=cards, total=1)


def show(explanation: Explanation | dict[str, Any]) -> View:
    """Take one explanation, or its parsed JSON."""
    if not isinstance(explanation, Explanation | dict):
        raise PoemflowError(f"show takes one explanation, not a {type(explanation).__name__}")
    return View(Explanation.model_validate(explanation))


def stylesheet() -> Markup:
    """The CSS that a page of `render_explanation` fragments needs, once."""
    return Markup(render("explanation.css"))


def render_explanation(explanation: Explanation) -> Markup:
    try:
        values = {"e": explanation, "provenance": _provenance(explanation)}
        return Markup(render("explanation.html", **values, **_pictures(explanation)))
    except _DAMAGE as error:
        raise PoemflowError(f"explanation {explanation.id!r} is damaged") from error


def _pictures(explanation: Explanation) -> dict[str, Any]:
    saliency, difference = explanation.saliency, explanation.exemplar_difference
    for part in explanation.input, saliency, difference, *explanation.counterexemplars:
        if part and part.image:
            _check_size(part.image)
    maps = {
        "saliency": saliency and overlay_of(map_values(saliency)),
        "difference": difference and overlay_of(map_values(difference)),
    }
    if explanation.input.image is None:
        return maps | dict.fromkeys(["coarse", "wide", "backdrop", "changes", "properties"], ())
    pixels = decode_png(explanation.input.image)
    votes = explanation.properties.votes if explanation.properties else []
    properties = property_pictures(pixels, [vote.property for vote in votes])
    return maps | {
        "coarse": max(pixels.shape[:2]) <= COARSE_SIDE,
        "wide": pixels.shape[1] > 1.2 * pixels.shape[0],
        "backdrop": backdrop_of(pixels),
        "changes": [
            overlay_of(change_between(pixels, decode_png(counter.image)))
            for counter in explanation.counterexemplars
        ],
        "properties": {
            name: encode_png(picture, small=True) for name, picture in properties.items()
        },
    }


def _check_size(png: str) -> None:
    image = Image.open(io.BytesIO(base64.b64decode(png)), formats=["PNG"])
    if image.width * image.height > MAX_PIXELS:
        raise ValueError("no model takes so large a picture")


def _provenance(explanation: Explanation) -> dict[str, Any]:
    image, match, origin = explanation.input, explanation.match, explanation.input.origin
    left, top, right, bottom = image.region
    whole = image.region == (0, 0, image.width, image.height)
    seen = "" if whole else f", of which the model saw ({left}, {top}) to ({right}, {bottom})"
    if match.hit:
        matched = "hit on a learned entry" if match.learned else "hit on a fitted entry"
    else:
        matched = f"miss ({match.miss_reason})" if match.miss_reason else "miss"
    novelty = explanation.novelty_percentile
    return {
        "Original": f"{image.width}×{image.height}{seen}",
        "SHA-256": image.sha256,
        "Record": origin
        and f"{origin.topic}, partition {origin.partition}, offset {origin.offset}",
        "Metadata": explanation.metadata and json.dumps(explanation.metadata, ensure_ascii=False),
        "Published": explanation.published_at,
        "Explained": explanation.explained_at,
        "Bundle": explanation.bundle,
        "Model": explanation.model,
        "Match": matched,
        "Entry": match.entry,
        "Novelty": novelty is not None and f"above {percent(novelty)} of reference images",
    }
