"""Making an explanation fit its topic."""

from collections.abc import Iterator
from typing import Any

from poemflow.schemas.errors import BadInput
from poemflow.schemas.explanation import Explanation, Note


def serialise(explanation: Explanation, room: int) -> bytes:
    """JSON of at most `room` bytes, with a note for each part that had to give way."""
    to_json = Explanation.__pydantic_serializer__.to_json
    if len(value := to_json(explanation)) <= room:
        return value
    changes: dict[str, Any] = {}
    for part, smaller in _steps(explanation):
        changes[part] = smaller
        message = "Shortened or left out, to fit the topic's limit on a message's size."
        notes = [Note(code="too_large", part=part, message=message) for part in changes]
        shed = explanation.model_copy(update=changes | {"notes": explanation.notes + notes})
        if len(value := to_json(shed)) <= room:
            return value
    raise BadInput(
        "output_too_large",
        f"even without pictures the explanation has {len(value):,} bytes, and its topic leaves "
        f"room for {max(room, 0):,}; shorten the key or metadata, or raise max.message.bytes",
    )


def _steps(explanation: Explanation) -> Iterator[tuple[str, Any]]:
    """What to give up, least missed first. The closest counterexemplar stays the longest."""
    for count in reversed(range(len(explanation.exemplars))):
        yield "exemplars", explanation.exemplars[:count]
    for count in reversed(range(len(explanation.counterexemplars))):
        yield "counterexemplars", explanation.counterexemplars[:count]
    if explanation.exemplar_difference:
        yield "exemplar_difference", None
    yield "input", explanation.input.model_copy(update={"image": None})
    if explanation.saliency:
        yield "saliency", None
    if explanation.properties:
        yield "properties", None
