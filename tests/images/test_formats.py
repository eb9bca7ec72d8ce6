"""Public suites of valid image files, against decoders that share no code with ours."""

from pathlib import Path

import cv2
import numpy as np
import png
import pytest

from poemflow.images.picture import read_picture
from poemflow.schemas.errors import BadInput
from poemflow.schemas.model import Geometry

FORMATS = Path(__file__).parents[3] / "shared" / "data" / "formats"
BACKGROUND = (10, 200, 90)

pytestmark = pytest.mark.skipif(not FORMATS.exists(), reason="needs ../shared/data/formats")


def read(path, like):
    height, width = like.shape[:2]
    geometry = Geometry(height=height, width=width, channels=3, background=BACKGROUND)
    picture = read_picture(path.read_bytes(), geometry)
    assert (picture.height, picture.width) == (height, width), path.name
    return picture.pixels.astype(float)


def over_background(samples):
    alpha = samples[..., -1:] / 255
    return samples[..., :-1] * alpha + np.array(BACKGROUND) * (1 - alpha)


def by_opencv(path, flags=cv2.IMREAD_COLOR_RGB):
    return cv2.imdecode(np.fromfile(path, np.uint8), flags)


def is_exotic(path):
    return "x12_" in path.name or "_dnl" in path.name


def test_every_png_of_pngsuite_matches_pypng():
    wrong = {}
    for path in (paths := sorted(FORMATS.glob("png/*.png"))):
        width, height, rows, info = png.Reader(bytes=path.read_bytes()).asDirect()
        samples = np.array([list(row) for row in rows]) * 255 / (2 ** info["bitdepth"] - 1)
        samples = samples.reshape(height, width, -1)
        expected = over_background(samples) if info["alpha"] else samples
        if (gap := np.abs(read(path, expected) - expected).max()) > 2:
            wrong[path.name] = gap
    assert len(paths) > 150
    assert wrong == {}


def test_every_jpeg_of_jpegsuite_matches_opencv():
    paths = [path for path in sorted(FORMATS.glob("jpeg/*/*.jpg")) if not is_exotic(path)]
    gaps = {
        path: np.abs(read(path, expected := by_opencv(path)) - expected).max()
        for path in paths
        if "cmyk" not in path.name
    }
    assert len(gaps) > 60
    assert {name: gap for name, gap in gaps.items() if gap > 2} == {}


def test_cmyk_jpegs_have_the_colours_that_opencv_gives_them():
    paths = [*FORMATS.glob("jpeg/*/*cmyk*.jpg"), FORMATS / "pillow" / "pil_sample_cmyk.jpg"]
    for path in paths:
        expected = by_opencv(path)
        assert np.abs(read(path, expected) - expected).max() <= 3, path.name


def test_twelve_bit_and_dnl_jpegs_are_refused_by_name():
    paths = [path for path in FORMATS.glob("jpeg/*/*.jpg") if is_exotic(path)]
    assert paths
    for path in paths:
        with pytest.raises(BadInput, match=r"12-bit.*DNL") as refusal:
            read_picture(path.read_bytes(), Geometry(height=8, width=8, channels=1))
        assert refusal.value.code == "unsupported_image"


@pytest.mark.parametrize(
    "name",
    [
        *(f"exif/Landscape_{orientation}.jpg" for orientation in range(9)),
        *("pillow/sugarshack.mpo", "pillow/multipage.tiff"),
    ],
)
def test_a_photo_stands_upright_and_shows_its_first_frame(name):
    expected = by_opencv(FORMATS / name)
    assert np.abs(read(FORMATS / name, expected) - expected).mean() < 1


def test_a_webp_is_turned_as_its_exif_says():
    path = FORMATS / "pillow" / "hopper_orientation_6.webp"
    stored = by_opencv(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    assert np.abs(read(path, stored) - np.rot90(stored, -1)).max() <= 2


@pytest.mark.parametrize("name", ["transparent.webp", "iss634.gif"])
def test_transparent_webp_and_gif_lie_over_the_background(name):
    path = FORMATS / "pillow" / name
    rgba = cv2.cvtColor(by_opencv(path, cv2.IMREAD_UNCHANGED), cv2.COLOR_BGRA2RGBA)
    assert np.abs(read(path, rgba) - over_background(rgba)).max() <= 2


def test_a_big_endian_16_bit_tiff_is_scaled():
    path = FORMATS / "pillow" / "16bit.MM.cropped.tif"
    expected = by_opencv(path, cv2.IMREAD_UNCHANGED) / 257
    assert np.abs(read(path, expected)[..., 0] - expected).max() <= 0.5
