"""Reads the true label of each image from an array, a table, or the images' own folders."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from poemflow.engine.arrays import Ints
from poemflow.engine.classifier import NO_LABEL
from poemflow.images import tables
from poemflow.images.arrays import is_array_file, open_array
from poemflow.images.decoding import EXTENSIONS
from poemflow.images.sets import ImageSet, open_images
from poemflow.schemas.errors import PoemflowError

Column = tuple[list[str], list[str]]  # each row's label or "", and the headings of one-hot columns

_ANY_EXTENSION = "(?:" + "|".join(map(re.escape, EXTENSIONS)) + ")"
_EXTENSION = re.compile(rf"{_ANY_EXTENSION}(#\d+)?$", re.IGNORECASE)
_PAGE = re.compile(r"(?<=\.tif)#\d+$|(?<=\.tiff)#\d+$", re.IGNORECASE)
_FILE_THEN_LABEL = re.compile(rf"(.*{_ANY_EXTENSION})\s+(.+)", re.IGNORECASE)  # as Caffe lists them
_LABEL_STUDIO = re.compile(r"^.*/data/(?:upload/\d+/[0-9a-f]{8}-|local-files/\?d=)(.*)")


@dataclass(frozen=True)
class Labels:
    names: list[str]  # for each image: a class's name, its position, or "" if it has no label
    class_lists: list[list[str]] = field(default_factory=list)  # what the classes may be, in order
    is_implied: bool = False  # by subfolders, which may as well be dates or cameras

    def indices(self, classes: Sequence[str]) -> Ints | None:
        """Return each label's position in `classes`, or NO_LABEL; None if no image has one."""
        known = _positions(set(self.names) - {""}, classes, self.is_implied)
        return np.array([known.get(name, NO_LABEL) for name in self.names]) if known else None


def open_labels(source: Any, images: ImageSet, column: str | None = None) -> Labels | None:
    """Read labels from a table, an array, a mapping or a folder of class folders.

    Without a source, take the images' subfolders or their Dataset's labels; "none" does not.
    """
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    if path not in (None, "none") and not (Path(path).is_dir() or is_array_file(path)):
        names, order = _from_table(Path(path), images, column)
        return Labels(names, [order or _sorted(names)])
    if column:
        raise PoemflowError("--label-column goes with --labels FILE.csv")
    if path == "none" or (source is None and not any(images.labels)):
        return None
    if source is None:  # folders sort as text even where they are numbers, as in torchvision
        spans = [*pairwise([0, *images.ends, len(images)]), (0, len(images))]
        each = [sorted(set(images.labels[start:end]) - {""}) for start, end in spans]
        return Labels(images.labels, [images.classes] if images.classes else each, is_implied=True)
    if path and Path(path).is_dir():
        filed = open_images(path)
        names = _by_file(zip(filed.ids, filed.labels, strict=True), images.ids, path)
        return Labels(names, [sorted(set(names) - {""})])
    if isinstance(source, Mapping):
        pairs = ((str(file), _as_text(label)) for file, label in source.items())
        names = _by_file(pairs, images.ids, "the labels")
    else:
        array = open_array(path) if path else np.asarray(source)
        names = _from_array(array, images, f"{path} has" if path else "there are")
    return Labels(names, [_sorted(names)])


def read_labels(
    source: Any, images: ImageSet, classes: Sequence[str], column: str | None = None
) -> Ints | None:
    """Return the index in `classes` of each image's label, or NO_LABEL; None if none has one."""
    labels = open_labels(source, images, column)
    return labels.indices(classes) if labels else None


def _sorted(names: list[str]) -> list[str]:
    distinct = set(names) - {""}
    numbers = {number for name in distinct if (number := tables.whole_number(name)) is not None}
    return list(map(str, sorted(numbers))) if len(numbers) == len(distinct) else sorted(distinct)


def _positions(names: set[str], classes: Sequence[str], is_implied: bool) -> dict[str, int]:
    """Map each label to its class. All are names or all are positions: a mix could mean either."""
    places = {form(name): at for form in (loosely, str) for at, name in enumerate(classes)}
    named = {n: at for n in names if (at := places.get(n, places.get(loosely(n)))) is not None}
    numbers = {name: at for name in names if (at := tables.whole_number(name)) is not None}
    valid = {name: at for name, at in numbers.items() if at < len(classes)}
    if len(names) in (len(named), len(valid)):
        return named if len(named) == len(names) else valid
    if is_implied:  # other folders may stand among the classes, but numbers would be off by one
        is_shifted = numbers.keys() & named and str(len(classes)) in names - named.keys()
        return named if len(named) > 1 and not is_shifted else {}
    listed = ", ".join(classes[:20]) + (", ..." if len(classes) > 20 else "")
    if wrong := sorted(names - named.keys() - valid.keys()):
        raise PoemflowError(
            f"the label {wrong[0]!r} is none of the model's {len(classes)} classes ({listed}); "
            "correct it, choose a --label-column, or name the classes at `fit` with --classes"
        )
    raise PoemflowError(f"the labels mix the classes' names ({listed}) with their positions")


def loosely(name: str) -> str:
    """Return the form in which labels are compared: Cat as cat, and 07 or 7.0 as 7."""
    number = tables.whole_number(name)
    return unicodedata.normalize("NFC", name).casefold() if number is None else str(number)


def _from_array(array: np.ndarray, images: ImageSet, subject: str) -> list[str]:
    if array.ndim == 2 and min(array.shape) > 1:
        if array.dtype.kind not in "biuf" or not (np.count_nonzero(array, axis=1) == 1).all():
            raise PoemflowError(f"{subject} rows of {array.shape[1]} values that are not one-hot")
        array = array.argmax(axis=1)
    if array.size not in (len(images), *images.ends):
        raise PoemflowError(f"{subject} {array.size:,} labels, for {len(images):,} images")
    names = [_as_text(label) for label in array.ravel().tolist()]
    return names + [""] * (len(images) - len(names))


