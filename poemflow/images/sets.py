"""An ordered set of images, each read only when it is asked for."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageMode

from poemflow.images.decoding import as_bad_input, open_image
from poemflow.images.depth import SampleFormat, to_eight_bit, value_range
from poemflow.images.levels import ValueRange, array_to_eight_bit
from poemflow.images.picture import Picture, picture_of, read_picture
from poemflow.images.png import png_bytes
from poemflow.images.sources import Collector, Item, Row
from poemflow.schemas.errors import BadInput
from poemflow.schemas.model import Geometry

_WORTH_A_THREAD = 200 * 200  # pixels; for less, Python's lock costs more than a thread gains


@dataclass(frozen=True)
class ImageSet:
    ids: list[str]  # a path, FILE#ROW, FILE#PAGE, or a position
    labels: list[str]  # its subfolder, its label in a Dataset, or ""
    classes: list[str] = field(default_factory=list)  # a Dataset's, in order
    ends: list[int] = field(default_factory=list)  # the count after each folder and array file
    skipped: list[str] = field(default_factory=list)  # stray files in the folders
    _items: list[Item] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ids)

    def picture(self, index: int, geometry: Geometry) -> Picture | BadInput:
        try:
            match self._load(index):
                case bytes(data):
                    return read_picture(data, geometry)
                case Row() as row:
                    if row.may_be_a_channel and geometry.channels == 3:
                        raise BadInput(
                            "not_an_image",
                            "the array may be three grey images or one in colour; give it a "
                            "fourth axis, as array[:, None] or array[None]",
                        )
                    return picture_of(row.array, geometry, row.values())
                case image:
                    return picture_of(image, geometry)
        except BadInput as error:
            return error.with_traceback(None)

    def pictures(
        self, rows: Sequence[int], geometry: Geometry, threads: int = 1
    ) -> list[Picture | BadInput]:
        """Read one or more rows. Large files are decoded on `threads` threads."""
        read = partial(self.picture, geometry=geometry)
        first, rest = read(rows[0]), rows[1:]
        is_large = isinstance(first, Picture) and first.width * first.height >= _WORTH_A_THREAD
        if threads == 1 or not is_large or not all(self._items[row].is_thread_safe for row in rest):
            return [first, *map(read, rest)]
        with ThreadPoolExecutor(threads) as pool:
            return [first, *pool.map(read, rest)]

    def file(self, index: int) -> bytes:
        """Return the image's own file, or one made from its pixels. Raises BadInput."""
        match self._load(index):
            case bytes(data):
                return data
            case Row() as row:
                return _array_file(np.atleast_3d(row.array), row.values())
            case image:
                return _image_file(image)

    def shape(self, index: int) -> tuple[int, int, bool]:
        """Return the stored height and width, and whether it is in colour. Raises BadInput."""
        loaded = self._load(index)
        if isinstance(loaded, Row):
            height, width, channels = np.atleast_3d(loaded.array).shape
            return height, width, channels >= 3
        image = open_image(loaded) if isinstance(loaded, bytes) else loaded
        return image.height, image.width, ImageMode.getmode(image.mode).basemode != "L"

    def value_range(self, index: int) -> ValueRange | None:
        """Return the range of an image whose white level is open. Raises BadInput."""
        loaded = self._load(index)
        if isinstance(loaded, Row):
            return loaded.values()
        try:
            if isinstance(loaded, bytes):
                return value_range(open_image(loaded), loaded)
            return value_range(loaded, None)
        except Exception as error:
            raise as_bad_input(error) from None

    def _load(self, index: int) -> bytes | Image.Image | Row:
        return self._items[index].load()


def open_images(sources: Any) -> ImageSet:
    """Take a path, `FILE.npz:KEY`, an array or tensor, bytes, a Pillow image, a torch Dataset or
    DataLoader, or a list or pandas Series of any of these."""
    if isinstance(sources, ImageSet):
        return sources
    found = Collector()
    found.add(sources)
    return ImageSet(found.ids, found.labels, found.classes, found.ends, found.skipped, found.items)


def _array_file(array: np.ndarray, values: ValueRange | None) -> bytes:
    """Make a PNG. Deep integers keep their depth: only the bundle knows their white level."""
    is_deep = values and not values.is_float and (values.is_16_bit or values.high > 255)
    if values and is_deep and values.low >= 0 and values.high < 2**16:
        return png_bytes(array.astype(np.uint16))
    return png_bytes(array_to_eight_bit(array, values, None))


def _image_file(image: Image.Image) -> bytes:
    samples = SampleFormat.of(image)
    image.load()
    exif = Image.Exif()  # the orientation alone: the rest may say where the photo was taken
    if orientation := image.getexif().get(ExifTags.Base.Orientation):
        exif[ExifTags.Base.Orientation] = orientation
    if samples != SampleFormat(samples.bits):  # a new file would not say so
        image = to_eight_bit(image, samples, None, None)
    is_tiff = image.mode in ("CMYK", "YCbCr", "F", "I")
    # A copy has no TIFF tags, which Pillow would carry over.
    image.copy().save(file := io.BytesIO(), "TIFF" if is_tiff else "PNG", exif=exif)
    return file.getvalue()
