import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from poemflow.cli.flags import with_flags
from poemflow.cli.options import BundleFolder, Device, Model, write_json
from poemflow.outputs import HTML, check_output
from poemflow.schemas.settings import ExplainSettings


@with_flags(ExplainSettings, "Explanations", variables=True)
def explain(
    bundle: BundleFolder,
    images: Annotated[list[str], typer.Argument(help="Files, folders, .npy, FILE.npz:KEY or idx.")],
    report: Annotated[Path | None, typer.Option(help="Also write an HTML page here.")] = None,
    model: Model = None,
    device: Device = "cpu",
    **settings: Any,
) -> None:
    """Explain images, as JSON Lines on stdout in input order.

    An image that cannot be explained is named on stderr; the rest go on, and the exit status is 1.
    """
    from poemflow.explainer.explainer import Explainer
    from poemflow.images.sets import open_images
    from poemflow.models.session import available_cores
    from poemflow.progress import Progress
    from poemflow.report.page import write_report
    from poemflow.report.terminal import printable, stray_files
    from poemflow.schemas.errors import BadInput, PoemflowError
    from poemflow.schemas.evaluation import LeftOut
    from poemflow.schemas.explanation import Explanation

    if report:
        check_output(report, HTML, images)
    explainer = Explainer.load(bundle, model, available_cores(), device, **settings)
    image_set = open_images(images)
    progress, failures = Progress(), []

    def printed() -> Iterator[Explanation | LeftOut]:
        yield from stray_files(image_set.skipped, progress)
        results = explainer.explain_each(image_set)
        if sys.stderr.isatty() and not sys.stdout.isatty():
            results = progress.track(results, "Explaining", len(image_set))
        for id, result in zip(image_set.ids, results, strict=True):
            if isinstance(result, BadInput):
                failures.append(result)
                progress.say(printable(f"poemflow: {result}"))
                yield LeftOut(id=id, reason=result.reason.removeprefix(f"{id}: "))
            else:
                write_json(result)
                yield result

    if report:
        shown, total = write_report(printed(), report, bundle=explainer.bundle)
        if shown < total:
            progress.say(f"{report} has the first {shown:,} of {total:,}, and later doubtful ones.")
    else:
        for _ in printed():
            pass
    if failures:
        raise PoemflowError(f"{len(failures):,} of {len(image_set):,} images were not explained")
