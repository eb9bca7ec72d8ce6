"""Makes a command's flags from the fields of an Options class, so that each is declared once."""

import inspect
from collections.abc import Callable
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from poemflow.schemas.strictness import Options


def with_flags[Command: Callable[..., None]](
    options: type[Options], panel: str, variables: bool = False
) -> Callable[[Command], Command]:
    """Decorate a command that takes `**options`. A flag that is not given arrives as None.

    With `variables`, each flag is also read from POEMFLOW_<NAME>.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        named = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        flags = [
            _flag(name, field, panel, variables) for name, field in options.model_fields.items()
        ]
        command.__signature__ = signature.replace(parameters=named + flags)  # type: ignore[attr-defined]
        command.__annotations__ |= {flag.name: flag.annotation for flag in flags}
        return command

    return decorate


def _flag(name: str, field: FieldInfo, panel: str, variables: bool) -> inspect.Parameter:
    kind, choices = _typed_as(field.annotation)
    is_plain = isinstance(field.default, str | int | float)
    listed = f" ({', '.join(choices)})" if choices else ""
    option = typer.Option(
        help=(field.description or "") + listed,
        metavar=field.title or ("CHOICE" if choices else None),
        show_default=str(field.default).lower() if is_plain else False,
        envvar=f"POEMFLOW_{name.upper()}" if variables else None,
        rich_help_panel=panel,
    )
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _typed_as(annotation: Any) -> tuple[Any, list[str]]:
    """The type that the command line reads, and its choices. The Options class checks the rest."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, Annotated):
        return _typed_as(next(argument for argument in arguments if argument is not NoneType))
    if origin is Literal:
        return type(arguments[0]), [str(argument) for argument in arguments]
    if origin is dict:
        return list[str], []
    return annotation if annotation in (bool, int, float) else str, []
