"""How much each kind of schema forgives."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from poemflow.schemas.errors import BadInput, BadOptions


class Message(BaseModel):
    """Stored or sent. Unknown fields are ignored, so that old readers can read new writers."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class Options(BaseModel):
    """Typed by a user. An unknown name is a mistake."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def parse(cls, /, **values: Any) -> Self:
        """Validate, with None standing for the default."""
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            problems = [
                (str(each["loc"][0]) if each["loc"] else "", _plainly(each["msg"]))
                for each in error.errors()
            ]
            raise BadOptions(list(dict.fromkeys(problems))) from None


def check_version(version: object, known: int, what: str) -> None:
    """Raise BadInput for a version that is newer than the one that this poemflow knows."""
    if isinstance(version, int | float) and version > known:
        advice = f"this poemflow reads up to version {known}, so upgrade it"
        raise BadInput("newer_version", f"{what} has version {version}; {advice}")


def _plainly(message: str) -> str:
    message = message.replace("Extra inputs are not permitted", "there is no such option")
    return message.removeprefix("Value error, ").removeprefix("Input ")


def describe(error: ValidationError) -> str:
    """One line that names each bad field, but never its value, which may be a secret."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        for problem in error.errors()[:5]
    )
