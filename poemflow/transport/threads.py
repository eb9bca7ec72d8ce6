"""Work on a background thread, and the repair of objects whose threads a fork left behind."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol
from weakref import WeakSet


def in_background[Result](work: Callable[[], Result]) -> Future[Result]:
    """Start `work`, so that a caller can stop waiting for a call that has no time-out.

    Unlike an executor's, its thread does not hold up the end of the process.
    """
    done = Future[Result]()

    def run() -> None:
        try:
            done.set_result(work())
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return done


class Forkable(Protocol):
    def after_fork(self) -> None:
        """Forget every client, thread and lock. Called in the child, which has only one thread."""


_forkable = WeakSet[Forkable]()
reset_after_fork = _forkable.add


def _after_fork() -> None:
    for each in list(_forkable):
        each.after_fork()


os.register_at_fork(after_in_child=_after_fork)
