"""The settings of `serve`."""

from typing import Literal, get_args

from pydantic import Field, PositiveInt

from poemflow.schemas.monitoring import DriftSettings
from poemflow.schemas.settings import Device, ExplainSettings
from poemflow.schemas.strictness import Options

Role = Literal["explain", "abele", "monitor"]  # each is a consumer group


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
    roles: tuple[Role, ...] = get_args(Role)
    model: str | None = Field(None, repr=False)  # a URL may hold a password
    device: Device = "cpu"
    explain: ExplainSettings = Field(default_factory=ExplainSettings)
    drift: DriftSettings = Field(default_factory=DriftSettings)
