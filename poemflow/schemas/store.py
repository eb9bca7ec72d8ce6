"""What the store is asked, and what it answers."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from poemflow.schemas.strictness import Message, Options

MAX_PAGE = 1000
MAX_PREFIX = 200
MAX_METADATA_FILTERS = 8
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
TEMPORARY = (
    "This store is temporary: verdicts are lost when serve stops, or as newer explanations push "
    "theirs out. Start serve with --store to keep them."
)

# How an image came to be reviewed, which says what the accuracy of such images is worth.
Chosen = Literal["queue", "browsing", "supplied"]
CHOSEN: dict[Chosen, str] = {
    "queue": "taken most doubtful first, which understates the accuracy of the whole stream",
    "browsing": "picked while browsing, which are no fair sample",
    "supplied": "labelled by a file or a program, a fair sample only if it chose at random",
}


def parse_age(text: str) -> timedelta | None:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd])", text.strip())
    return timedelta(seconds=float(found[1]) * UNIT_SECONDS[found[2]]) if found else None


def parse_moment(value: Any) -> datetime:
    """Read an age or an ISO time, which is local unless it names a zone. Raises ValueError."""
    try:
        if not isinstance(value, datetime):
            age = parse_age(text := str(value).strip())
            value = datetime.fromisoformat(text) if age is None else datetime.now(UTC) - age
        return value.astimezone(UTC)
    except ValueError, OverflowError:
        raise ValueError("give an age such as 15m, 2h or 1d, or 2027-01-02T09:00Z") from None


def _period(value: Any) -> timedelta:
    age = value if isinstance(value, timedelta) else parse_age(str(value))
    if age is None or age <= timedelta(0):
        raise ValueError("give a time above zero with its unit, such as 12h or 30d")
    return age


def as_text(value: Any) -> str:
    """Spell a value of the metadata as a user would type it."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _pairs(given: Any) -> dict[str, str]:
    if not isinstance(given, dict):
        texts = [given] if isinstance(given, str | int | float) else given
        pairs = [str(text).partition("=") for text in texts]
        if not all(sign for _, sign, _ in pairs):
            raise ValueError("give NAME=VALUE, such as lot=7")
        given = {name: value for name, _, value in pairs}
        if len(given) < len(pairs):
            raise ValueError("give each name once")
    return {name: as_text(value) for name, value in given.items()}


Moment = Annotated[datetime, BeforeValidator(parse_moment)]
# A class may be named by a number.
Label = Annotated[str, BeforeValidator(lambda v: as_text(v) if isinstance(v, int | float) else v)]


class StoreSettings(Options):
    store: SecretStr | None = None  # the URL may hold a password
    store_retention: Annotated[timedelta, BeforeValidator(_period)] | None = None

    @model_validator(mode="after")
    def _check_retention(self) -> Self:
        if self.store_retention and not self.store:
            raise ValueError("--store-retention needs --store; a temporary store bounds itself")
        return self


class Query(Options):
    """Every filter that is set must hold."""

    id: str | None = Field(None, description="Exactly this id.")
    id_prefix: str | None = Field(None, max_length=MAX_PREFIX, description="Ids that start so.")
    source: str | None = Field(None, description="From this camera or feed.")
    sourceless: bool | None = Field(None, description="That name no source.")
    label: Label | None = Field(None, description="To which the model gave this label.")
    since: Moment | None = Field(
        None, title="TIME", description="Explained since an age (15m, 2h, 1d) or an ISO time."
    )
    until: Moment | None = Field(None, title="TIME", description="Explained before this.")
    min_confidence: float | None = Field(
        None, ge=0, le=1, description="At least this, from 0 to 1."
    )
    max_confidence: float | None = Field(None, ge=0, le=1, description="Below this, from 0 to 1.")
    miss: bool | None = Field(None, description="That no stored rule fitted.")
    disagreement: bool | None = Field(None, description="That the second opinion disputes.")
    novelty: float | None = Field(
        None, ge=0, le=1, description="Odder than this share of the reference images."
    )
    concept: int | None = Field(
        None, ge=0, description="That list this concept, of --bundle or else the latest served."
    )
    bundle: str | None = Field(None, title="ID", description="Explained by this bundle.")
    reviewed: bool | None = Field(None, description="That have a verdict.")
    verdict: Literal["right", "wrong"] | None = Field(None, description="On the model's label.")
    true_label: Label | None = Field(None, description="To which a verdict gave this label.")
    metadata: Annotated[dict[str, str], BeforeValidator(_pairs)] = Field(
        {},
        max_length=MAX_METADATA_FILTERS,
        title="NAME=VALUE",
        description="With this metadata; a nested name has dots. May be repeated.",
    )
    like: str | None = Field(
        None, title="KEY", description="The most alike first, to the image of this key or id."
    )
    order: Literal["newest", "doubt"] = Field(
        "newest", description="doubt is the review queue: those without a verdict, worst first."
    )

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.like is not None and self.order == "doubt":
            raise ValueError("order by likeness or by doubt, not by both")
        return self

    def parameters(self) -> list[tuple[str, str]]:
        """Return the filters as those of a URL."""
        given = self.model_dump(mode="json", exclude_defaults=True, exclude={"metadata"})
        pairs = [("metadata", f"{name}={value}") for name, value in self.metadata.items()]
        return [(name, as_text(value)) for name, value in given.items()] + pairs


class Decision(Message):
    """What a search tells of one stored explanation."""

    key: str = Field(description="Unique, safe in a URL, and the same in every store")
    id: str
    source: str | None
    explained_at: datetime
    bundle: str
    label: str
    confidence: float
    doubt: float = Field(description="From 0 to 1; it orders the review queue")
    miss: bool
    disagreement: bool
    novelty_percentile: float | None
    metadata: dict[str, Any]
    true_label: str | None = Field(description="Null until there is a verdict")
    reviewed_at: datetime | None
    chosen: Chosen | None = Field(description="How it came to be reviewed")


class Page(Message):
    items: list[Decision]
    next: str | None = Field(description="The `cursor` of the next page; null on the last")


class Verdict(Message):
    """The true label of the image with this key, or else with this id."""

    key: str | None = None
    id: Label | None = None
    label: Label | None = Field(description="Null takes a verdict back")
    chosen: Chosen = "supplied"

    @model_validator(mode="after")
    def _names_an_image(self) -> Self:
        if not self.key and not self.id:
            raise ValueError("give a key or an id")
        return self


class Refusal(Message):
    index: int = Field(description="Of the verdict, among those sent together")
    error: Literal["not_found", "ambiguous_id", "unknown_label"]
    reason: str


class Receipt(Message):
    recorded: int = Field(description="The verdicts that were taken")
    refused: list[Refusal]
    durable: bool
    warning: str | None = None


class Erasure(Message):
    erased: int = Field(description="The explanations that were removed")
    durable: bool


class Accuracy(Message):
    """Of the reviewed images that were chosen in one way."""

    chosen: Chosen
    reviewed: int
    correct: int

    @property
    def caveat(self) -> str:
        return CHOSEN[self.chosen]


class StoreStatus(Message):
    """A figure is null until it is known."""

    durable: bool
    explanations: int | None = None
    lag: int | None = Field(None, description="Offsets of the explanations topic yet to be stored")
    lost: int = Field(0, description="Offsets that left the topic before they were stored")
    unreadable: int = Field(0, description="Records of the topic that were no explanations")
    accuracy: list[Accuracy] = []
