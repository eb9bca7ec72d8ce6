"""Finds the image files under a folder."""

import os
from collections.abc import Iterator

EXTENSIONS = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    *(".webp", ".tif", ".tiff", ".bmp", ".gif"),
)


def walk(folder: str, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, bool]]:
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
            yield from walk(entry.path, above | {real})
        else:
            yield entry.path, entry.name.lower().endswith(EXTENSIONS) and entry.is_file()
