"""Finds the pages of a TIFF, and copies one into a file of its own without decoding it."""

import io
import struct
from contextlib import suppress
from typing import IO

from PIL import ExifTags
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from poemflow.schemas.errors import BadInput

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TAG = ExifTags.Base
_PREVIEW_OR_MASK = 0b101  # of NewSubfileType
# The tags that describe pixels. Others may point to places that the copy lacks.
_COPIED = {*range(256, 260), 262, 266, 274, *range(277, 282), 284, 317, 320, 322, 323, 325, 332}
_COPIED |= {338, 339, 347, *range(529, 533)}


def page_offsets(file: IO[bytes]) -> list[int]:
    """Return where each page's directory lies; nothing for another kind of file."""
    header = file.read(16)
    if not header.startswith(SIGNATURES):
        return []
    order, is_big = "<" if header.startswith(b"II") else ">", b"+" in header[2:4]
    count, pointer, entry_size = ("Q", "Q", 20) if is_big else ("H", "L", 12)

    def read(layout: str, at: int) -> tuple[int, ...]:
        file.seek(at)
        return struct.unpack(order + layout, file.read(struct.calcsize(order + layout)))

    is_page: dict[int, bool] = {}
    with suppress(struct.error, OverflowError, OSError, ValueError):
        (offset,) = read(pointer, 8 if is_big else 4)
        while offset and offset not in is_page:
            is_page[offset] = True  # one that is cut short is still a page, and fails by name
            entries, first_tag, _, _, value = read(f"{count}HH{pointer}L", offset)
            is_page[offset] = not (first_tag == _TAG.NewSubfileType and value & _PREVIEW_OR_MASK)
            end = offset + struct.calcsize(order + count) + entries * entry_size
            (offset,) = read(pointer, end)
    return [offset for offset in is_page if is_page[offset]]


def extract_page(file: IO[bytes], offset: int, most_bytes: int) -> bytes:
    """Return a TIFF of the one page whose directory lies at `offset`."""
    header, size = file.read(16), file.seek(0, io.SEEK_END)
    tags = ImageFileDirectory_v2(header if header[2:3] == b"+" else header[:8])
    file.seek(offset)
    tags.load(file)
    is_tiled = _TAG.TileOffsets in tags
    where = _TAG.TileOffsets if is_tiled else _TAG.StripOffsets
    lengths = tags[_TAG.TileByteCounts if is_tiled else _TAG.StripByteCounts]
    if sum(lengths) > most_bytes:
        raise BadInput("image_too_large", f"the page is past the limit of {most_bytes // 10**6} MB")
    pixels, starts = bytearray(), []
    for start, length in zip(tags[where], lengths, strict=True):
        if start + length > size:
            raise EOFError("the page lies past the end of the file")
        file.seek(start)
        starts.append(len(pixels))
        pixels += file.read(length)

    page = ImageFileDirectory_v2(prefix=header[:2])
    for tag in _COPIED.intersection(tags):
        page[tag] = tags[tag]
    # Pillow counts strips from the end of the directory, and leaves tiles' offsets as they are.
    page[where] = tuple(starts)
    if is_tiled:
        first = 8 + len(page.tobytes(8))
        page[where] = tuple(first + start for start in starts)
    page.save(copy := io.BytesIO())
    return copy.getvalue() + pixels
