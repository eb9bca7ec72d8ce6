"""Options of the commands that explain images."""

from typing import Annotated

import typer

Model = Annotated[
    str | None,
    typer.Option(envvar="POEMFLOW_MODEL", help="The bundle's remote or Python model."),
]
Device = Annotated[str, typer.Option(envvar="POEMFLOW_DEVICE", help="cpu or cuda.")]
