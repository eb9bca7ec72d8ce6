"""Where Kafka and Redis are, and how to log in. Each field is also a POEMFLOW_* variable."""

import re
from typing import Literal, Self

from pydantic import FilePath, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from poemflow.schemas.strictness import Options


class Connection(Options, BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="POEMFLOW_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    kafka: str | None = None
    prefix: str = "poemflow"
    kafka_tls: bool | None = None
    kafka_ca: FilePath | None = None
    kafka_cert: FilePath | None = None
    kafka_key: FilePath | None = None
    kafka_sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    redis: SecretStr | None = None  # the URL may hold a password
    redis_password: SecretStr | None = None
    redis_ca: FilePath | None = None

    @field_validator("kafka")
    @classmethod
    def _check_hosts(cls, hosts: str | None) -> str | None:
        if hosts is not None and not re.fullmatch(r"[^@\s]+", hosts):  # errors quote the hosts
            raise ValueError("should be HOST:PORT,... with no spaces, user name or password")
        return hosts

    @field_validator("prefix")
    @classmethod
    def _check_prefix(cls, prefix: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", prefix):
            raise ValueError("should be up to 100 letters and digits, or . _ - after the first")
        return prefix

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        given = [bool(self.kafka_sasl), bool(self.kafka_username), bool(self.kafka_password)]
        if any(given) and not all(given):
            raise ValueError("set all of POEMFLOW_KAFKA_SASL, _USERNAME and _PASSWORD, or none")
        if bool(self.kafka_cert) != bool(self.kafka_key):
            raise ValueError("set both POEMFLOW_KAFKA_CERT and POEMFLOW_KAFKA_KEY, or neither")
        return self

    @property
    def kafka_encrypted(self) -> bool:
        """A password travels in the clear only where TLS was turned off on purpose."""
        if self.kafka_tls is not None:
            return self.kafka_tls
        return bool(self.kafka_ca or self.kafka_cert or self.kafka_sasl)
