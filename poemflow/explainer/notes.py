"""Why a part of an explanation is missing or short."""

from functools import cache

from poemflow.schemas.explanation import ALL_PARTS, Note, Part

NO_ENTRY = Note(
    code="max_wait",
    part="rule",
    message="No entry of the base fits this image, and none was waited for; "
    "so there is no rule, and there are no examples.",
)
NO_SUPPORT = Note(
    code="no_support",
    part="rule",
    message="No held-out reference image satisfies this rule, so its precision is unknown.",
)
NO_COUNTEREXEMPLAR = Note(
    code="none_found",
    part="counterexemplars",
    message="No plausible edit along the counter-rules changed the model's label.",
)
NO_DIFFERENCE = Note(
    code="no_exemplars",
    part="exemplar_difference",
    message="There is no exemplar to compare the image with.",
)
NO_SALIENCY = Note(
    code="not_fitted", part="saliency", message="This bundle was fitted without saliency."
)
NO_PROPERTIES = Note(
    code="not_fitted",
    part="properties",
    message="This bundle has no property flows: they were turned off, or none beat chance.",
)
TOO_BLANK = Note(
    code="blank",
    part="properties",
    message="The image is too blank or faint for a separate check of its properties.",
)


@cache
def too_few_exemplars(found: int, asked: int) -> Note:
    return Note(
        code="too_few",
        part="exemplars",
        message=f"The model confirmed {found} of the {asked} exemplars that were asked for.",
    )


@cache
def not_requested(parts: frozenset[Part]) -> Note:
    left_out = ", ".join(sorted(ALL_PARTS - parts))
    return Note(code="not_requested", part=None, message=f"Not asked for: {left_out}.")
