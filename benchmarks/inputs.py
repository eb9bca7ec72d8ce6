"""What it costs to read and write images, beside the plain way to do each.

python -m benchmarks.inputs
"""

import io
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pillow_heif
import pydicom
from PIL import Image, ImageOps

from benchmarks.data import DATA, load
from poemflow.images.decoding import is_dicom
from poemflow.images.labels import read_labels
from poemflow.images.picture import read_picture
from poemflow.images.sets import open_images
from poemflow.schemas.model import Geometry
from tests.images.test_depth import as_dicom

SMALL = Geometry(height=28, width=28, channels=1)
LARGE = Geometry(height=224, width=224, channels=3)
BATCH = 256
PHOTO_SIZES = (1340, 896), (4240, 2830)


def microseconds(work: Callable[[Any], Any], items: Sequence[Any], repeats: int = 3) -> float:
    """The least CPU time for one item."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        for item in items:
            work(item)
        times.append(time.process_time() - began)
    return min(times) / len(items) * 1e6


def saved(image: Image.Image, format: str, **options: Any) -> bytes:
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def dicom_image(data: bytes) -> Image.Image:
    """Windowed by pydicom alone, from 12 bits."""
    file = pydicom.dcmread(io.BytesIO(data))
    values = pydicom.pixels.apply_modality_lut(file.pixel_array, file)
    return Image.fromarray(np.uint8(pydicom.pixels.apply_voi_lut(values, file) / 4095 * 255 + 0.5))


def with_pillow(data: bytes, geometry: Geometry) -> np.ndarray:
    image = dicom_image(data) if is_dicom(data) else Image.open(io.BytesIO(data))
    image = ImageOps.exif_transpose(image)
    image = image.convert("L" if geometry.channels == 1 else "RGB")
    return np.asarray(image.resize((geometry.width, geometry.height), Image.Resampling.BILINEAR))


def compare_reading(title: str, files: list[bytes], geometry: Geometry) -> None:
    ours = microseconds(lambda data: read_picture(data, geometry), files)
    plain = microseconds(lambda data: with_pillow(data, geometry), files)
    gap = np.abs(
        read_picture(files[0], geometry).pixels.squeeze().astype(int)
        - with_pillow(files[0], geometry)
    )
    print(
        f"{title}: {ours:,.0f} µs; the plain open and resize {plain:,.0f} µs; "
        f"grey levels apart: {gap.mean():.2f} on average, {gap.max()} at most"
    )


def time_folder(count: int, data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{index:07}.png" for index in range(count)]
        for name in names:
            Path(folder, name).write_bytes(data)
        table = Path(folder, "labels.csv")
        table.write_text("".join(f"{name},1\n" for name in reversed(names)))

        def read_all(_: None) -> None:
            images = open_images(folder)
            read_labels(table, images, ["0", "1"])
            for start in range(0, count, BATCH):
                images.pictures(range(count)[start : start + BATCH], SMALL)

        each = microseconds(read_all, [None], repeats=1) / count
    print(f"List, label and read a folder of {count:,} PNGs: {each:.0f} µs each")


def main() -> None:
    cv2.setNumThreads(1)
    garments = load("fashion").test[:500]
    pngs = [saved(Image.fromarray(pixels[..., 0]), "PNG") for pixels in garments]
    compare_reading("Read a 28×28 PNG", pngs, SMALL)
    pillow_heif.register_heif_opener()
    for size in PHOTO_SIZES:
        photo = Image.open(DATA / "data" / "formats" / "exif" / "Landscape_1.jpg").resize(size)
        scan = np.asarray(photo.convert("L"), np.uint16) * 16
        for name, file in {
            "JPEG": saved(photo, "JPEG", quality=92),
            "HEIC": saved(photo, "HEIF", quality=60, enc_params={"preset": "ultrafast"}),
            "DICOM": as_dicom(scan, WindowCenter=2000, WindowWidth=3000),
        }.items():
            title = f"Read a {size[0] * size[1] / 1e6:.1f}-megapixel {name} at 224×224"
            compare_reading(title, [file], LARGE)
    for count in (10_000, 100_000):
        time_folder(count, pngs[0])


if __name__ == "__main__":
    main()
