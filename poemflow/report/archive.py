"""Reads explanations back from JSON Lines."""

from collections.abc import Callable, Iterable, Iterator

from pydantic import ValidationError

from poemflow.schemas.explanation import Explanation
from poemflow.schemas.strictness import describe

VERSION = Explanation.model_fields["version"].default


def read_explanations(
    lines: Iterable[str], on_bad_line: Callable[[int, str], None]
) -> Iterator[Explanation]:
    """A bad line, such as the cut last one of a growing file, costs only itself."""
    for number, line in enumerate(lines, start=1):
        if line.isspace():
            continue
        try:
            explanation = Explanation.model_validate_json(line)
        except ValidationError as error:
            on_bad_line(number, describe(error))
            continue
        if explanation.version > VERSION:
            on_bad_line(number, f"version {explanation.version} needs a newer poemflow")
        else:
            yield explanation
