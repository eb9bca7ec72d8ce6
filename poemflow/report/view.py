"""The one HTML view of an explanation, for pages, notebooks and the dashboard."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markupsafe import Markup

from poemflow.bundle import Bundle
from poemflow.explainer.doubt import reasons
from poemflow.report.illustrator import Illustrator
from poemflow.report.pictures import CardPictures
from poemflow.report.templating import moment, render, save_page, share
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.explanation import LEAST_WEIGHT, Explanation

# A published rationale may end so. The view gives that number a column with a heading instead.
_WITH_THE_MODEL = re.compile(r" Counting the model too, it is [a-z0-9 ]+%\.$")


@dataclass(frozen=True)
class View:
    """Displays itself in a notebook."""

    explanation: Explanation
    illustrator: Illustrator | None = None

    def _repr_html_(self) -> str:
        return (
            f"<style>{stylesheet()}</style>{render_explanation(self.explanation, self.illustrator)}"
        )

    def save(self, path: str | Path) -> None:
        """Write a page that needs no other file."""
        card = render_explanation(self.explanation, self.illustrator)
        save_page("page.html", path, title="Explanation", card=card)


def show(
    explanation: Explanation | dict[str, Any], bundle: Bundle | str | os.PathLike[str] | None = None
) -> View:
    """Take one explanation, or its parsed JSON. Given its bundle, reference images are drawn."""
    if not isinstance(explanation, Explanation | dict):
        raise PoemflowError(f"show takes one explanation, not a {type(explanation).__name__}")
    if bundle is not None and not isinstance(bundle, Bundle):
        bundle = Bundle.open(bundle)
    return View(Explanation.model_validate(explanation), Illustrator(bundle) if bundle else None)


def stylesheet() -> Markup:
    """Return the theme's colours and the cards' rules, which a page of cards needs once."""
    return render("theme.css") + render("explanation.css")


def render_explanation(explanation: Explanation, illustrator: Illustrator | None = None) -> Markup:
    """Return its card. With its bundle's illustrator, reference images are drawn too."""
    return render_card(CardPictures(explanation, illustrator), is_folded=False)


def render_card(pictures: CardPictures, is_folded: bool = True) -> Markup:
    """Return a card. A folded one loads its pictures late, which halves a page's time to open."""
    explanation = pictures.explanation
    ranking = explanation.properties.ranking if explanation.properties else []
    return render(
        "explanation.html",
        e=explanation,
        pictures=pictures,
        is_folded=is_folded,
        reasons=reasons(explanation),
        rationales={each.label: _WITH_THE_MODEL.sub("", each.rationale) for each in ranking},
        least_weight=LEAST_WEIGHT,
        provenance=_provenance(explanation),
    )


def _provenance(explanation: Explanation) -> dict[str, Any]:
    image, match, origin = explanation.input, explanation.match, explanation.input.origin
    left, top, right, bottom = image.region
    whole = image.region == (0, 0, image.width, image.height)
    seen = "" if whole else f", of which the model saw ({left}, {top}) to ({right}, {bottom})"
    if match.hit:
        matched = (
            f"A hit: a rule {'learned since' if match.learned else 'stored by'} fit was at hand"
        )
    else:
        matched = f"A miss ({match.miss_reason}): no stored rule fitted this image"
    novelty = explanation.novelty_percentile
    return {
        "Original": f"{image.width}×{image.height}{seen}",
        "Record": origin
        and f"{origin.topic}, partition {origin.partition}, offset {origin.offset}",
        "Metadata": explanation.metadata and json.dumps(explanation.metadata, ensure_ascii=False),
        "Published": explanation.published_at and moment(explanation.published_at),
        "Match": matched,
        "Entry": match.entry,
        "Novelty": novelty is not None
        and f"More unusual than {share(novelty)} of reference images",
    }
