"""What a worker has to say about itself."""

import logging
from dataclasses import dataclass

log = logging.getLogger(__name__)


@dataclass
class Health:
    """Written by a runner; read by its handler, which reports it, and by the supervisor."""

    joined: bool = False
    trouble: str | None = None  # why it cannot work for now
    expired: int = 0  # input that retention removed unread, not yet reported

    @property
    def ready(self) -> bool:
        return self.joined and self.trouble is None

    def set_trouble(self, trouble: str | None) -> None:
        if trouble != self.trouble:
            log.warning(trouble or "Working again")
        self.trouble = trouble
