import re

import pytest

from poemflow import PoemflowError
from poemflow.cli.commands.show import show


@pytest.fixture(scope="module")
def lines(explainer, digits):
    explanations = explainer.frozen().explain(digits[:4])
    return [
        explanation.model_copy(update={"id": name}).model_dump_json()
        for explanation, name in zip(explanations, ["a", "é", "c", "a"], strict=True)
    ]


@pytest.fixture
def shown(tmp_path):
    """The ids on the page that `show` makes of a file's content."""

    def shown(text, encoding="utf-8", **options):
        (tmp_path / "saved.jsonl").write_bytes(text.encode(encoding, "surrogateescape"))
        show(tmp_path / "saved.jsonl", tmp_path / "page.html", **options)
        rows = re.findall(
            r'data-position="(.)" data-id="(.)"', (tmp_path / "page.html").read_text()
        )
        return [id for _, id in sorted(rows)]

    return shown


def test_a_file_as_windows_saves_it_reads_as_a_clean_one(shown, lines):
    assert shown("\r\n\r\n".join(lines), "utf-8-sig") == shown("\n".join(lines)) == list("aéca")


def test_an_id_picks_every_explanation_that_has_it(shown, lines, capsys):
    assert shown("\n".join(lines), ids=["a", "é", "z"]) == list("aéa")
    assert "has the id 'z'" in capsys.readouterr().err


def test_skip_passes_over_the_first_and_still_counts_them(shown, lines, capsys):
    assert shown("\n".join(lines), skip=2) == list("ca")
    assert "with explanations 3 to 4 of 4" in capsys.readouterr().err


def test_a_bad_line_is_named_and_costs_only_itself(shown, lines, capsys, tmp_path):
    newer = lines[1].replace('"version":1', '"version":2')

    assert shown("\n".join([lines[0], newer, lines[2], lines[3][:-50]])) == list("ac")
    said = capsys.readouterr().err
    assert "saved.jsonl:2 is left out: version 2 needs a newer poemflow" in said
    assert "saved.jsonl:4 is left out: Invalid JSON" in said
    assert "Line 4 of saved.jsonl</bdi>: Invalid JSON" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("number", ["Infinity", "NaN"])
def test_a_line_with_a_number_that_json_lacks_is_left_out(shown, lines, capsys, number):
    edited = re.sub(r'(?<="confidence":)[^,]+', number, lines[0], count=1)
    assert shown(f"{edited}\n{lines[2]}") == ["c"]
    assert "saved.jsonl:1 is left out: Invalid JSON" in capsys.readouterr().err


def test_a_file_that_was_cut_within_a_character_keeps_its_other_lines(shown, lines):
    half = "é".encode()[:1].decode(errors="surrogateescape")
    assert shown(f"{lines[0]}\n{lines[1].partition('é')[0]}{half}") == ["a"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": ["z"]}, "holds no explanation with the id 'z'"),
        ({"skip": 4}, "holds no explanation after the first 4"),
        ({"encoding": "utf-16"}, "holds no explanation; .* as UTF-8"),
    ],
)
def test_nothing_to_show_is_an_error_and_writes_no_page(shown, lines, tmp_path, options, message):
    with pytest.raises(PoemflowError, match=message):
        shown("\n".join(lines), **options)
    assert not (tmp_path / "page.html").exists()


def test_the_output_of_a_search_that_found_nothing_is_called_empty(shown):
    with pytest.raises(PoemflowError, match=r"saved\.jsonl is empty"):
        shown("")


def test_the_report_never_overwrites_the_explanations(lines, tmp_path):
    saved = tmp_path / "saved.jsonl"
    saved.write_text(lines[0])
    with pytest.raises(PoemflowError, match="would overwrite"):
        show(saved, saved)
    assert saved.read_text() == lines[0]
