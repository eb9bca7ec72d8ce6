"""Options of the commands that ask a running `serve`."""

from typing import Annotated

import typer

DEFAULT_URL = "http://127.0.0.1:8080"

Url = Annotated[str, typer.Option(envvar="POEMFLOW_URL", help="Where any `serve` listens.")]
