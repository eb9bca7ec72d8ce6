import pytest

from poemflow.report import page
from poemflow.schemas.errors import PoemflowError


@pytest.mark.parametrize(
    ("limit", "value", "shown"), [("MAX_CARDS", 2, 2), ("MAX_CHARACTERS", 9, 1)]
)
def test_a_full_page_says_what_it_left_out(explanation, tmp_path, monkeypatch, limit, value, shown):
    monkeypatch.setattr(page, limit, value)

    assert page.write_report(iter([explanation] * 5), tmp_path / "page.html") == (shown, 5)
    html = (tmp_path / "page.html").read_text()
    assert html.count("<article") == shown
    assert f"The first {shown} of 5 explanations" in html


def test_a_folder_is_refused_before_anything_is_explained(explanation, tmp_path):
    explanations = iter([explanation])
    with pytest.raises(PoemflowError, match="is a folder"):
        page.write_report(explanations, tmp_path)
    assert list(explanations) == [explanation]


def test_a_damaged_explanation_is_named_in_its_place(explanation, tmp_path):
    damaged = explanation.model_copy(update={"id": "<b>", "latent": []})

    page.write_report([damaged, explanation], tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text()
    assert "Left out: explanation &#39;&lt;b&gt;&#39; is damaged." in html
    assert html.count("<article") == 1
