"""Lists the images in files, folders, arrays and Python objects, without decoding them."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from poemflow.images import datasets, tiff
from poemflow.images.arrays import as_images, as_one_image, is_array_file, open_array
from poemflow.images.decoding import (
    EXTENSIONS,
    FORMAT_NAMES,
    MAX_DECODED_BYTES,
    as_bad_input,
    is_dicom,
)
from poemflow.images.levels import ValueRange
from poemflow.models.outputs import to_numpy
from poemflow.schemas.errors import BadInput, PoemflowError

_MAX_FILE_BYTES = 2 * MAX_DECODED_BYTES


@dataclass(frozen=True, slots=True)
class Row:
    """One image of an array, channels last."""

    array: np.ndarray
    values: Callable[[], ValueRange | None]  # of its whole set; None for 8 bits
    may_be_a_channel: bool = False


@dataclass(frozen=True, slots=True)
class Item:
    load: Callable[[], bytes | Image.Image | Row]
    # Not so a Dataset, or a Pillow image, which may stand twice in a set.
    is_thread_safe: bool = True


@dataclass
class Collector:
    """Builds the fields of an ImageSet."""

    ids: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    _ranges: dict[object, ValueRange] = field(default_factory=dict)

    def add(self, source: Any) -> None:
        if isinstance(source, str | os.PathLike):
            self._add_path(os.fspath(source))
        elif isinstance(source, bytes | bytearray | memoryview):
            self._add_bytes(bytes(source))
        elif isinstance(source, io.BufferedIOBase | io.RawIOBase):  # else each line is an image
            self._add_bytes(source.read())
        elif isinstance(source, Image.Image):
            self._append(Item(lambda: source, is_thread_safe=False))
        elif datasets.is_dataset(source):
            self._add_dataset(source)
        elif hasattr(source, "__array__"):
            array = to_numpy(source)
            if array.ndim == 1 and array.dtype.kind in "OU":  # paths, as in a pandas Series
                self.add(array.tolist())
            else:
                self._add_array(as_images(array, "the array", hasattr(source, "detach")), None)
        elif isinstance(source, Iterable):
            parts = list(source)
            # Several arrays that all begin with 3 are colour images, not batches of three.
            shapes = [part.shape if isinstance(part, np.ndarray) else () for part in parts]
            are_colour = len(parts) > 1 and all(len(s) == 3 and s[:1] == (3,) for s in shapes)
            for part in parts:
                self.add(as_one_image(part)[None] if are_colour else part)
        else:
            raise PoemflowError(
                "images are paths, arrays, tensors, bytes, Pillow images or a torch Dataset, "
                f"not {type(source).__name__}"
            )

    def _append(self, item: Item, name: str | None = None, label: str = "") -> None:
        # A file's name need not be UTF-8, but an id ends up in JSON.
        text = os.fsencode(name).decode(errors="backslashreplace") if name else str(len(self.ids))
        self.ids.append(text)
        self.labels.append(label)
        self.items.append(item)

    def _add_path(self, path: str) -> None:
        if Path(path).is_dir():
            self._add_folder(path)
        elif is_array_file(path):
            self._add_array(as_images(open_array(path), path), path)
        elif Path(path).exists():
            self._add_file(path, may_have_pages=Path(path).is_file())
            return
        else:
            raise PoemflowError(f"{path} does not exist")
        self.ends.append(len(self.ids))

    def _add_folder(self, folder: str) -> None:
        before = len(self.ids)
        for path, is_image in _walk(folder):
            if is_image:
                subfolder, nested, _ = path[len(folder) :].lstrip(os.sep).partition(os.sep)
                is_tiff = path.lower().endswith((".tif", ".tiff"))
                self._add_file(path, is_tiff, subfolder if nested else "")
            else:
                self.skipped.append(path)
        if len(self.ids) == before:
            raise PoemflowError(f"{folder} holds no {FORMAT_NAMES} file")

    def _add_file(self, path: str, may_have_pages: bool, label: str = "") -> None:
        pages = []
        if may_have_pages:
            with suppress(OSError), Path(path).open("rb") as file:  # reading it names the fault
                pages = tiff.page_offsets(file)
        if len(pages) < 2:
            self._append(Item(partial(_read_file, path)), path, label)
        else:
            for number, offset in enumerate(pages):
                self._append(Item(partial(_read_page, path, offset)), f"{path}#{number}", label)

    def _add_bytes(self, data: bytes) -> None:
        pages = tiff.page_offsets(io.BytesIO(data))
        if len(pages) < 2:
            self._append(Item(lambda: data))
        else:
            for offset in pages:
                self._append(Item(partial(_read_page, data, offset)))

    def _add_array(self, images: np.ndarray, name: str | None) -> None:
        values = self._note_range(images, name)
        are_three_greys = images.ndim == 3 and len(images) == 3

        def row(index: int) -> Row:
            return Row(images[index], values, are_three_greys)

        for index in range(len(images)):
            self._append(Item(partial(row, index)), name and f"{name}#{index}")

    def _note_range(self, array: np.ndarray, name: str | None) -> Callable[[], ValueRange | None]:
        """Add the array's values to its set's: a file, or all arrays of one type in memory."""
        if array.dtype in (np.uint8, bool):
            return lambda: None
        key = name or array.dtype
        try:
            values = ValueRange.of(array)
            self._ranges[key] = ValueRange.join([values, self._ranges.get(key, values)])
            if name:
                values.require_unnormalised()
        except BadInput as error:
            raise PoemflowError(f"{name}: {error}" if name else str(error)) from None
        return partial(self._ranges.get, key)

    def _add_dataset(self, source: Any) -> None:
        """Pass over it once for its labels and its range; an image is fetched again when read."""
        dataset, indices = datasets.unwrap(source)
        names = datasets.class_names(dataset)
        seen = set()
        for index in indices:
            image, label = datasets.read_sample(dataset, index)
            seen.add(label)
            is_array = isinstance(image, np.ndarray)
            values = self._note_range(image, None) if is_array else lambda: None
            text = (
                "" if label is None else names[label] if label in range(len(names)) else str(label)
            )
            load = partial(_load_sample, dataset, index, values)
            self._append(Item(load, is_thread_safe=False), label=text)
        self.classes = self.classes or names or [str(label) for label in sorted(seen - {None})]
        self.ends.append(len(self.ids))


def _load_sample(
    dataset: Any, index: int, values: Callable[[], ValueRange | None]
) -> bytes | Image.Image | Row:
    image, _ = datasets.read_sample(dataset, index)
    if isinstance(image, str | os.PathLike):
        return _read_file(os.fspath(image))
    return Row(image, values) if isinstance(image, np.ndarray) else image


def _walk(folder: str, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, bool]]:
    """Yield each path in sorted order, and whether it is an image file.

    Links are followed, except those that lead back up. Hidden files and folders, such as the
    `._` twins that macOS leaves, are never images.
    """
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith((".", "__MACOSX")):
            yield entry.path, False
        elif entry.is_dir():
            yield from _walk(entry.path, above | {real})
        else:
            is_named = entry.name.lower().endswith(EXTENSIONS)
            yield entry.path, entry.is_file() and (is_named or _is_bare_dicom(Path(entry.path)))


def _is_bare_dicom(path: Path) -> bool:
    """Whether it is DICOM without that extension, as a scanner's IM0001 or dotted number is."""
    if path.name != "DICOMDIR" and (not path.suffix or path.suffix[1:].isdigit()):
        with suppress(OSError), path.open("rb") as file:
            return is_dicom(file.read(256))
    return False


def _read_file(path: str) -> bytes:
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (a Path costs as much as the read)
            if os.fstat(file.fileno()).st_size > _MAX_FILE_BYTES:
                limit = _MAX_FILE_BYTES // 10**6
                raise BadInput("image_too_large", f"the file is past the limit of {limit} MB")
            return file.read()
    except OSError as error:
        raise BadInput("unreadable_file", f"{path} cannot be read: {error.strerror}") from None


def _read_page(source: str | bytes, offset: int) -> bytes:
    try:
        with Path(source).open("rb") if isinstance(source, str) else io.BytesIO(source) as file:
            return tiff.extract_page(file, offset, _MAX_FILE_BYTES)
    except Exception as error:
        raise as_bad_input(error) from None
