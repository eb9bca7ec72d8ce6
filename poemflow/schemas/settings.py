"""What users may set when they fit and when they explain."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from poemflow.schemas.explanation import ALL_PARTS, MAX_EXEMPLARS, Part
from poemflow.schemas.strictness import Options


def _names(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return value


Parts = Annotated[frozenset[Part], BeforeValidator(_names)]
Device = Literal["cpu", "cuda"]


class FitSettings(Options):
    base_size: NonNegativeInt = Field(5000, description="The most entries to build")
    seed: NonNegativeInt = 0
    time_budget: PositiveFloat = Field(1200, description="Seconds that `fit` may take")
    latent_dims: int | None = Field(None, ge=2, le=256, description="Chosen from the data if unset")
    alpha: float | None = Field(
        None, gt=0, lt=1, description="The discriminator's threshold; calibrated if unset"
    )
    beta: PositiveInt = Field(10, description="An entry's pool holds up to 5 times this many codes")
    saliency: bool = Field(True, description="Whether to learn the saliency map")
    saliency_calls: int | None = Field(
        None, ge=0, le=1024, description="Model calls that refine each map; measured if unset"
    )
    real_exemplars: bool = Field(
        False,
        description="Serve reference images as exemplars, which shows them to all subscribers",
    )
    device: Device = "cpu"


class ExplainSettings(Options):
    parts: Parts = Field(ALL_PARTS, description="The parts to produce")
    full_for: Annotated[frozenset[str], BeforeValidator(_names)] | None = Field(
        None, description="Labels to explain; the others get only their prediction"
    )
    exemplar_count: int = Field(5, ge=0, le=MAX_EXEMPLARS, description="k")
    counterexemplar_count: int = Field(3, ge=1, le=6)
    epsilon: PositiveFloat = Field(0.04, description="ε, the step past a threshold")
    max_steps: int = Field(40, ge=2, description="m, the steps along a counter-rule")
    towards_reference: bool = Field(
        True, description="Step towards a real image, not only along the failing dimensions"
    )
    max_learned: NonNegativeInt = Field(10_000, description="Learned entries to keep")
