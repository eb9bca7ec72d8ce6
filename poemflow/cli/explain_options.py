"""Options of the commands that explain images."""

from typing import Annotated, Any

import typer


def _option(name: str, text: str, default: str | bool = False, metavar: str | None = None) -> Any:
    return typer.Option(
        f"--{name}",
        envvar=f"POEMFLOW_{name.upper().replace('-', '_')}",
        help=text,
        show_default=default,
        metavar=metavar,
        rich_help_panel="Explanations",
    )


Model = Annotated[str | None, _option("model", "The bundle's remote or Python model.")]
Device = Annotated[str, _option("device", "cpu or cuda.", "cpu")]
Parts = Annotated[
    str | None,
    _option(
        "parts",
        "Some of rule, exemplars, counterexemplars, saliency, exemplar_difference and properties, "
        "with commas.",
        "all",
    ),
]
FullFor = Annotated[
    str | None,
    _option(
        "full-for", "Explain these labels, with commas; only predict the rest.", False, "LABELS"
    ),
]
ExemplarCount = Annotated[int | None, _option("exemplar-count", "Exemplars in each.", "5")]
