"""The `poemflow` command."""

import io
import pkgutil
import sys
from importlib import import_module
from typing import Annotated, Any

import typer

from poemflow.cli import commands
from poemflow.schemas.errors import BadOptions, PoemflowError


def build_app() -> typer.Typer:
    """Each module of `commands` gives the function of its own name as a command."""
    app = typer.Typer(
        callback=_root, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.command()(getattr(import_module(f"{commands.__name__}.{module.name}"), module.name))
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a name's letters
    app = build_app()
    try:
        app(prog_name="poemflow")
    except BadOptions as error:
        sys.exit(f"poemflow: {_as_typed(error, app)}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        sys.exit(f"poemflow: {cause}")
    except PoemflowError as error:
        sys.exit(f"poemflow: {error}")


def _as_typed(error: BadOptions, app: typer.Typer) -> BadOptions:
    """Name each option by its flag, or by its variable if it has no flag."""
    group: Any = typer.main.get_command(app)
    flags = {p.name: p.opts[0] for command in group.commands.values() for p in command.params}
    return BadOptions(
        [
            (name and flags.get(name, f"POEMFLOW_{name.upper()}"), fault)
            for name, fault in error.problems
        ]
    )


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"poemflow {version('poemflow')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Explain an image classifier's decisions as fast as the images arrive."""
