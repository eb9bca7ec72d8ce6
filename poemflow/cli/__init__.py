"""The `poemflow` command."""

import pkgutil
import sys
from importlib import import_module

import typer

from poemflow.cli import commands
from poemflow.schemas.errors import PoemflowError


def build_app() -> typer.Typer:
    """Each module of `commands` gives the function of its own name as a command."""
    app = typer.Typer(
        help="Explain an image classifier's decisions as fast as the images arrive.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.command()(getattr(import_module(f"{commands.__name__}.{module.name}"), module.name))
    return app


def main() -> None:
    try:
        build_app()(prog_name="poemflow")
    except (PoemflowError, OSError) as error:
        sys.exit(f"poemflow: {error}")
