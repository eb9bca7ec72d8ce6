"""The true label of each image: from an array, a table or the folders that hold the images."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from poemflow.engine.arrays import Ints
from poemflow.images.arrays import is_array_file, open_array
from poemflow.images.label_tables import labels_by_file, read_label_table
from poemflow.images.sets import ImageSet, open_images
from poemflow.images.tables import whole_number
from poemflow.schemas.errors import PoemflowError


@dataclass(frozen=True)
class Labels:
    names: list[str]  # one for each image: a class's name, or its position
    from_folders: bool = False
    is_implied: bool = False  # by the images' subfolders, which may as well be dates or cameras

    def indices(self, classes: Sequence[str]) -> Ints | None:
        """Return each label's position in `classes`; None for subfolders that are no classes."""
        distinct = set(self.names)
        for spelling in (str, _loosely):
            known = {spelling(name): index for index, name in enumerate(classes)}
            if len(known) == len(classes) and all(spelling(name) in known for name in distinct):
                break
        else:
            # All labels are names, or all are positions: a mix could mean either.
            by_name, known = known, {str(index): index for index in range(len(classes))}
            if not all(_loosely(name) in known for name in distinct):
                if self.is_implied:
                    return None
                raise self._unknown(classes, {*known, *by_name})
        positions = {name: known[spelling(name)] for name in distinct}
        return np.array([positions[name] for name in self.names], np.int64)

    def _unknown(self, classes: Sequence[str], known: set[str]) -> PoemflowError:
        listed = ", ".join(classes[:20]) + (", ..." if len(classes) > 20 else "")
        for position, name in enumerate(self.names, 1):
            if _loosely(name) not in known:
                return PoemflowError(
                    f"label {position}, {name!r}, is none of the model's {len(classes)} classes "
                    f"({listed}); correct it, or name the classes at `fit` with --classes"
                )
        return PoemflowError(f"the labels mix the classes' names ({listed}) with their positions")


def open_labels(source: Any, images: ImageSet) -> Labels | None:
    """Without a source, the images' subfolders are taken. "none" turns that off."""
    if source is None:
        folders = [name for name in images.subfolders if name]
        return Labels(folders, True, True) if folders and len(folders) == len(images) else None
    if not isinstance(source, str | os.PathLike):
        return Labels(_from_array(np.asarray(source), len(images), "there are"))
    path = os.fspath(source)
    if path == "none":
        return None
    if Path(path).is_dir():
        return Labels(_from_folder(path, images), from_folders=True)
    if is_array_file(path):
        return Labels(_from_array(open_array(path), len(images), f"{path} has"))
    return Labels(read_label_table(Path(path), images.ids))


def read_labels(source: Any, images: ImageSet, classes: Sequence[str]) -> Ints | None:
    """Return the index in `classes` of each image's label, or None if there are no labels."""
    labels = open_labels(source, images)
    return labels.indices(classes) if labels else None


def _loosely(name: str) -> str:
    number = whole_number(name)
    return unicodedata.normalize("NFC", name).casefold() if number is None else str(number)


def _from_array(array: np.ndarray, count: int, subject: str) -> list[str]:
    if array.ndim == 2 and min(array.shape) > 1:
        if array.dtype.kind not in "biuf" or not (np.count_nonzero(array, axis=1) == 1).all():
            raise PoemflowError(f"{subject} rows of {array.shape[1]} values that are not one-hot")
        array = array.argmax(axis=1)
    if array.size != count:
        raise PoemflowError(f"{subject} {array.size:,} labels, for {count:,} images")
    if array.dtype.kind == "b" or (array.dtype.kind == "f" and (array % 1 == 0).all()):
        array = array.astype(np.int64)
    return array.ravel().astype(str).tolist()


def _from_folder(folder: str, images: ImageSet) -> list[str]:
    filed = open_images(folder)
    pairs = [(path, name) for path, name in zip(filed.ids, filed.subfolders, strict=True) if name]
    return labels_by_file(pairs, images.ids, f"the class subfolders of {folder}")
