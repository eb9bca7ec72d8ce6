"""Prints tables, findings and skipped inputs, in which users' text stays text."""

import os
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from poemflow.progress import Progress
from poemflow.schemas.evaluation import LeftOut

MOST_ROWS = 50
NAMED_STRAYS = 3


class Terminal:
    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)

    def say(self, line: str, style: str | None = None) -> None:
        self._console.print(printable(line), style=style)

    def table(
        self,
        headings: Sequence[str],
        rows: Sequence[Sequence[str]],
        most: int = MOST_ROWS,
        ends_in_words: bool = False,
    ) -> None:
        """Print the first `most` rows, or nothing if there are none. The first column may fold."""
        if not rows:
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        table.add_column(headings[0], overflow="fold")
        for heading in headings[1 : -1 if ends_in_words else None]:
            table.add_column(heading, justify="right", overflow="fold")
        if ends_in_words:
            table.add_column(headings[-1], style="dim")
        for row in rows[:most]:
            table.add_row(*map(printable, row))
        self._console.print(table)
        if rows[most:]:
            self.say(f"and {len(rows) - most:,} more, which --json lists", "dim")
        self.say("")

    def findings(self, heading: str, sentences: Sequence[str]) -> None:
        self.say(heading, "bold")
        for sentence in sentences:
            self.say(f"- {sentence}")


def printable(text: str) -> str:
    """Spell out control characters: an id or a class's name must not steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def path_text(path: str) -> str:
    """Spell a path as an image's id does, which UTF-8 can always hold."""
    return os.fsencode(path).decode(errors="backslashreplace")


def skipped(id: str, reason: str, progress: Progress) -> LeftOut:
    """Name an input that cannot be used, on stderr and for a page."""
    progress.say(printable(f"Skipped {id}: {reason}"))
    return LeftOut(id=id, reason=reason)


def stray_files(paths: Sequence[str], progress: Progress) -> list[LeftOut]:
    """Count the files that are no images in one line, since each image may have one beside it."""
    names = [path_text(path) for path in paths]
    if names:
        what = "file that is no image" if len(names) == 1 else "files that are no images"
        listed = ", ".join(names[:NAMED_STRAYS] + ["..."] * (len(names) > NAMED_STRAYS))
        progress.say(printable(f"Skipped {len(names):,} {what}: {listed}"))
    return [LeftOut(id=name, reason="not an image file") for name in names]
