"""The settings of the process that an explainer holds while it works on a batch."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
from threadpoolctl import ThreadpoolController


class LibraryThreads:
    """The engine's arrays are too small to share out, and idle threads would spin."""

    def __init__(self) -> None:
        self._blas = ThreadpoolController().select(user_api="blas").lib_controllers
        cv2.setNumThreads(1)

    @contextmanager
    def held_to_one(self) -> Iterator[None]:
        """threadpoolctl's own `limit` describes each library first, a cost on every image."""
        threaded = [(each, count) for each in self._blas if (count := each.num_threads) > 1]
        for library, _ in threaded:
            library.set_num_threads(1)
        try:
            yield
        finally:
            for library, count in threaded:
                library.set_num_threads(count)


@contextmanager
def collector_paused() -> Iterator[None]:
    """A batch makes thousands of objects and no cycles, which the collector would walk in vain."""
    if was_enabled := gc.isenabled():  # or it could undo another thread's `enable` for good
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
