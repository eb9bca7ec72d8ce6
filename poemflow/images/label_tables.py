"""A labels file: one label a line in the images' order, or a table that names each file."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from poemflow.images.folders import EXTENSIONS
from poemflow.images.tables import Row, is_class_heading, read_text, split_rows, whole_number
from poemflow.schemas.errors import PoemflowError

_EXTENSION = "(?:" + "|".join(map(re.escape, EXTENSIONS)) + ")"
_ENDS_IN_EXTENSION = re.compile(f"{_EXTENSION}$", re.IGNORECASE)
_FILE_THEN_SPACE = re.compile(rf"^([^\t;,|\n]*{_EXTENSION}) +(?=[^\s;,|])", re.I | re.MULTILINE)
_TITLE_ROWS = 10


def read_label_table(path: Path, ids: list[str]) -> list[str]:
    rows = split_rows(_FILE_THEN_SPACE.sub("\\1\t", read_text(path)))
    if not rows:
        raise PoemflowError(f"{path} is empty")
    key = _key_column(rows, ids)
    column, rows = _label_column(path, rows, key)
    if key is None:
        rows = _without_heading(path, rows, column, len(ids))
        if blank := [row for row in rows if not row.cells[column]]:
            raise PoemflowError(f"line {blank[0].line} of {path} has no label")
        return [row.cells[column] for row in rows]
    pairs = [(row.cells[key], row.cells[column]) for row in rows if row.cells[column]]
    return labels_by_file(pairs, ids, str(path))


def labels_by_file(pairs: list[tuple[str, str]], ids: list[str], where: str) -> list[str]:
    """Give each image the label of the (file, label) pair whose path ends most like its own."""
    by_ending = defaultdict(list)
    for pair in dict.fromkeys(pairs):
        for ending in _endings(pair[0]):
            by_ending[ending].append(pair)
    labels, owners = [], dict[tuple[str, str], str]()
    for image in ids:
        found = next((by_ending[end] for end in _endings(image) if end in by_ending), None)
        if not found:
            raise PoemflowError(f"there is no label for {image} in {where}")
        if len({label for _, label in found}) > 1:
            raise PoemflowError(f"{image} has several labels in {where}")
        if len(found) == 1 and (owner := owners.setdefault(found[0], image)) != image:
            raise PoemflowError(f"{found[0][0]} in {where} could be {owner} or {image}")
        labels.append(found[0][1])
    return labels


def _endings(path: str) -> Iterator[str]:
    """Longest first: a/b.png, a/b, b.png, b. For FILE#ROW, the row comes last."""
    parts = re.split(r"[/\\]", path)
    for start in range(len(parts)):
        yield (ending := "/".join(parts[start:]))
        if (bare := _ENDS_IN_EXTENSION.sub("", ending)) != ending:
            yield bare
    if (row := path.rpartition("#")[2]) != path and row.isdigit():
        yield row


def _key_column(rows: list[Row], ids: list[str]) -> int | None:
    """The column that names the images, if one does."""
    width = len(rows[0].cells)
    if width == 1:
        return None
    wanted = {_shortest_ending(image) for image in ids}
    found = [
        len(wanted & {_shortest_ending(row.cells[column]) for row in rows})
        for column in range(width)
    ]
    best = found.index(max(found))
    # Numbers that miss some of an array's rows count from 1, or are no row numbers at all.
    are_rows = not any(map(_ENDS_IN_EXTENSION.search, ids))
    names_files = any(_ENDS_IN_EXTENSION.search(row.cells[best]) for row in rows)
    if are_rows:
        return best if found[best] == len(ids) else None
    return best if names_files or found[best] > len(wanted) / 2 else None


def _shortest_ending(path: str) -> str:
    return _ENDS_IN_EXTENSION.sub("", re.split(r"[/\\]|#(?=\d+$)", path)[-1])


def _label_column(path: Path, rows: list[Row], key: int | None) -> tuple[int, list[Row]]:
    """Return the column of labels, and the rows below its heading if that was what told."""
    columns = [column for column in range(len(rows[0].cells)) if column != key]
    if len(columns) > 1:  # ids, of which no two are alike, are no labels
        repeating = [c for c in columns if len({row.cells[c] for row in rows}) < 0.9 * len(rows)]
        columns = repeating or columns
    if len(columns) == 1:
        return columns[0], rows
    for position, row in enumerate(rows[:_TITLE_ROWS]):
        headed = [column for column in columns if is_class_heading(row.cells[column])]
        plain = [column for column in headed if row.cells[column].lower() == "label"]
        if len(chosen := plain or headed) == 1:
            return chosen[0], rows[position + 1 :]
    raise PoemflowError(f"{path} has several columns; write `label` above the one with the labels")


def _without_heading(path: Path, rows: list[Row], column: int, count: int) -> list[Row]:
    """Surplus rows at the top are a title or a heading, unless they look like labels."""
    surplus = len(rows) - count
    if 0 <= surplus <= _TITLE_ROWS:
        labels = {row.cells[column] for row in rows[surplus:]}
        if not any(_is_labelled(row, column, labels) for row in rows[:surplus]):
            return rows[surplus:]
    raise PoemflowError(f"{path} has {len(rows):,} rows, for {count:,} images")


def _is_labelled(row: Row, column: int, labels: set[str]) -> bool:
    cell = row.cells[column]
    return all(row.cells) and (cell in labels or whole_number(cell) is not None)
