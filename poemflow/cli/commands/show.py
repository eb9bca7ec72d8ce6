from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from poemflow.outputs import HTML, check_output
from poemflow.schemas.errors import PoemflowError


def show(
    file: Annotated[
        Path, typer.Argument(help="Explanations, one a line, as `explain` and `tail` print them.")
    ],
    report: Annotated[Path, typer.Option(help="The HTML page to write.", dir_okay=False)],
    ids: Annotated[
        list[str] | None, typer.Option("--id", help="Show only this id. May be repeated.")
    ] = None,
    skip: Annotated[int, typer.Option(min=0, help="Pass over this many explanations first.")] = 0,
    bundle: Annotated[
        Path | None, typer.Option(help="Their bundle, to draw its reference images.")
    ] = None,
) -> None:
    """Write saved explanations as an HTML page. Needs no model."""
    from poemflow.bundle import Bundle
    from poemflow.progress import Progress
    from poemflow.report.jsonl import read_explanations
    from poemflow.report.page import write_report
    from poemflow.report.templating import number
    from poemflow.report.terminal import path_text
    from poemflow.schemas.evaluation import LeftOut
    from poemflow.schemas.explanation import Explanation

    check_output(report, HTML, [file])
    progress = Progress()
    opened = Bundle.open(bundle) if bundle else None

    def checked() -> Iterator[Explanation | LeftOut]:
        """Raises before a page is written. In a file of several bundles, one must be `bundle`."""
        count, bundles = 0, set[str]()
        for result in read_explanations(file, set(ids or ()), progress):
            if isinstance(result, Explanation) and (count := count + 1) > skip:
                bundles.add(result.bundle)
            yield result
        if not bundles:
            raise PoemflowError(_nothing_to_show(file, ids, skip))
        if opened and opened.id not in bundles:
            raise PoemflowError(
                f"{file} comes from bundle {min(bundles)}, but {bundle} is {opened.id}"
            )

    shown, total = write_report(checked(), report, path_text(file.name), opened, skip)
    last = skip + shown
    more = f"; --skip {last} shows the next" if last < total else ""
    which = (
        f"explanations {skip + 1:,} to {last:,} of {total:,}"
        if shown < total
        else number(total, "explanation")
    )
    progress.say(f"Wrote {report} with {which}{more}")


def _nothing_to_show(file: Path, ids: list[str] | None, skip: int) -> str:
    if file.is_file() and not file.stat().st_size:
        return f"{file} is empty"
    which = f" with the id {' or '.join(map(repr, ids))}" if ids else ""
    where = f" after the first {skip:,}" if skip else ""
    hint = "" if ids or skip else "; each line must be one whole explanation in JSON, as UTF-8"
    return f"{file} holds no explanation{which}{where}{hint}"
