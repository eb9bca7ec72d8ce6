from typing import Annotated

import typer

from poemflow.cli.options import DEFAULT_URL, StoreUrl, Token, Url, open_store


def erase(
    context: typer.Context,
    id: Annotated[str | None, typer.Option(help="Every image with exactly this id.")] = None,
    source: Annotated[str | None, typer.Option(help="Every image of this source.")] = None,
    store: StoreUrl = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Remove images from the store for good, with their explanations and verdicts."""
    from poemflow.progress import Progress

    progress = Progress()
    with open_store(context, store, url, token) as decisions, progress.console.status("Erasing"):
        done = decisions.erase(id, source)
    typer.echo(f"Erased {done.erased:,} explanation{'s' * (done.erased != 1)} from the store.")
    again = "" if done.durable else ", and a temporary store reads the newest as its serve starts"
    progress.say(f"Any copies in Kafka stay until their topics' retention ends{again}.")
