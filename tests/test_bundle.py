import json
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from poemflow.bundle import Bundle, drafting
from poemflow.schemas.errors import PoemflowError


@pytest.fixture
def folder(bundle_path, tmp_path):
    return shutil.copytree(bundle_path, tmp_path / "bundle")


@settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_any_cut_or_changed_byte_is_noticed(folder, data):
    path = folder / data.draw(st.sampled_from(sorted(each.name for each in folder.iterdir())))
    whole = path.read_bytes()
    place = int(data.draw(st.floats(0, 0.999)) * len(whole))
    changed = whole[:place] + bytes([whole[place] ^ 0x40]) + whole[place + 1 :]
    path.write_bytes(data.draw(st.sampled_from([changed, whole[:place]])))
    try:
        with pytest.raises(PoemflowError, match="damaged"):
            Bundle.open(folder)
    finally:
        path.write_bytes(whole)


def test_a_missing_file_is_named(folder):
    (folder / "decoder.onnx").unlink()
    with pytest.raises(PoemflowError, match=r"decoder\.onnx is missing"):
        Bundle.open(folder)


def test_a_newer_bundle_asks_for_an_upgrade(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps({**manifest, "format_version": 99}))
    with pytest.raises(PoemflowError, match=r"format 99.*upgrade"):
        Bundle.open(folder)


def test_a_manifest_that_git_gave_windows_line_ends_is_the_same_bundle(folder):
    before, manifest = Bundle.open(folder).id, folder / "manifest.json"
    manifest.write_bytes(manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert Bundle.open(folder).id == before


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_fit_that_fails_leaves_the_old_bundle_and_no_litter(folder, failure):
    before = Bundle.open(folder).id

    def fail():
        with drafting(folder) as draft:
            draft.add_file("encoder.onnx", b"half")
            raise failure

    with pytest.raises(type(failure)):
        fail()
    assert Bundle.open(folder).id == before
    assert list(folder.parent.iterdir()) == [folder]


def test_a_finished_draft_replaces_the_old_bundle(folder):
    old = Bundle.open(folder)
    with drafting(folder) as draft:
        draft.add_file("only.bin", b"new")
        sealed = draft.seal(old.manifest)
    assert Bundle.open(folder).id == sealed.id != old.id
    assert sorted(path.name for path in folder.iterdir()) == ["manifest.json", "only.bin"]


def test_a_users_own_file_is_never_replaced(folder):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(PoemflowError, match=r"notes\.txt"), drafting(folder):
        pass
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_bundle_whose_manifest_is_damaged_is_kept_and_the_way_out_is_named(folder):
    (folder / "manifest.json").write_text("{")
    with pytest.raises(PoemflowError, match="remove the folder"), drafting(folder):
        pytest.fail("the work began")
    assert (folder / "encoder.onnx").exists()


def test_a_folder_that_cannot_be_swapped_is_refused_before_the_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PoemflowError, match="working folder"), drafting(tmp_path):
        pytest.fail("the work began")
    monkeypatch.setattr(type(tmp_path), "is_mount", lambda path: path.name == "volume")
    (tmp_path / "volume").mkdir()
    with pytest.raises(PoemflowError, match="mount point"), drafting(tmp_path / "volume"):
        pytest.fail("the work began")
