from typing import Annotated

import typer

from poemflow.cli.options import DEFAULT_URL, Token, Url, write_json


def status(
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print all of it, as JSON.")] = False,
) -> None:
    """Show the pool's counters, backlog, troubles and drift alarms."""
    from poemflow.report.status import status_text
    from poemflow.schemas.status import Status
    from poemflow.web.client import ask

    current = ask(url, "/v1/status", token, Status)
    if as_json:
        write_json(current)
    else:
        print(status_text(current))
