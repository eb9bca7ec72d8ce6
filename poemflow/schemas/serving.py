"""The settings of `serve`."""

from pydantic import Field

from poemflow.schemas.connection import Role
from poemflow.schemas.monitoring import DriftSettings
from poemflow.schemas.settings import Device, ExplainSettings
from poemflow.schemas.strictness import Options


class ServeSettings(Options):
    roles: tuple[Role, ...] = ("explain", "abele", "monitor")
    workers: int | None = Field(None, ge=1)  # None: by the cores at hand
    abele_workers: int = Field(1, ge=1)
    partitions: int | None = Field(None, ge=1)
    max_wait: float | None = Field(None, ge=0)
    stall_timeout: float = Field(300, ge=6, le=86_400)  # Kafka's bounds on a poll interval
    model: str | None = Field(None, repr=False)  # a URL may hold a password
    device: Device = "cpu"
    explain: ExplainSettings = ExplainSettings()
    drift: DriftSettings = DriftSettings()
