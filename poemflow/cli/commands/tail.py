import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from poemflow.cli.options import CreateTopics, Kafka, Prefix, Since, write_whole
from poemflow.schemas.errors import PoemflowError

if TYPE_CHECKING:
    from poemflow.transport.broker import Broker, Start


def tail(
    kafka: Kafka = None,
    prefix: Prefix = None,
    count: Annotated[int | None, typer.Option(min=0, help="Stop after this many.")] = None,
    from_beginning: Annotated[
        bool, typer.Option("--from-beginning", help="Start with the oldest that Kafka has kept.")
    ] = False,
    since: Since = None,
    id: Annotated[
        str | None,
        typer.Option(help="Look this id up. With --count, wait for it too."),
    ] = None,
    rejected: Annotated[
        bool,
        typer.Option("--rejected", help="Print rejections instead: id, error, reason, origin."),
    ] = False,
    create_topics: CreateTopics = False,
) -> None:
    """Print explanations as they are committed, one JSON object a line."""
    from poemflow.producers.subscription import Subscription
    from poemflow.report.terminal import path_text
    from poemflow.schemas.connection import Connection
    from poemflow.transport.kafka.broker import KafkaBroker

    if from_beginning and since:
        raise PoemflowError("give --from-beginning or --since, not both")
    id = id and path_text(id)  # as `publish` spells a path
    broker = KafkaBroker(Connection.parse(kafka=kafka, prefix=prefix, create_topics=create_topics))
    start: Start = since or ("beginning" if from_beginning or id is not None else "end")
    reader = broker.follow("rejected" if rejected else "explanations", start=start)
    with Subscription(reader) as answers:
        if id is not None:
            found = _print(answers.lines(id, count, wait=False))
            if not found and count != 0:
                absence = _absence(broker, id, start, rejected)
                if count is None:
                    raise PoemflowError(f"{absence}; --count 1 waits for one")
                typer.echo(f"So far {absence}. Waiting...", err=True)
            count = 0 if count is None else count - found
        _print(answers.lines(id, count, wait=True))


def _print(batches: Iterable[list[bytes]]) -> int:
    count = 0
    for lines in batches:
        write_whole(b"\n".join(lines) + b"\n")
        sys.stdout.buffer.flush()
        count += len(lines)
    return count


def _absence(broker: Broker, id: str, start: Start, rejected: bool) -> str:
    """Say that no answer has this id, and why, if the image was rejected."""
    from poemflow.producers.subscription import Subscription

    if rejected:
        return f"no rejection has the id {id!r}"
    why = ""
    # A subscriber may have no right to read the rejections.
    with suppress(PoemflowError), Subscription(broker.follow("rejected", start=start)) as answers:
        for lines in answers.lines(id, None, wait=False):
            why = " (it was rejected as {error}: {reason!r})".format(**json.loads(lines[-1]))
    return f"no explanation has the id {id!r}{why}"
