"""A model that is a Python function, named as `package.module:name`."""

import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from poemflow.schemas.errors import PoemflowError

_REFERENCE = re.compile(r"[\w.]+:[\w.]+")


def is_reference(model: Any) -> bool:
    return isinstance(model, str) and bool(_REFERENCE.fullmatch(model))


def resolve(reference: str) -> Any:
    """Import what the user named. As with `python -m`, the working folder is searched too."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return pkgutil.resolve_name(reference)
    except Exception as error:
        raise PoemflowError(
            f"{reference} cannot be imported: {type(error).__name__}: {error}"
        ) from error


def find_function(model: Any) -> Callable[..., Any]:
    function = resolve(model) if is_reference(model) else model
    if not callable(function):
        raise PoemflowError(f"{model} is no function, package.module:name or http(s) URL")
    return function
