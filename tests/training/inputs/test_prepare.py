import numpy as np
import pytest
from PIL import Image
from scipy.special import expit

from poemflow.models.model import restore_model
from poemflow.schemas.errors import PoemflowError
from poemflow.training.inputs import reference_images
from tests.training.inputs.digits import IMAGES, LABELS, SCORES, accuracy, function, stored, taken


@pytest.fixture
def folder(tmp_path):
    for index, (image, label) in enumerate(zip(IMAGES[:100], LABELS, strict=False)):
        (tmp_path / f"digit {label}").mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / f"digit {label}" / f"{index:03}.PNG")
    return tmp_path


def test_subfolders_name_and_label_the_classes_and_what_is_left_out_is_listed(folder, capsys):
    (folder / "digit 0" / "broken.jpg").write_bytes(b"")
    (folder / "notes.txt").touch()
    inputs = taken(function, folder)
    order = np.argsort(LABELS[:100], kind="stable")
    assert inputs.classes == [f"digit {label}" for label in range(10)]
    assert (inputs.labels == LABELS[order]).all()
    assert (inputs.pixels[..., 0] == IMAGES[order]).all()
    said = capsys.readouterr().err.splitlines()
    assert "The subfolders are taken as the labels; --labels none turns that off." in said
    assert [line for line in said if line.startswith("Skipped")] == [
        f"Skipped 1 file that is no image: {folder}/notes.txt",
        f"Skipped {folder}/digit 0/broken.jpg: the image has no bytes",
    ]


def test_a_files_name_is_shown_as_text_with_no_emoji_or_control_code(folder, capsys):
    (folder / "00:ab:cd:\x1b[2J.log").touch()
    taken(function, folder)
    assert f"no image: {folder}/00:ab:cd:\\x1b[2J.log" in capsys.readouterr().err


def test_subfolders_that_are_no_classes_give_no_labels(folder, capsys):
    (folder / "digit 9").rename(folder / "digit 8" / "more")
    inputs = taken(function, folder)
    assert (inputs.labels, inputs.classes) == (None, list("0123456789"))
    assert "accuracy is not checked" in capsys.readouterr().err


def test_a_set_too_large_for_memory_is_mapped_from_disk(monkeypatch):
    monkeypatch.setattr(reference_images, "IN_MEMORY_BYTES", 1000)
    pixels = taken(function).pixels
    assert isinstance(pixels, np.memmap)
    assert (pixels[..., 0] == IMAGES).all()


def test_a_set_too_slow_for_the_budget_gives_a_random_part_with_its_labels(capsys):
    order = np.argsort(np.tile(LABELS, 5))
    inputs = taken(function, IMAGES[order % 600], LABELS[order % 600], seconds=0)
    assert len(inputs.pixels) == 1000
    assert np.bincount(inputs.labels).min() > 70
    assert accuracy(inputs) > 0.95
    assert "Taking 1,000 of the 3,000 images" in capsys.readouterr().err


def test_large_images_keep_their_order_though_threads_read_them():
    large = IMAGES[:40].repeat(26, axis=1).repeat(26, axis=2)
    inputs = taken(function, large, size=8, interpolation="nearest", threads=3)
    assert (inputs.pixels[..., 0] == IMAGES[:40]).all()


def test_an_image_that_the_model_scores_as_nan_is_left_out(capsys):
    def nan_for_blanks(images):
        return np.where(images.any(axis=(1, 2, 3))[:, None], function(images), np.nan)

    inputs = taken(nan_for_blanks, [IMAGES[0] * 0, IMAGES], [7, *LABELS])
    assert "Skipped 0: the model gives NaN" in capsys.readouterr().err
    assert (inputs.labels == LABELS).all()


def test_a_threshold_decides_the_labels_and_so_the_accuracy(capsys):
    inputs = taken(function, labels=LABELS, threshold=["8=0.05"])
    expected = np.where(SCORES[:, 8] >= 0.05, 8, SCORES.argmax(axis=1))
    assert (inputs.model.classifier.labels(inputs.pixels) == expected).all()
    assert f"is {np.mean(expected == LABELS):.1%}" in capsys.readouterr().err


def test_a_model_that_limits_its_batches_is_given_no_larger_ones():
    def limited(images):
        assert len(images) <= 8, "the batch is too large"
        return function(images)

    with pytest.raises(PoemflowError, match=r"--max-batch.*the batch is too large"):
        taken(limited)
    assert np.abs(taken(limited, max_batch=8).scores - SCORES).max() < 1e-5


