"""Renders the templates, with every value escaped, and words the numbers that pages share."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from poemflow.engine.wording import percent
from poemflow.outputs import atomic_write


def render(template: str, **values: Any) -> Markup:
    return Markup(_environment().get_template(template).render(values))


def save_page(template: str, path: str | Path, **values: Any) -> None:
    """Write a page whole or not at all. Its policy lets it run `page.js` and load nothing."""
    script = render("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment().get_template(template)
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page.generate(values, script=script, script_digest=digest))


def share(part: float | None, decimals: int = 0) -> str:
    """Format a counted share, which is never rounded up to all or down to none.

    A model's score is not counted, and has `percent`, so that a page reads as a summary does.
    """
    if part is None:
        return "–"
    if 0.99 < part < 1:
        return f"{min(part, 0.999):.1%}"
    least = 10 ** -(2 + decimals)
    return f"under {least:.{decimals}%}" if 0 < part < least / 2 else f"{part:.{decimals}%}"


def out_of(count: int, total: int) -> str:
    """Format a share with the counts behind it, such as "75.0% (3 of 4)"."""
    return f"{share(count / total, 1)} ({count:,} of {total:,})" if total else "–"


def number(count: int, noun: str = "") -> str:
    """Format a count, with a noun whose plural ends in s."""
    return f"{count:,} {noun}{'s' * (count != 1)}" if noun else f"{count:,}"


def moment(time: datetime) -> str:
    """Format a time in UTC. One without a zone is shown as it is."""
    if time.tzinfo is None:
        return f"{time:%Y-%m-%d %H:%M:%S}"
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def template_environment(package: str) -> Environment:
    """Return a new environment for a package's templates, with the filters that pages share."""
    environment = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=percent, share=share, out_of=out_of, number=number, moment=moment
    )
    return environment


@cache
def _environment() -> Environment:
    return template_environment("poemflow.report")
