"""Renders the dashboard's templates, with every value escaped."""

from datetime import UTC, datetime
from functools import cache
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment
from markupsafe import Markup

from poemflow.engine.wording import listed
from poemflow.report.status import places_text
from poemflow.report.templating import moment, template_environment
from poemflow.schemas.monitoring import DriftEvent
from poemflow.store.alarms import alarm_key
from poemflow.web import charts

TIME_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(values)


def address(page: str = "", pairs: Any = (), **parameters: Any) -> str:
    """Return the link to a view of the dashboard."""
    named = [(name, value) for name, value in parameters.items() if value is not None]
    query = urlencode([*pairs, *named])
    return f"#/{page}?{query}" if query else f"#/{page}"


def of_source(name: str | None) -> list[tuple[str, str]]:
    return [("source", name)] if name else [("sourceless", "true")]


def whole(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    for unit, length in TIME_UNITS:
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"


def instant(time: datetime | float) -> str:
    at = time if isinstance(time, datetime) else datetime.fromtimestamp(time, UTC)
    return f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%S}Z"


def clock(time: datetime | float) -> Markup:
    """The page rewrites it in the reader's own zone."""
    text = moment(datetime.fromisoformat(at := instant(time)))
    return Markup('<time datetime="{0}" title="{1}">{1}</time>').format(at, text)


def without_examples(event: DriftEvent) -> str:
    """Return its message without the ids, which the page makes links of."""
    for count in range(len(event.example_ids), 0, -1):
        if (pointer := f" Look at {', '.join(event.example_ids[:count])}.") in event.message:
            return event.message.replace(pointer, "")
    return event.message


@cache
def _environment() -> Environment:
    environment = template_environment("poemflow.web")
    wordings = listed, whole, duration, instant, clock
    others = alarm_key, without_examples, places_text, of_source, charts.column
    environment.filters.update({each.__name__: each for each in (*wordings, *others)})
    environment.globals.update(address=address, charts=charts)
    return environment
