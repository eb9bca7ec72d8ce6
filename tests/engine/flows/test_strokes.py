import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.morphology import thin

from poemflow.engine.flows.catalogue import SETS
from poemflow.engine.flows.drawings import Drawings
from poemflow.engine.flows.extraction import extract_features
from poemflow.engine.flows.ink import are_drawings
from poemflow.engine.flows.mosaic import cells
from poemflow.engine.flows.pictures import MARK, property_pictures

STROKES = SETS["strokes"]
NAMES = [each.name for each in STROKES.properties]


def arc(x, y, width, height, end=360):
    turn = np.radians(np.arange(0, end + 1, 5))
    return np.column_stack([x + width * np.cos(turn), y + height * np.sin(turn)])


# Pen paths on a page of 100×100.
SHAPES = {
    "ring": [arc(50, 50, 35, 35)],
    "oval": [arc(50, 50, 20, 40)],
    "eight": [arc(50, 30, 20, 20), arc(50, 70, 20, 20)],
    "rings": [arc(50, 50, 40, 40), arc(50, 50, 18, 18)],
    "open ring": [arc(50, 50, 35, 35, end=270)],
    "plus": [[(50, 10), (50, 90)], [(10, 50), (90, 50)]],
    "cross": [[(15, 15), (85, 85)], [(85, 15), (15, 85)]],
    "bar": [[(50, 10), (50, 90)]],
    "tee": [[(15, 15), (85, 15)], [(50, 15), (50, 90)]],
    "square": [[(15, 15), (85, 15), (85, 85), (15, 85), (15, 15)]],
    "triangle": [[(50, 12), (88, 88), (12, 88), (50, 12)]],
}
EXPECTED = {
    "ring": {
        "enclosed_region": "1 enclosed region at the centre",
        "endpoint": "no endpoints",
        "crossing": "no crossings or joins",
        "circle": "1 neat circle at the centre",
        "line": "no long straight lines",
        "corner": "no clear corners or tips",
        "convex_hull": "an outline about as wide as it is tall",
    },
    "oval": {
        "circle": "no neat circles",
        "ellipse": "1 neat oval at the centre",
        "ellipse_circle": "1 neat oval at the centre",
        "convex_hull": "a tall outline",
    },
    "eight": {"enclosed_region": "2 enclosed regions", "endpoint": "no endpoints"},
    "rings": {"enclosed_region": "2 enclosed regions", "circle": "2 neat circles"},
    "open ring": {
        "enclosed_region": "no enclosed regions",
        "endpoint": "2 endpoints",
        "ellipse_circle": "no neat loops",
    },
    "plus": {
        "crossing": "1 crossing or join at the centre",
        "endpoint": "4 endpoints",
        "enclosed_region": "no enclosed regions",
        "line": "2 fairly straight lines",
        "circle": "no neat circles",
        "ellipse": "no neat ovals",
    },
    "cross": {
        "crossing": "1 crossing or join at the centre",
        "endpoint": "4 endpoints",
        "line": "2 fairly straight slanting lines",
    },
    "bar": {
        "endpoint": "2 endpoints",
        "line": "1 fairly straight upright line",
        "convex_hull": "a long thin outline",
    },
    "tee": {
        "crossing": "1 crossing or join at the top",
        "endpoint": "3 endpoints",
        "convex_hull": "an outline that is wider at the top",
    },
    "square": {
        "corner": "4 clear corners or tips",
        "line": "4 fairly straight lines",
        "ellipse_circle": "no neat loops",
    },
    "triangle": {
        "corner": "3 clear corners or tips",
        "ellipse": "no neat ovals",
        "convex_hull": "an outline that is wider at the bottom",
    },
}


