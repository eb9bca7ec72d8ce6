"""The names of the model's classes, in the order of its outputs."""

import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from poemflow.images.labels import Labels
from poemflow.images.tables import Row, is_class_heading, read_text, split_rows, whole_number
from poemflow.schemas.errors import PoemflowError

_FILE_NAME = re.compile(r"[^,]*\.(txt|csv|tsv|json|names)", re.IGNORECASE)
_NUMBER_THEN_NAME = re.compile(r"(\d+)(?:\s*[:.=]\s*|\s+)(\S.*)")


def settle_classes(
    given: Any, own: list[str] | None, labels: Labels | None, count: int
) -> list[str]:
    """Take the names given, else the model's own, else the labels' in sorted order, else 0, 1, ..."""
    positions = [str(index) for index in range(count)]
    if given is not None:
        return read_classes(given, count)
    if own and own != positions and len(own) == count:
        return own
    if labels and len(distinct := set(labels.names)) == count:
        numbers = {whole_number(name) for name in distinct}
        if labels.from_folders or None in numbers:
            return sorted(distinct)
        if len(numbers) == count:
            return [str(number) for number in sorted(filter(lambda n: n is not None, numbers))]
    return positions


def read_classes(source: Any, count: int) -> list[str]:
    """Take a list, names between commas, or the path of a text, CSV or JSON file."""
    where = "--classes"
    if not isinstance(source, str | os.PathLike):
        names = [str(name) for name in source]
    elif isinstance(source, str) and not (os.path.isfile(source) or _FILE_NAME.fullmatch(source)):  # noqa: PTH113 (Path raises for a long list of names)
        names = [name.strip() for name in source.split(",")]
    else:
        where, text = os.fspath(source), read_text(Path(source))
        is_json = text.lstrip().startswith(("[", "{"))
        names = _from_json(text, where) if is_json else _from_rows(split_rows(text), count, where)
    if len(names) != count:
        ends = f", from {names[0]!r} to {names[-1]!r}" if len(names) > 1 else ""
        raise PoemflowError(
            f"the model scores {count} classes, but {where} names {len(names)}{ends}"
        )
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1 or not all(names):
        raise PoemflowError(
            f"each class needs a name of its own, but {where} has {name if uses > 1 else ''!r}"
            + (" twice" if uses > 1 else "")
        )
    return names


def _from_json(text: str, where: str) -> list[str]:
    try:
        content = json.loads(text)
    except ValueError as error:
        raise PoemflowError(f"{where} is not valid JSON: {error}") from None
    if isinstance(content, dict):
        content = content.get("id2label", content)  # a Hugging Face model's config.json
    names = content if isinstance(content, list) else _numbered([*map(list, content.items())])
    if names is None or any(isinstance(name, list | dict) for name in names):
        raise PoemflowError(f"{where} is no list of names, and maps no positions to names")
    return [str(name) for name in names]


def _from_rows(rows: list[Row], count: int, where: str) -> list[str]:
    table = [row.cells for row in rows]
    if len(table) == 1:
        return table[0]
    surplus = len(table) - count
    if surplus > 0 and any(map(is_class_heading, table[surplus - 1])):
        heading, table = table[surplus - 1], table[surplus:]
        named = [column for column, cell in enumerate(heading) if is_class_heading(cell)]
        if len(heading) > 2 and len(named) == 1:
            table = [[cells[0], cells[named[0]]] for cells in table]
    if all(len(cells) == 1 for cells in table):
        pairs = [_NUMBER_THEN_NAME.fullmatch(cells[0]) for cells in table]
        numbered = all(pairs) and _numbered([list(pair.groups()) for pair in pairs if pair])
        return numbered or [cells[0] for cells in table]
    if names := _numbered(table):
        return names
    raise PoemflowError(
        f"{where} has several columns; write one name a line, in quotes if it holds a comma, or "
        f"number the names from 0 to {count - 1}"
    )


def _numbered(table: list[list[Any]]) -> list[Any] | None:
    """For two columns of which one counts from 0 or 1, return the other in that order."""
    for column in (0, 1) if all(len(cells) == 2 for cells in table) else ():
        names = {whole_number(str(cells[column])): cells[1 - column] for cells in table}
        for first in (0, 1):
            if names.keys() == set(numbers := range(first, first + len(table))):
                return [names[number] for number in numbers]
    return None
