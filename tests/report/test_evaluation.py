import pytest

from poemflow.report.evaluation import write_evaluation
from poemflow.report.terminal import print_evaluation
from poemflow.schemas.evaluation import Evaluation, Figures, MeanCurves

pytest_plugins = ["tests.browser"]

NAME = '[red]<b id="injected">:cat:'
FIGURES = Figures(
    images=2000,
    explained=2000,
    hit_rate=0.75,
    hit_rate_by_size=[0.5, 0.75],
    misses={"box": 400, "branch": 100},
    reconstruction_rmse=20,
    exemplars_valid=0.9999,
    saliency_score=0.5,
    curves={"saliency": MeanCurves(insertion=[0.5, 1], deletion=[0.25, 0])},
    flow_accuracy={"enclosed_region": 0.4, "stroke": 0.9},
)
UNTESTED = FIGURES.model_copy(update={"saliency_score": None, "curves": {}})
EVALUATION = Evaluation(
    labelled=True,
    model_calls=1,
    base_sizes=[100, 1000],
    curve_shares=[0, 1],
    overall=FIGURES,
    classes={NAME: UNTESTED},
)


def test_the_page_plots_each_value_at_its_height(page, tmp_path):
    write_evaluation(EVALUATION, [f"Weak in {NAME}."], tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())

    def heights(plot):
        return page.get_by_label(plot).first.evaluate(
            """svg => {
                const levels = [...svg.querySelectorAll(".grid")].map(line => line.getBBox().y);
                return [...svg.querySelector("polyline").points]
                    .map(point => (point.y - levels[0]) / (levels.at(-1) - levels[0]));
            }"""
        )

    assert heights("Hit rate by base size") == pytest.approx([0.5, 0.75])
    assert heights("Insertion curves") == pytest.approx([0.5, 1])
    assert heights("Deletion curves") == pytest.approx([0.25, 0])
    assert f"Weak in {NAME}." in page.inner_text("main")
    assert page.locator("#injected").count() == 0


def test_the_tables_give_each_figure_and_leave_names_as_typed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    print_evaluation(EVALUATION, ["Rules are loose."])

    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "Valid 99.9% Distinct, and confirmed by the model" in lines
    assert "Outside every entry's box 400" in lines
    assert lines.index("stroke 90.0%") + 1 == lines.index("enclosed region 40.0%")
    assert f"{NAME} 2,000 75.0% 20.0 –" in lines
    assert lines[-1] == "- Rules are loose."
