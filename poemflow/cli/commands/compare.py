from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from poemflow.cli.options import Device, Kafka, LabelColumn, Prefix, Since, TrueLabels, write_json
from poemflow.outputs import HTML, check_output
from poemflow.schemas.errors import PoemflowError

FAILS_THE_GATE = 3  # 1 is an error, and 2 a wrong option
LIVE_COUNT = 1000


def compare(
    old: Annotated[Path, typer.Argument(help="The bundle in use.")],
    new: Annotated[Path, typer.Argument(help="The bundle that would replace it.")],
    images: Annotated[
        list[str] | None, typer.Argument(help="Files, folders, .npy, FILE.npz:KEY or idx.")
    ] = None,
    labels: TrueLabels = None,
    label_column: LabelColumn = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    report: Annotated[
        Path | None, typer.Option(help="Also write a page with both explanations side by side.")
    ] = None,
    max_drop: Annotated[
        float,
        typer.Option(min=0, max=1, metavar="SHARE", help="How far accuracy or a recall may fall."),
    ] = 0,
    max_changed: Annotated[
        float | None,
        typer.Option(min=0, max=1, metavar="SHARE", help="How many of the labels may change."),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Take the images from Kafka. Nothing is published.")
    ] = False,
    count: Annotated[
        int | None,
        typer.Option(min=1, show_default=str(LIVE_COUNT), help="With --live, stop after so many."),
    ] = None,
    since: Since = None,
    kafka: Kafka = None,
    prefix: Prefix = None,
    old_model: Annotated[str | None, typer.Option(help="OLD's remote or Python model.")] = None,
    new_model: Annotated[str | None, typer.Option(help="NEW's remote or Python model.")] = None,
    device: Device = "cpu",
) -> None:
    """Show what a new model changes: labels, errors and evidence.

    The exit status is 3 if it is worse than the old one, or changes more than --max-changed.
    """
    from poemflow.evaluation.comparison import BundleComparer, objections
    from poemflow.explainer.explainer import Explainer
    from poemflow.images.sets import open_images
    from poemflow.models.session import available_cores
    from poemflow.progress import Progress
    from poemflow.report.comparison import print_comparison, write_comparison
    from poemflow.report.terminal import path_text, printable, skipped, stray_files

    if live == bool(images):
        raise PoemflowError("give either images, or --live to take them from the stream")
    if live and (labels or label_column):
        raise PoemflowError("the stream's images have no labels; --labels goes with image files")
    if not live and (count or since):
        raise PoemflowError("--count and --since go with --live")
    if report:
        check_output(report, HTML, [images, labels])
    progress, cores = Progress(), available_cores()
    comparer = BundleComparer(
        Explainer.load(old, old_model, cores, device), Explainer.load(new, new_model, cores, device)
    )
    if images:
        image_set = open_images(images)
        strays, total = stray_files(image_set.skipped, progress), len(image_set)
        cases = comparer.cases(image_set, labels, label_column)
    else:
        from poemflow.consumers.shadow import stream_cases
        from poemflow.schemas.connection import Connection
        from poemflow.transport.kafka.broker import KafkaBroker

        broker = KafkaBroker(Connection.parse(kafka=kafka, prefix=prefix))
        reader = broker.follow("images", start=since or "end")
        images, strays, total = [broker.topics.name("images")], [], count or LIVE_COUNT
        cases = stream_cases(reader, comparer.explainers, waits=since is None)
        progress.say(f"Reading up to {total:,} images of {images[0]}; Ctrl-C ends it sooner.")
    comparer.run(progress.track(islice(cases, total), "Comparing", total), may_end_early=live)

    comparison = comparer.result(list(map(path_text, images)), strays)
    found = objections(comparison, max_drop, max_changed)
    comparison = comparison.model_copy(update={"objections": found})
    for each in comparison.left_out[len(strays) :]:
        skipped(each.id, each.reason, progress)
    if as_json:
        write_json(comparison)
    else:
        print_comparison(comparison)
    if report:
        progress.say("Explaining what changed...")
        write_comparison(
            comparison, comparer.pairs(), [e.bundle for e in comparer.explainers], report
        )
        progress.say(f"Wrote {report}")
    if found:
        if as_json:
            progress.say(printable(f"poemflow: the new model does not pass. {' '.join(found)}"))
        raise typer.Exit(FAILS_THE_GATE)
