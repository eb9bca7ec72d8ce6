from pathlib import Path

import numpy as np
import pytest

from poemflow.images.labels import read_labels
from poemflow.images.sets import open_images
from poemflow.schemas.errors import PoemflowError

CLASSES = ["cat", "guinea pig", "étourneau"]
LABELS = [2, 0, 1, 0]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(*names):
    for name in names:
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        Path("set", name).touch()
    return open_images("set")


def rows():
    return open_images(np.zeros((4, 2, 2), np.uint8))


def from_text(text, images):
    Path("labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_labels("labels.csv", images, CLASSES).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "2\n0\n1\n0",
        "étourneau\ncat\nguinea pig\ncat\n",
        "\ufeff2\r\n0\r\n\r\n1\r\n0\r\n\r\n",
        "label\r2\r0\r1\r0\r",
        'Animal\n"étourneau"\n Cat \nGuinea Pig\nCAT\n',
        "e\u0301tourneau\ncat\nguinea\xa0pig\ncat\n",
        "2.0\n0.0\n1.0\n0.0\n",
        "2.000000000000000000e+00\n0.000000000000000000e+00\n1e0\n0e0\n",
        "2,0,1,0\n",
        "[2, 0, 1, 0]",
        "2;\n0;\n;\n1;\n0;\n",
        ",label\n0,2\n1,0\n2,1\n3,0\n",
        "row\tlabel\n3\t0\n2\t1\n1\t0\n0\t2\n",
        "id;label\n1;2\n2;0\n3;1\n4;0\n",
        "id;label\n4;0\n2;0\n3;1\n1;2\n",
        "Pets of May,\n\nweight,label\n5,2\n5,0\n7,1\n5,0\n",
    ],
)
def test_labels_for_the_rows_of_an_array_read_alike_however_they_were_saved(text):
    assert from_text(text, rows()) == LABELS


@pytest.mark.parametrize(
    "text",
    [
        "d.png,cat\nc.png,guinea pig\nb.png,cat\na 1.png,étourneau\nunused.png,cat\n",
        "\ufeffLabel;File\r\n0;d.png\r\n;\r\n1;c.png\r\n0;b.png\r\n2;a 1.png\r\n",
        "C:\\old\\d.png|0\nC:\\old\\c.png|1\nC:\\old\\b.png|0\nC:\\old\\a 1.png|2\n",
        "id,label\nd,0\nc,1\nb,0\na 1,2\n",
        "d.png cat\nc.png guinea pig\nb.png cat\na 1.png étourneau\n",
        "file,camera,class\nd.png,1,0\nc.png,1,1\nb.png,2,0\na 1.png,1,2\n",
    ],
)
def test_a_table_that_names_the_files_may_be_in_any_order(text):
    assert from_text(text, files("a 1.png", "b.png", "c.png", "d.png")) == LABELS


def test_files_of_one_name_are_told_apart_by_their_folders():
    images = files("x/1.png", "y/1.png")
    assert from_text("/old/y/1.png,0\n/old/x/1.png,2\n", images) == [2, 0]
    with pytest.raises(PoemflowError, match=r"could be set/x/1\.png or set/y/1\.png"):
        from_text("1.png,0\n2.png,1\n", images)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "is empty"),
        ("2\n0\n1\n", "3 rows, for 4 images"),
        ("0\n2\n0\n1\n0\n", "5 rows, for 4 images"),
        ("label\n2\n0\n1\n", "label 1, 'label', is none of the model's 3 classes"),
        ("2\n0\n3\n0\n", "label 3, '3', is none of the model's 3 classes"),
        ("cat\ndog\ncat\ncat\n", "label 2, 'dog', is none"),
        ("cat\n1\ncat\ncat\n", "mix the classes' names"),
        ("id,label\n1,2\n2,\n3,1\n4,0\n", "line 3 of labels.csv has no label"),
        ("p,q\n1,2\n1,0\n1,1\n0,0\n", "write `label` above"),
        ("2\n0\n1\n0\n".encode("utf-16"), "save it as UTF-8"),
        ("étourneau\ncat\ncat\ncat\n".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_a_labels_file_that_does_not_fit_is_refused_with_the_cause(text, reason):
    with pytest.raises(PoemflowError, match=reason):
        from_text(text, rows())


@pytest.mark.parametrize(
    ("text", "reason"),
    [("a.png,0\nc.png,0\n", "no label for set/b.png"), ("a.png,0\nb.png,1\na.png,2", "several")],
)
def test_a_file_with_no_label_or_two_is_named(text, reason):
    with pytest.raises(PoemflowError, match=reason):
        from_text(text, files("a.png", "b.png"))


@pytest.mark.parametrize(
    "array",
    [
        LABELS,
        np.array(LABELS)[:, None],
        np.float32(LABELS),
        np.eye(3)[LABELS],
        np.array(CLASSES)[LABELS],
    ],
)
def test_labels_may_be_an_array_of_positions_names_or_one_hot_rows(array):
    np.save("labels.npy", array)
    assert read_labels(array, rows(), CLASSES).tolist() == LABELS
    assert read_labels("labels.npy", rows(), CLASSES).tolist() == LABELS


def test_a_label_is_taken_as_a_name_before_it_is_taken_as_a_position():
    assert read_labels([1, 2, 1, 2], rows(), ["1", "2", "3"]).tolist() == [0, 1, 0, 1]


def test_subfolders_are_labels_only_where_they_name_the_classes():
    images = files("cat/1.png", "guinea pig/1.png")
    assert read_labels(None, images, CLASSES).tolist() == [0, 1]
    assert read_labels("set", open_images("set/guinea pig/1.png"), CLASSES).tolist() == [1]
    assert read_labels("none", images, CLASSES) is None
    assert read_labels(None, images, ["ok", "defect"]) is None
    with pytest.raises(PoemflowError, match="'cat', is none of"):
        read_labels("set", images, ["ok", "defect"])
