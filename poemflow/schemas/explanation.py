"""The published explanation. Images are base64 PNG."""

from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import Field

from poemflow.schemas.strictness import Message

Part = Literal[
    "rule",
    "exemplars",
    "counterexemplars",
    "saliency",
    "exemplar_difference",
    "properties",
    "concepts",
]
ALL_PARTS: frozenset[Part] = frozenset(get_args(Part))
MAX_EXEMPLARS = 20
LEAST_WEIGHT = 0.005  # of a vote that counts, in a rationale and on a page; less shows as 0.00


class Origin(Message):
    """Where the image's record lies in Kafka."""

    topic: str
    partition: int
    offset: int

    def default_id(self) -> str:
        """Return the id of an image whose record gives none."""
        return f"{self.topic}-{self.partition}-{self.offset}"


class Input(Message):
    image: str | None = Field(repr=False, description="The pixels that the model saw")
    sha256: str = Field(description="Of the file's bytes, or of an array's pixels")
    width: int = Field(description="Of the upright original")
    height: int
    region: tuple[int, int, int, int] = Field(
        description="Left, top, right and bottom of `image` in the upright original"
    )
    origin: Origin | None = None


class Score(Message):
    label: str
    score: float


class Prediction(Message):
    label: str
    index: int
    confidence: float
    top: list[Score]


class Match(Message):
    hit: bool = Field(description="False if an entry had to be built, or waited for")
    entry: str | None = None
    learned: bool = Field(False, description="The entry was built after `fit`")
    miss_reason: str | None = Field(None, description="`label`, `box` or `branch`")


class Condition(Message):
    """`above < latent[dim] <= at_most`; a null bound is open."""

    dim: int
    above: float | None
    at_most: float | None


class Rule(Message):
    label: str
    precision: float | None = Field(
        description="Of the reference images that satisfy the rule, the share with its label"
    )
    support: int = Field(description="The number of reference images behind `precision`")
    conditions: list[Condition]
    text: str | None = Field(
        None, exclude_if=lambda text: text is None, description="In words, if `dim` is a concept"
    )


class Exemplar(Message):
    image: str = Field(repr=False)
    kind: Literal["synthetic", "reference"] | str = "synthetic"


class Counterexemplar(Message):
    image: str = Field(repr=False)
    label: str
    conditions: list[Condition] = Field(
        description="Those of its counter-rule that the image fails"
    )


class ConceptName(Message):
    id: int
    name: str


class Reference(Message):
    """An image that the bundle holds. Only its id is published."""

    id: str
    role: Literal["exemplar", "counterexemplar"] | str
    label: str = Field(
        description="The model's, for `round(image + (reference - image) * mask / 255)`"
    )
    mask: str | None = Field(None, repr=False, description="Grey; null is the whole reference")
    removes: ConceptName | None = Field(None, description="The concept that the swap weakens most")
    brings: ConceptName | None = Field(None, description="The concept that it strengthens most")


class Patch(Message):
    id: str = Field(description="Of a reference image")
    box: tuple[int, int, int, int]


class Concept(Message):
    id: int = Field(description="`latent[id]` is its strength")
    name: str
    label: str = Field(description="The label that it speaks for")
    weight: float = Field(description="What it adds to the log-odds of the predicted label")
    box: tuple[int, int, int, int] = Field(description="Left, top, right, bottom in `input.image`")
    examples: list[Patch]


class PixelMap(Message):
    """8-bit grey; a pixel's value is `(pixel - 128) / 127 * scale`."""

    image: str = Field(repr=False)
    scale: float


class Vote(Message):
    property: str
    label: str
    weight: float
    found: str


class RankedClass(Message):
    label: str
    confidence: float
    explainability: float
    rationale: str


class Properties(Message):
    """A second opinion from nameable properties of the image. It is not the model's reasoning."""

    label: str
    agrees: bool
    votes: list[Vote]
    ranking: list[RankedClass]


class Note(Message):
    """Why a part is missing or short."""

    code: str
    part: str | None
    message: str


class Explanation(Message):
    version: int = 1
    id: str
    source: str | None = None
    metadata: dict[str, Any] = {}
    bundle: str
    model: str
    published_at: datetime | None = None
    explained_at: datetime
    input: Input
    prediction: Prediction
    summary: str
    match: Match
    latent: list[float]
    rule: Rule | None = None
    exemplars: list[Exemplar] = []
    counterexemplars: list[Counterexemplar] = []
    references: list[Reference] = []
    concepts: list[Concept] = []
    saliency: PixelMap | None = None
    exemplar_difference: PixelMap | None = None
    properties: Properties | None = None
    novelty_percentile: float | None = None
    notes: list[Note] = []
