"""How to read a second opinion."""

from poemflow.schemas.explanation import Properties


def agreement(opinion: Properties | None) -> bool | None:
    """Whether it agrees with the model; None if there is none, or if its flows abstain.

    They abstain on a blank image. Their votes then weigh nothing, and `label` means nothing.
    """
    if opinion is None or not any(vote.weight for vote in opinion.votes):
        return None
    return opinion.agrees
