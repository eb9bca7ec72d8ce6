from pathlib import Path
from typing import Annotated

import typer

from poemflow.cli.options import BundleFolder, Device, LabelColumn, Model, TrueLabels, write_json
from poemflow.outputs import HTML, check_output
from poemflow.schemas.evaluation import SAMPLE_SIZE


def evaluate(
    bundle: BundleFolder,
    images: Annotated[
        list[str],
        typer.Option(help="Images that `fit` never saw: a folder, .npy, FILE.npz:KEY or idx."),
    ],
    more_images: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    labels: TrueLabels = None,
    label_column: LabelColumn = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    report: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="Also write a page with the errors and plots here."),
    ] = None,
    sample: Annotated[int, typer.Option(min=1, help="The most images to use.")] = SAMPLE_SIZE,
    max_calls: Annotated[
        int | None, typer.Option(min=1, help="For a slow model: stop near this many calls of it.")
    ] = None,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Test photos as fully as small images. It is slow.")
    ] = False,
    model: Model = None,
    device: Device = "cpu",
) -> None:
    """Find what the model gets wrong, and measure how well its explanations describe it."""
    from poemflow.evaluation.evaluate import FULL, evaluate_images, explain_errors
    from poemflow.evaluation.weaknesses import weak_figures
    from poemflow.explainer.explainer import Explainer
    from poemflow.images.labels import read_labels
    from poemflow.images.sets import open_images
    from poemflow.models.session import available_cores
    from poemflow.progress import Progress
    from poemflow.report.evaluation import gallery_ids, print_evaluation, write_evaluation
    from poemflow.report.terminal import path_text

    images = images + (more_images or [])  # as from `--images *.png`
    if report:
        check_output(report, HTML, [images, labels])
    progress, image_set = Progress(), open_images(images)
    explainer = Explainer.load(bundle, model, available_cores(), device)
    truth = read_labels(labels, image_set, explainer.bundle.manifest.classes, label_column)
    for_gallery = (max_calls or 0) // 5 if report and truth is not None else 0
    evaluation = evaluate_images(
        explainer,
        image_set,
        truth,
        extent=FULL if thorough else None,
        sample_size=sample,
        max_calls=max_calls and max_calls - for_gallery,
        progress=progress,
    ).model_copy(update={"image_set": list(map(path_text, images))})
    weak = weak_figures(evaluation)
    if as_json:
        write_json(evaluation)
    else:
        print_evaluation(evaluation, weak)
    if report:
        errors = explain_errors(explainer, image_set, gallery_ids(evaluation), max_calls, progress)
        write_evaluation(evaluation, weak, report, errors, explainer.bundle)
        progress.say(f"Wrote {report}")
