"""Reads verdicts from a table, and keeps users' text from becoming a spreadsheet's formula."""

import re
from dataclasses import dataclass
from pathlib import Path

from poemflow.images.tables import Rows, is_class_heading, parse_rows, read_text
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.store import Verdict
from poemflow.store.rows import KEY_PATTERN

TITLE_ROWS = 10
ID_HEADINGS = ("id", "imageid", "image", "filename", "file", "path")
TRUTH_HEADINGS = ("truelabel", "verdict", "groundtruth")
_FORMULA = r"'*[\s=+\-@\uff1d\uff0b\uff0d\uff20]"  # the last four are full-width


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if re.match(_FORMULA, text) else text


def _as_written(cell: str) -> str:
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell


@dataclass(frozen=True)
class VerdictTable:
    verdicts: list[Verdict]
    unlabelled: int  # rows with an empty label, which change nothing


def read_verdicts(path: Path, label_column: str | None = None) -> VerdictTable:
    """Read a table with a `key` or an `id` for each row, and its true label."""
    rows = parse_rows(read_text(path), str(path))
    if [*map(len, rows)] == [1, 1]:  # a single row comes back as a column
        rows = [[cell for (cell,) in rows]]
    top, key, id, label = _columns(rows, label_column, path)
    verdicts, unlabelled, labels = [], 0, dict[tuple[str, str], str]()
    for row in rows[top:]:
        if top and row == rows[top - 1]:  # as where files have been joined
            continue
        own = tuple("" if at is None else _as_written(row[at]) for at in (key, id))
        if not row[label]:
            unlabelled += 1
        elif not any(own):
            raise PoemflowError(f"{path} has the label {row[label]!r} in a row with no key or id")
        elif (other := labels.setdefault((own[0], own[1]), row[label])) != row[label]:
            name = own[0] or own[1]
            raise PoemflowError(f"{path} gives {name!r} two labels, {other!r} and {row[label]!r}")
        else:
            verdicts.append(Verdict(key=own[0] or None, id=own[1], label=_as_written(row[label])))
    if not verdicts:
        raise PoemflowError(f"{path} has no row with a label")
    return VerdictTable(verdicts, unlabelled)


def _columns(rows: Rows, wanted: str | None, path: Path) -> tuple[int, int | None, int | None, int]:
    """Return the first row after any headings, and the columns of the key, the id and the label."""
    for line, row in enumerate(rows[:TITLE_ROWS], 1):
        headings = [_heading(cell) for cell in row]
        key, id = _first_of(["key"], headings), _first_of(ID_HEADINGS, headings)
        if key is None and id is None:
            continue
        label = _first_of([_heading(wanted)] if wanted else TRUTH_HEADINGS, headings)
        likely = [at for at, heading in enumerate(headings) if is_class_heading(heading)]
        if label is None and not wanted and len(likely) == 1:
            label = likely[0]
        if label is None:
            raise PoemflowError(
                f"{path} has the columns {', '.join(filter(None, row))}; head that of the true "
                "labels `label`, or name it with --label-column"
            )
        return line, key, id, label
    if len(rows[0]) != 2 or wanted:
        raise PoemflowError(f"{path} needs a column headed `id` or `key`, and one headed `label`")
    return (0, 0, None, 1) if re.fullmatch(KEY_PATTERN, rows[0][0]) else (0, None, 0, 1)


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())


def _first_of(names: tuple[str, ...] | list[str], headings: list[str]) -> int | None:
    return next((headings.index(name) for name in names if name in headings), None)
