from pathlib import Path
from typing import Annotated

import typer

from poemflow.cli.options import BundleFolder, write_json
from poemflow.outputs import HTML, check_output
from poemflow.schemas.errors import PoemflowError


def concepts(
    bundle: BundleFolder,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    report: Annotated[Path | None, typer.Option(help="Write them as an HTML page here.")] = None,
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--name",
            metavar="ID=TEXT",
            help="Name a concept; ID= takes its name away. Running workers take it up at once. "
            "May be repeated.",
        ),
    ] = None,
) -> None:
    """Show the concepts that a model has learnt, with any that look like a shortcut."""
    from poemflow.bundle import Bundle
    from poemflow.progress import Progress
    from poemflow.report.concepts import print_concepts, write_concepts
    from poemflow.report.illustrator import Illustrator
    from poemflow.schemas.concepts import ConceptCatalogue

    if report:
        check_output(report, HTML)
    illustrator = Illustrator(Bundle.open(bundle))
    known, manifest = illustrator.concepts, illustrator.bundle.manifest
    if not known.profiles:
        raise PoemflowError(
            f"{bundle} was fitted with the {manifest.method.name} method, whose code has no "
            "concepts; `fit --method features` finds them in a network"
        )
    if names:
        known.rename(dict(map(_parse_name, names)))
    if as_json:
        write_json(ConceptCatalogue(concepts=known.profiles))
    elif not report:
        print_concepts(known.profiles, manifest.classes)
    if report:
        write_concepts(illustrator, report)
        Progress().say(f"Wrote {report}")


def _parse_name(text: str) -> tuple[int, str]:
    id, equals, name = text.partition("=")
    if not (equals and id.strip().isdecimal()):
        raise PoemflowError(f"--name takes a concept's id and its name, as 3=crack, not {text!r}")
    return int(id), name