def test_a_function_is_found_by_name_in_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "my_scorer.py").write_text(
        "def score(images):\n"
        "    assert images.dtype == 'uint8'\n"
        "    return images[:, 4, 3:5, 0] / 9\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("nowhere")  # so that the search path is restored afterwards
    inputs = taken("my_scorer:score", pixels="uint8")
    assert (inputs.scores.argmax(axis=1) == IMAGES[:, 4, 3:5].argmax(axis=1)).all()


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        ("nowhere.onnx", {}, "nowhere.onnx does not exist"),
        ("no_such_module:score", {}, "cannot be imported: ModuleNotFoundError"),
        (__file__, {}, "of no known kind"),
        ({}, {}, "a dict is no model"),
        (function, {"images": []}, "no images"),
        (function, {"images": b"0,0,255,0\n", "size": 8}, r"image files, folders, \.npy"),
        (function, {"images": [IMAGES[0], IMAGES[0, 1:]]}, "give its training size with --size"),
        (function, {"threshold": "cat=0.2"}, "--threshold names 'cat', but the classes are 0, 1"),
        (function, {"threshold": "8=15"}, "less than 1"),
        (function, {"threshold": "0.15"}, "write CLASS=P"),
        (function, {"classes": "cat,dog"}, "has 10 classes, but --classes names 2"),
        (function, {"labels": LABELS[1:]}, "599 labels, for 600 images"),
        (lambda images: function(images).argmax(axis=1), {}, "gives labels"),
        (lambda images: function(images)[0], {}, "not with a row of scores for each"),
        (lambda images: function(images) * np.nan, {}, "NaN for every image"),
        (lambda images: function(images - images.mean(axis=0)), {}, "others in its batch"),
        (
            lambda images: function(images + np.random.default_rng().random(images.shape)),
            {},
            "differently each time",
        ),
        (lambda images: expit(np.log(function(images)) + 5), {}, "as independent sigmoids do"),
        (lambda images: function(images) / 2, {"outputs": "probabilities"}, "sum to between 0.5"),
        (lambda images: np.rint(np.log(function(images)) * 9), {}, "give --output-scale"),
        (lambda images: (images[:, 0, :, 0], function(images)), {}, r"0 \(8 values\), 1 \(10"),
        (function, {"output_name": "logits"}, "drop --output-name"),
    ],
)
def test_a_mistake_is_named_before_any_long_work(model, options, reason):
    with pytest.raises(PoemflowError, match=reason):
        taken(model, **options)


@pytest.mark.parametrize("inside", [".", "2027-01-02"])
def test_unlabelled_images_beside_class_folders_keep_the_names_and_the_check(
    folder, tmp_path_factory, capsys, inside
):
    recent = tmp_path_factory.mktemp("recent")
    (recent / inside).mkdir(exist_ok=True)
    for index in range(100, 300):
        Image.fromarray(IMAGES[index]).save(recent / inside / f"{index}.png")
    inputs = taken(function, [folder, recent])
    assert inputs.classes == [f"digit {label}" for label in range(10)]
    assert inputs.labels.tolist() == sorted(LABELS[:100]) + [-1] * 200
    assert "200 more images have no label" in capsys.readouterr().err
    with pytest.raises(PoemflowError, match="right with --pixels 0-255"):
        taken(lambda images: function(images / 255), [folder, recent])


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lambda images: function(images) * 100, {}),
        (lambda images: np.rint(function(images) * 255).astype(np.uint8), {}),
        (lambda images: np.rint(function(images) * 256) / 256, {}),
        (lambda images: function(images) * 7, {"outputs": "proportions"}),
        (
            lambda images: np.rint(np.log(function(images)) * 50 + 9).astype(np.int16),
            {"output_scale": 0.02, "output_zero_point": 9},
        ),
        (lambda images: (images[:, 0, :, 0], function(images)), {"output_name": "1"}),
        (lambda images: {"embedding": images[:, 0, :, 0], "probs": function(images)}, {}),
    ],
)
def test_scores_are_taken_from_the_right_output_at_their_true_scale(model, options, tmp_path):
    inputs = taken(model, **options)
    restored = restore_model(inputs.model.spec, stored(inputs, tmp_path), model)
    assert np.abs(restored.classifier.scores(inputs.pixels) - SCORES).max() < 0.015
