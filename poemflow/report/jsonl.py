"""Reads explanations back from a file of JSON Lines, of any size."""

from codecs import BOM_UTF8
from collections.abc import Collection, Iterator
from pathlib import Path

import rich.progress
from pydantic import ValidationError
from pydantic_core import from_json

from poemflow.progress import Progress
from poemflow.schemas.evaluation import LeftOut
from poemflow.schemas.explanation import Explanation
from poemflow.schemas.strictness import describe

VERSION = Explanation.model_fields["version"].default
NAMED_LINES = 5


def read_explanations(
    file: Path, ids: Collection[str], progress: Progress
) -> Iterator[Explanation | LeftOut]:
    """Yield those with one of `ids`, or all. A bad line, such as a cut last one, is a LeftOut."""
    bad_lines, absent = 0, dict.fromkeys(ids)
    for number, line in enumerate(_lines(file, progress), start=1):
        if line.isspace():
            continue
        parsed = _parse(line)
        if isinstance(parsed, str):
            bad_lines += 1
            if bad_lines <= NAMED_LINES:
                progress.say(f"{file}:{number} is left out: {parsed}")
            yield LeftOut(id=f"Line {number:,} of {file.name}", reason=parsed)
        elif not ids or parsed.id in ids:
            absent.pop(parsed.id, None)
            yield parsed
    if bad_lines > NAMED_LINES:
        progress.say(f"{bad_lines:,} lines are left out in all.")
    if len(absent) < len(ids):  # if all are absent, that is the caller's error to give
        for name in absent:
            progress.say(f"No explanation has the id {name!r}.")


def _parse(line: bytes) -> Explanation | str:
    """Return the explanation, or what is wrong with the line."""
    try:
        explanation = Explanation.model_validate(from_json(line, allow_inf_nan=False))
    except ValidationError as error:
        return describe(error)
    except ValueError as error:
        return f"Invalid JSON: {error}"
    if explanation.version > VERSION:
        return f"version {explanation.version} needs a newer poemflow"
    return explanation


def _lines(file: Path, progress: Progress) -> Iterator[bytes]:
    """Yield them as bytes, so that a line cut within a character does not end the reading."""
    console = progress.console
    bar = rich.progress.Progress(console=console, transient=True, disable=not console.is_terminal)
    with bar, bar.open(file, "rb", description="Reading") as lines:
        for line in lines:
            yield line.removeprefix(BOM_UTF8)