def draw(name, side=28, pen=None):
    """Light on dark, drawn large and then shrunk, as a scanner would."""
    page = np.zeros((side * 4, side * 4), np.uint8)
    paths = [np.int32(np.round(np.array(path) * side * 4 / 100)) for path in SHAPES[name]]
    cv2.polylines(page, paths, False, 255, pen or side // 3)
    return cv2.resize(page, (side, side), interpolation=cv2.INTER_AREA)[..., None]


def found(image):
    return dict(zip(NAMES, extract_features(STROKES, image[None]).found[0], strict=True))


@pytest.mark.parametrize("side", [28, 64, 224])
@pytest.mark.parametrize("shape", SHAPES)
def test_drawn_shapes_have_their_known_properties(shape, side):
    words = found(draw(shape, side))
    assert {name: words[name] for name in EXPECTED[shape]} == EXPECTED[shape]


def test_dark_ink_on_light_paper_gives_the_same_features(digits):
    light, dark = (
        extract_features(STROKES, digits[:50]),
        extract_features(STROKES, 255 - digits[:50]),
    )
    assert np.array_equal(light.features, dark.features)


def test_a_small_blue_mark_in_the_corner_of_a_wide_cream_page_is_found():
    page = np.full((120, 300, 3), (240, 230, 200), np.uint8)
    page[5:45, 250:290][draw("plus", 40)[..., 0] > 127] = (30, 40, 140)
    assert found(page)["endpoint"] == "4 endpoints"


def test_a_hairline_in_a_large_image_stays_unbroken():
    words = found(draw("ring", 500, pen=4))
    assert words["enclosed_region"] == "1 enclosed region at the centre"
    assert words["endpoint"] == "no endpoints"


def test_ink_along_the_border_is_not_taken_for_paper():
    letter = np.zeros((16, 8, 1), np.uint8)
    letter[1:-1, [0, -1]] = letter[[0, -1], 1:-1] = 255
    letter[4:8, -1] = 0
    assert found(letter)["endpoint"] == "2 endpoints"


def test_a_bump_in_the_ink_is_no_branch():
    bar = np.zeros((28, 28, 1), np.uint8)
    bar[2:26, 12:15] = bar[13, 15] = 255
    assert found(bar)["crossing"] == "no crossings or joins"


@pytest.mark.parametrize(("low", "high"), [(0, 0), (255, 255), (230, 240)])
def test_a_blank_page_has_empty_pictures_and_speaks_of_absence(low, high):
    page = np.random.default_rng(0).integers(low, high + 1, (1, 28, 28, 1), np.uint8)
    seen = extract_features(STROKES, page)
    assert seen.blank.tolist() == [True]
    assert not seen.features.any()
    assert all(words.startswith("no ") for words in seen.found[0])


def test_the_skeleton_follows_scikit_images_thinning(digits):
    drawings = Drawings.of(digits[:100])
    ours, theirs = cells(drawings.skeleton) > 0, np.array([thin(i) for i in cells(drawings.ink)])
    assert not (ours & ~theirs).any()
    assert ours.sum() > 0.97 * theirs.sum()  # all but the spurs


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(list(SETS.values())),
    arrays(
        np.uint8,
        st.tuples(st.just(3), st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 3])),
    ),
)
def test_what_is_found_in_an_image_does_not_depend_on_its_batch(properties, batch):
    together = extract_features(properties, batch)
    for row, image in enumerate(batch):
        alone = extract_features(properties, image[None])
        assert alone.found[0] == together.found[row]
        assert np.array_equal(alone.features[0], together.features[row])


def test_words_speak_of_absence_exactly_when_the_picture_is_empty(digits):
    noise = np.random.default_rng(0).integers(0, 256, (24, 28, 28, 1), np.uint8)
    drawings = Drawings.of(np.concatenate([digits[:80], noise, (noise > 245) * np.uint8(255)]))
    for each in STROKES.properties:
        findings = each.transform(drawings)
        absent = [words.startswith("no ") for words in findings.found]
        assert absent == (~findings.pictures.any(axis=(1, 2))).tolist(), each.name


def test_pictures_for_people_mark_what_was_found_and_skip_unknown_names():
    pictures = property_pictures(draw("ring"), ["enclosed_region", "endpoint", "edges", "new"])
    assert {name: picture.shape for name, picture in pictures.items()} == dict.fromkeys(
        ["enclosed_region", "endpoint", "edges"], (28, 28, 3)
    )
    assert tuple(pictures["enclosed_region"][14, 14]) == MARK
    assert not (pictures["endpoint"] == MARK).all(axis=2).any()


@pytest.mark.parametrize(
    ("inks", "expected"),
    [([(0, 0, 0)], True), ([(20, 40, 190)], True), ([(200, 30, 30), (40, 160, 60)], False)],
)
def test_things_of_many_colours_on_white_are_no_drawings(inks, expected):
    pixels = np.full((10, 64, 64, 3), 255, np.uint8)
    for number, image in enumerate(pixels):
        cv2.circle(image, (32, 32), 10 + number, inks[number % len(inks)], -1)
    assert are_drawings(pixels) == expected
