from typing import Annotated
from urllib.parse import urlencode

import typer

from poemflow.cli.options import DEFAULT_URL, Since, Token, Url
from poemflow.schemas.errors import PoemflowError


def baseline(
    source: Annotated[str | None, typer.Option(help="Only this source.")] = None,
    since: Since = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Go back to the bundle's reference.")
    ] = False,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Make each source's traffic its own reference for drift.

    It takes the traffic as it is now, and any that has alternated with it, as night does with day.

    With --since it takes all the traffic from then on, up to two weeks of it.
    """
    from poemflow.report.status import baseline_text
    from poemflow.schemas.monitoring import BaselineOutcome
    from poemflow.web.client import ask

    if reset and since:
        raise PoemflowError("give --reset or --since, not both")
    given = {"source": source, "since": since and since.astimezone().isoformat()}
    query = urlencode({"reset": reset} | {name: value for name, value in given.items() if value})
    outcomes = ask(url, f"/v1/baseline?{query}", token, list[BaselineOutcome], "POST")
    if not outcomes:
        raise PoemflowError("the monitor has seen no image yet")
    print(baseline_text(outcomes))
    if not any(outcome.done for outcome in outcomes):
        raise PoemflowError("no reference was changed")
