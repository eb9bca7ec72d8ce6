from pathlib import Path
from typing import Annotated

import typer

from poemflow.cli.options import DEFAULT_URL, LabelColumn, StoreUrl, Token, Url, open_store
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.store import MAX_PAGE, TEMPORARY

NAMED_REFUSALS = 10


def feedback(
    context: typer.Context,
    file: Annotated[
        Path, typer.Argument(help="A CSV file with the columns `id` or `key`, and `label`.")
    ],
    store: StoreUrl = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
    label_column: LabelColumn = None,
) -> None:
    """Record the true labels of stored explanations. Running it again does no harm."""
    from poemflow.progress import Progress
    from poemflow.report.terminal import printable
    from poemflow.store.spreadsheets import read_verdicts

    progress, table = Progress(), read_verdicts(file, label_column)
    total, refused = len(table.verdicts), []
    with open_store(context, store, url, token) as decisions:
        if not decisions.durable:
            progress.say(TEMPORARY)
        for first in progress.track(range(0, total, MAX_PAGE), "Recording"):
            part = table.verdicts[first : first + MAX_PAGE]
            refused += [(part[each.index], each) for each in decisions.record(part).refused]
    recorded = total - len(refused)
    progress.say(f"Recorded {recorded:,} verdict{'s' * (recorded != 1)}.")
    if table.unlabelled:
        progress.say(f"Passed over {table.unlabelled:,} rows without a label.")
    for verdict, refusal in refused[:NAMED_REFUSALS]:
        progress.say(printable(f"{verdict.id or verdict.key}: {refusal.reason}"))
    if refused:
        raise PoemflowError(f"{len(refused):,} of the {total:,} verdicts in {file} were not taken")
