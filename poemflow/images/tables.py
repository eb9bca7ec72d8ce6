"""Small text tables, as people and spreadsheets save them."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

from poemflow.schemas.errors import PoemflowError

_SEPARATORS = "\t;,|"
_WHOLE_NUMBER = re.compile(r"\+?(\d{1,18})([.,]0*)?")
_HEADINGS = re.compile(
    r"(true|class|label|category)?(label|class|classe|name|category|categorie|target|y)s?"
)


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


def read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except FileNotFoundError:
        raise PoemflowError(f"{path} does not exist") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise PoemflowError(f"{path} is not UTF-8 text; save it as UTF-8 text or CSV")
    return text


def split_rows(text: str) -> list[Row]:
    """Return the rows that are not empty, all equally wide, without the columns that are.

    A mark separates cells only if most lines have it, so a name may hold a comma.
    """
    lines = [line for line in text.splitlines() if line.strip()]
    uses = {mark: sum(mark in line for line in lines) for mark in _SEPARATORS}
    separator = max(uses, key=uses.__getitem__)
    if uses[separator] <= len(lines) / 2:
        separator = "\0"
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise PoemflowError(f"line {reader.line_num} of the table is broken: {error}") from None
    rows = [row for row in rows if "".join(row.cells).strip(_SEPARATORS)]
    used = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    return [
        Row(row.line, [row.cells[column] if column < len(row.cells) else "" for column in used])
        for row in rows
    ]


def whole_number(cell: str) -> int | None:
    """Read 7, 07 and a spreadsheet's 7.0 alike."""
    match = _WHOLE_NUMBER.fullmatch(cell)
    return int(match[1]) if match else None


def is_class_heading(cell: str) -> bool:
    """Whether this is what people write above a column of labels or class names."""
    return bool(_HEADINGS.fullmatch(re.sub(r"[\W_]", "", cell.lower())))