def _as_text(label: Any) -> str:
    if isinstance(label, bool) or (isinstance(label, float) and label.is_integer()):
        return str(int(label))
    if isinstance(label, str | bytes):
        return os.fsdecode(label)
    return "" if str(label) in ("None", "nan", "<NA>") else str(label)


def _from_table(path: Path, images: ImageSet, column: str | None) -> Column:
    rows = tables.parse_rows(tables.read_text(path), str(path))
    rows = tables.without_title(tables.split_cells(rows, _FILE_THEN_LABEL))
    if (key := _file_column(rows, images.ids)) is not None:
        labels, order = _label_column(rows, key, column, path)
        pairs = zip((row[key] for row in rows), labels, strict=True)
        return _by_file(pairs, images.ids, str(path)), order
    sizes = {*images.ends, len(images)}  # the labels may cover only the first folders and arrays
    top = int(any(map(tables.is_class_heading, rows[0])) or len(rows) not in sizes)
    key, body = tables.sort_by_index(rows[top:] or rows)
    labels, order = _label_column(rows[:top] + body, key, column, path)
    is_label = labels[0] and all(rows[0]) and (labels[0] in labels[1:] or labels[0].isdigit())
    if len(body) not in sizes or (top and is_label) or not any(labels[top:]):
        count = sum(map(bool, labels if is_label else labels[top:]))
        raise PoemflowError(f"{path} has labels in {count:,} rows, for {len(images):,} images")
    return labels[top:] + [""] * (len(images) - len(body)), order


def _by_file(pairs: Iterable[tuple[str, str]], ids: list[str], where: str) -> list[str]:
    """Give each image the label of the (file, label) pair whose path ends most like its own."""
    by_ending, owners, labels = defaultdict(list), dict[str, tuple[int, str]](), [""] * len(ids)
    for file, label in dict.fromkeys(pairs):
        for ending in _endings(file):
            by_ending[ending].append((file, label))
    matches = [next((end for end in _endings(id) if end in by_ending), "") for id in ids]
    # The longest match goes first, so that recent/1.png does not take old/1.png's label.
    for row in sorted(range(len(ids)), key=lambda row: -matches[row].count("/")):
        claim = matches[row].count("/"), _PAGE.sub("", ids[row])
        found = by_ending[matches[row]] if matches[row] else []
        found = [pair for pair in found if owners.setdefault(pair[0], claim)[0] == claim[0]]
        if len(names := {label for _, label in found if label}) > 1:
            raise PoemflowError(f"{ids[row]} has several labels in {where}")
        if len(found) == 1 and (owner := owners[found[0][0]]) != claim:
            raise PoemflowError(f"{found[0][0]} in {where} could be {owner[1]} or {claim[1]}")
        labels[row] = names.pop() if names else ""
    if not any(labels):
        raise PoemflowError(f"{where} has a label for none of the images, such as {ids[0]}")
    return labels


def _endings(path: str) -> Iterator[str]:
    """Yield them longest first: a/b.png, a/b, b.png, b. Label Studio writes _ for a space."""
    path = _LABEL_STUDIO.sub(lambda served: unquote(served[1]), path)
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    forms = (form for end in endings for form in (end, _PAGE.sub("", end), _EXTENSION.sub("", end)))
    yield from dict.fromkeys([*forms, parts[-1].replace(" ", "_")])


def _file_column(rows: tables.Rows, ids: list[str]) -> int | None:
    """The column that names the images, with or without their extensions, if one does."""
    files = [id for id in ids if _EXTENSION.search(id) or not id[-1].isdigit()]  # no array's rows
    stems, found = {Path(_EXTENSION.sub("", file)).name for file in files}, []
    for at, cells in enumerate(zip(*rows, strict=True)):
        named = len(stems.intersection(end for cell in cells for end in _endings(cell)))
        has_extension = bool(_EXTENSION.search(cells[-1]))
        if has_extension or (len(rows[0]) > 1 and named > min(len(rows), len(ids)) / 2):
            found.append((has_extension, named, -at))
    return -max(found)[2] if found and files else None


def _label_column(rows: tables.Rows, key: int | None, wanted: str | None, path: Path) -> Column:
    first, last = rows[0], rows[-1]
    columns = [at for at, cell in enumerate(last) if at != key and not _EXTENSION.search(cell)]
    named = [at for at in columns if first[at].casefold() == (wanted or "label").casefold()]
    if wanted and not named:
        raise PoemflowError(f"{path} has no column {wanted!r}, but {', '.join(first)}")
    named = named or [at for at in columns if tables.is_class_heading(first[at])]
    if not columns:
        raise PoemflowError(f"{path} names files, but has no column of labels; add one")
    if 1 in (len(named), len(columns)):
        return [row[(named or columns)[0]] for row in rows], []
    flags = [[tables.whole_number(row[at] or "0") for at in columns] for row in rows]
    top = int(not set(flags[0]) <= {0, 1})
    if not all(set(row) <= {0, 1} and row.count(1) < 2 for row in flags[top:]):
        raise PoemflowError(
            f"{path} has several columns ({', '.join(first)}), and they are not one-hot; name "
            "the one with the labels with --label-column"
        )
    order = [first[at] if top else str(index) for index, at in enumerate(columns)]
    return [""] * top + [order[row.index(1)] if 1 in row else "" for row in flags[top:]], order
