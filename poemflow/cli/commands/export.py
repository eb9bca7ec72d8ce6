from pathlib import Path
from typing import Annotated, Any

import typer

from poemflow.cli.flags import with_flags
from poemflow.cli.options import (
    DEFAULT_URL,
    Kafka,
    Prefix,
    StoreUrl,
    Token,
    Url,
    is_typed,
    open_store,
)
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.store import Query

DEFAULT_COUNT = 20_000
TOPIC_FILTERS = {"since", "source"}


@with_flags(Query, "Filters")
def export(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(file_okay=False, help="A new or empty folder.")],
    store: StoreUrl = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
    kafka: Kafka = None,
    prefix: Prefix = None,
    count: Annotated[
        int, typer.Option(min=1, help="Save at most this many, the newest.")
    ] = DEFAULT_COUNT,
    **filters: Any,
) -> None:
    """Save images to a folder that `fit` reads, by their verdicts and with a manifest.

    The store has them as the model saw them, and with --kafka they are saved as they were sent.

    With --kafka and no store, --since and --source choose from the images topic itself.
    """
    from poemflow.producers.export import export_stored, export_topic
    from poemflow.progress import Progress
    from poemflow.schemas.connection import Connection
    from poemflow.store.store import matches
    from poemflow.transport.kafka.broker import KafkaBroker

    query, progress = Query.parse(**filters), Progress()
    if folder.exists() and any(folder.iterdir()):
        raise PoemflowError(f"{folder} is not empty; name a new folder")
    broker = KafkaBroker(Connection.parse(kafka=kafka, prefix=prefix)) if kafka else None
    needs_store = store or is_typed(context, "url") or query.model_fields_set - TOPIC_FILTERS
    if broker and not needs_store:
        where = broker.topics.name("images")
        reader = broker.follow("images", start=query.since or "beginning")
        if not query.model_fields_set:  # offsets also count a transactional producer's markers
            reader.seek(broker.extent("images").newest(2 * count))
        outcome = export_topic(reader, folder, count, query.source, progress)
    else:
        with open_store(context, store, url, token) as decisions:
            where, found = "the store", list(matches(decisions, query, count + 1))
            if len(found) > count:
                progress.say(f"More than {count:,} match; raise --count to save them all.")
            outcome = export_stored(decisions, found[:count], folder, broker, progress)
    saved = outcome.saved
    if outcome.left_out:
        progress.say(f"Left out {outcome.left_out:,} records that hold no readable image.")
    if not saved:
        raise PoemflowError(f"{where} holds no such images")
    if seen := saved - outcome.originals:
        why = (
            "Kafka no longer has their files" if broker else "--kafka gets the files that were sent"
        )
        progress.say(f"{seen:,} are as the model saw them, at its size; {why}.")
    progress.say(
        f"Saved {saved:,} image{'s' * (saved != 1)}. Next: poemflow fit --images {folder} ..."
    )
