"""Small tables of labels or names, as people, spreadsheets and scripts save them."""

import csv
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path

from poemflow.schemas.errors import PoemflowError

_SEPARATORS = "\t;,|"
_STRAY = re.compile(r"[\x00-\x08\x0e-\x1f]|^```", re.MULTILINE)  # control codes, Markdown
_NUMBER = re.compile(r"\+?\d{1,15}(\.\d*|,\d{1,2})?(e\+?\d\d?)?", re.IGNORECASE)
_HEADING = re.compile(r"(true|class|label|category)?(label|class|name|categor(y|ie)|target|y)e?s?")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


def read_rows(path: Path, count: int) -> list[Row]:
    """Return the rows that are not empty, all equally wide, without the columns that are.

    Where several rows are expected (`count`), a file of one row comes back as a column.
    """
    text = _read_text(path)
    rows = _json_rows(text, path) if text.lstrip()[:1] in ("[", "{") else _csv_rows(text, path)
    rows = [row for row in rows if "".join(row.cells).strip(_SEPARATORS)]
    if not rows:
        raise PoemflowError(f"{path} is empty")
    if len(rows) == 1 and count > 1:
        return [Row(rows[0].line, [cell]) for cell in rows[0].cells if cell]
    used = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    return [
        Row(row.line, [row.cells[column] if column < len(row.cells) else "" for column in used])
        for row in rows
    ]


def in_counted_order(rows: list[Row]) -> tuple[int | None, list[Row]]:
    """If one of several columns numbers the rows from 0 or 1, return it and sort by it."""
    width = len(rows[0].cells)
    for column in range(width) if width > 1 else ():
        numbered = {whole_number(row.cells[column]): row for row in rows}
        for first in (0, 1):
            if numbered.keys() == set(numbers := range(first, first + len(rows))):
                return column, [numbered[number] for number in numbers]
    return None, rows


def whole_number(cell: str) -> int | None:
    """Read 7, 07, a spreadsheet's 7.0 and NumPy's 7.000e+00 alike."""
    if _NUMBER.fullmatch(cell) and (number := float(cell.replace(",", "."))).is_integer():
        return int(number)
    return None


def is_class_heading(cell: str) -> bool:
    """Whether this is what people write above a column of labels or class names."""
    return bool(_HEADING.fullmatch(re.sub(r"[\W_]", "", cell.lower())))


def _read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except FileNotFoundError:
        raise PoemflowError(f"{path} does not exist") from None
    except UnicodeDecodeError:
        raise PoemflowError(f"{path} is not UTF-8 text; save it as UTF-8 text or CSV") from None
    if stray := _STRAY.search(text):
        line = text.count("\n", 0, stray.start()) + 1
        raise PoemflowError(f"line {line} of {path} has {stray[0]!r}; save it as plain UTF-8 text")
    return text.replace("\N{NO-BREAK SPACE}", " ")


def _csv_rows(text: str, path: Path) -> list[Row]:
    """A mark separates cells only if most lines have it, so a name may hold a comma."""
    lines = [line for line in text.splitlines() if line.strip()]
    uses = {mark: sum(mark in line for line in lines) for mark in _SEPARATORS}
    separator = max(uses, key=uses.__getitem__)
    if uses[separator] <= len(lines) / 2:
        separator = "\x1f"
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        return [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise PoemflowError(f"line {reader.line_num} of {path} is broken: {error}") from None


def _json_rows(text: str, path: Path) -> list[Row]:
    """A list is one column, and an object two."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PoemflowError(f"{path} is not valid JSON: {error}") from None
    if isinstance(content, dict):
        content = content.get("id2label", content)  # a Hugging Face model's config.json
    table = content.items() if isinstance(content, dict) else [[value] for value in content]
    if not all(isinstance(cell, str | int | float) for cells in table for cell in cells):
        raise PoemflowError(f"{path} is no flat JSON list or object of names and numbers")
    return [Row(line, list(map(str, cells))) for line, cells in enumerate(table, 1)]
