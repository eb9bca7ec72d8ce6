"""Progress of long work, on stderr."""

from collections.abc import Iterable, Iterator

import rich.progress
from rich.console import Console


class Progress:
    """Prints messages as they are written, and bars where stderr is a terminal."""

    def __init__(self, shown: bool = True) -> None:
        self.console = Console(
            stderr=True, quiet=not shown, markup=False, emoji=False, highlight=False
        )

    def say(self, line: str) -> None:
        self.console.print(line, soft_wrap=True)

    def track[Item](
        self, iterable: Iterable[Item], description: str, total: float | None = None
    ) -> Iterator[Item]:
        """Draw a bar while `iterable` is consumed; a log gets one line at the start instead."""
        if not self.console.is_terminal or self.console.quiet:
            self.say(f"{description}...")
            yield from iterable
            return
        # Left alone, rich would send what is printed on stdout to the bar's console.
        with rich.progress.Progress(console=self.console, redirect_stdout=False) as bar:
            task = bar.add_task(f"{description:<28}")
            yield from bar.track(iterable, total, task_id=task)
