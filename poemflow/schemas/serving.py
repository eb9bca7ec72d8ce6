"""The topics, the worker roles, and the settings of `serve`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field, PositiveInt

from poemflow.schemas.monitoring import DriftSettings
from poemflow.schemas.settings import Device, ExplainSettings
from poemflow.schemas.strictness import Options

Topic = Literal[
    "images", "abele", "explanations", "rejected", "replies", "observations", "drift", "state"
]
Role = Literal["explain", "abele", "monitor"]


@dataclass(frozen=True)
class RoleSpec:
    """What the workers of one role read, write and need. Each role is a consumer group."""

    input: Topic
    outputs: tuple[Topic, ...]  # every role keeps its position in `state`
    explains: bool  # it loads the model, and shares learned entries through Redis
    workers: Callable[[PoolSettings], int | None]  # in each `serve`; None is one a spare core
    max_batch: int
    batch_seconds: float  # how long a batch should take
    pause: float = 0  # between batches, unless records are waiting


ROLES: dict[Role, RoleSpec] = {
    "explain": RoleSpec(
        input="images",
        outputs=("explanations", "abele", "rejected", "replies", "observations", "state"),
        explains=True,
        workers=lambda settings: settings.workers,
        max_batch=256,
        batch_seconds=0.2,
    ),
    "abele": RoleSpec(
        input="abele",
        outputs=("explanations", "rejected", "replies", "observations", "state"),
        explains=True,
        workers=lambda settings: settings.abele_workers,
        max_batch=32,
        batch_seconds=0.1,
    ),
    "monitor": RoleSpec(
        input="observations",
        outputs=("drift", "state"),
        explains=False,
        workers=lambda _: 1,
        max_batch=5000,
        batch_seconds=1,
        pause=0.25,  # it saves its state with each batch
    ),
}
INPUT_TOPICS = tuple(spec.input for spec in ROLES.values())


class PoolSettings(Options):
    workers: PositiveInt | None = Field(
        None, description="Processes that serve hits. By default one a spare core, up to 8."
    )
    abele_workers: PositiveInt = Field(1, description="Processes that build entries for misses.")
    partitions: PositiveInt | None = Field(
        None, description="Of each busy topic that has to be created. By default 12."
    )
    max_wait: float | None = Field(
        None,
        ge=0,
        title="SECONDS",
        description="Publish a miss without a rule once it has waited this long; 0 is at once.",
    )
    stall_timeout: float = Field(
        300,
        ge=6,  # a session's length in Kafka
        le=86_400,
        title="SECONDS",
        description="Restart a worker that spends this long on one batch.",
    )


class ServeSettings(PoolSettings):
    roles: tuple[Role, ...] = tuple(ROLES)
    model: str | None = Field(None, repr=False)  # a URL may hold a password
    device: Device = "cpu"
    explain: ExplainSettings = Field(default_factory=ExplainSettings)
    drift: DriftSettings = Field(default_factory=DriftSettings)
