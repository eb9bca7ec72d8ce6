"""Input that must be refused with a code: never a crash, a stall or a wrong picture."""

import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import png
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from poemflow.images.picture import read_picture
from poemflow.schemas.errors import BadInput
from poemflow.schemas.model import Geometry

GEOMETRY = Geometry(height=32, width=32, channels=3)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

# Reads a file with only so many megabytes to spare, and prints the outcome.
CAPPED = """
import resource, sys
from pathlib import Path
from poemflow.images.picture import read_picture
from poemflow.schemas.errors import BadInput
from poemflow.schemas.model import Geometry
geometry = Geometry(height=224, width=224, channels=3)
files = [Path(name).read_bytes() for name in sys.argv[2:]]
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + int(sys.argv[1]) * 10**6,) * 2)
for data in files:
    try:
        print(read_picture(data, geometry).pixels.mean())
    except BadInput as error:
        print(error.code, error)
"""


def saved(format, **options):
    NOISE.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


FILES = {format: saved(format) for format in ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")}


def blank_png(width, height, bits=8, rows=1):
    """A transparent RGBA image that holds its first `rows` rows."""
    header = width.to_bytes(4) + height.to_bytes(4) + bytes([bits, 6, 0, 0, 0])
    deflate, row = zlib.compressobj(1), bytes(1 + width * bits // 2)
    data = b"".join(deflate.compress(row) for _ in range(rows)) + deflate.flush()
    png.write_chunks(file := io.BytesIO(), [(b"IHDR", header), (b"IDAT", data), (b"IEND", b"")])
    return file.getvalue()


def read_capped(folder, megabytes, *files):
    paths = [folder / str(index) for index in range(len(files))]
    for path, data in zip(paths, files, strict=True):
        path.write_bytes(data)
    command = [sys.executable, "-c", CAPPED, str(megabytes), *paths]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def code_of(data):
    with pytest.raises(BadInput) as refusal:
        read_picture(data, GEOMETRY)
    return refusal.value.code


@on_linux
def test_an_image_past_a_limit_is_refused_from_its_header_with_no_memory_to_spare(tmp_path):
    sizes = [(8001, 8000), (12_000, 12_000), (100_000, 100_000), (6000, 6000, 16), (1, 2_000_000)]
    assert read_capped(tmp_path, 40, *(blank_png(*size) for size in sizes)) == [
        "image_too_large a 8001×8000 image is past the limit of 64 megapixels",
        "image_too_large a 12000×12000 image is past the limit of 64 megapixels",
        "image_too_large the image is past the limit of 64 megapixels",
        "image_too_large a 6000×6000 image decodes to 288 MB, past the limit of 256 MB",
        "image_too_large a 1×2000000 image is past the limit of 1,000,000 a side",
    ]


@on_linux
def test_every_format_is_refused_by_the_size_that_its_header_claims(tmp_path):
    def claiming(data, at, layout, *values):
        struct.pack_into(layout, patched := bytearray(data), at, *values)
        return patched

    files = [
        claiming(FILES["JPEG"], FILES["JPEG"].index(b"\xff\xc0") + 5, ">HH", 9000, 10_000),
        claiming(FILES["BMP"], 18, "<II", 10_000, 9000),
        claiming(FILES["GIF"], 6, "<HH", 10_000, 9000),
        claiming(claiming(FILES["TIFF"], 18, "<I", 10_000), 30, "<I", 9000),
        claiming(FILES["WEBP"], 26, "<HH", 10_000, 9000),
        claiming(saved("WEBP", lossless=True), 21, "<I", 9999 | 8999 << 14),
        claiming(saved("WEBP", xmp=b"<x/>"), 24, "<HxH", 9999, 8999),
    ]
    refusal = "image_too_large a 10000×9000 image is past the limit of 64 megapixels"
    assert read_capped(tmp_path, 40, *files) == [refusal] * 7


@on_linux
def test_an_image_at_both_limits_is_read_in_little_more_than_its_decoded_size(tmp_path):
    assert read_capped(tmp_path, 340, blank_png(8000, 8000, rows=8000)) == ["255.0"]


def test_no_bytes_and_other_bytes_have_codes_of_their_own():
    assert code_of(b"") == "empty_image"
    assert code_of(b"<html>404</html>") == "not_an_image"


def test_a_format_that_pillow_knows_but_we_do_not_list_is_not_opened():
    assert code_of(saved("EPS")) == code_of(saved("PPM")) == "not_an_image"


@pytest.mark.parametrize("format", FILES)
def test_a_file_cut_in_half_is_damaged(format):
    assert code_of(FILES[format][: len(FILES[format]) // 2]) == "damaged_image"


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(list(FILES.values())),
    st.dictionaries(st.integers(0, 200), st.integers(0, 255), max_size=4),
    st.none() | st.integers(0, 3000),
)
def test_a_damaged_file_gives_a_picture_or_bad_input(data, damage, length):
    damaged = bytes(damage.get(at, byte) for at, byte in enumerate(data[:length]))
    try:
        outcome = read_picture(damaged, GEOMETRY).pixels.shape
    except BadInput as refusal:
        outcome = refusal.code.split("_")
    assert outcome == (32, 32, 3) or "image" in outcome


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_nothing_more(options):
    data = saved("JPEG", **options)
    whole = read_picture(data, GEOMETRY).pixels
    assert (read_picture(data[:-2], GEOMETRY).pixels == whole).all()
    assert (read_picture(data[:-1], GEOMETRY).pixels == whole).all()
    for length in range(data.index(b"\xff\xda") + 14, len(data) - 4):
        assert code_of(data[:length]) == "damaged_image", length


def test_a_jpeg_that_is_cut_within_a_later_scans_header_is_called_truncated():
    data = saved("JPEG", progressive=True)
    with pytest.raises(BadInput, match="truncated"):
        read_picture(data[: data.rindex(b"\xff\xda") + 6], GEOMETRY)


def test_heic_is_read_upright_and_a_missing_extra_is_named(monkeypatch):
    image = Image.new("RGB", (64, 128), (200, 30, 60))
    image.paste((0, 0, 255), (0, 0, 64, 64))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    pillow_heif.from_pillow(image).save(file := io.BytesIO(), quality=95, exif=exif.tobytes())
    picture = read_picture(file.getvalue(), GEOMETRY)
    assert (picture.width, picture.height) == (128, 64)
    assert np.abs(picture.pixels[9, [3, 28]] - np.array([(200, 30, 60), (0, 0, 255)])).max() <= 4
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(BadInput, match=r"poemflow\[heic\]"):
        read_picture(file.getvalue(), GEOMETRY)
