from typing import Annotated

import typer

from poemflow.cli.options import Kafka, Prefix, Since
from poemflow.schemas.errors import PoemflowError

LEFT_OUT = {
    "sent_before": "sent by an earlier replay",
    "rejected_again": "replayed and then rejected again; --again sends those",
    "too_large": "too large to be kept or sent whole",
}


def replay(
    kafka: Kafka = None,
    prefix: Prefix = None,
    since: Since = None,
    codes: Annotated[
        list[str] | None, typer.Option("--code", help="Only this error code. May be repeated.")
    ] = None,
    ids: Annotated[
        list[str] | None, typer.Option("--id", help="Only this id. May be repeated.")
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Also those that were replayed, and rejected again.")
    ] = False,
) -> None:
    """Send rejected records in again, each once and under its own id."""
    from poemflow.producers.replay import Selection, replay_rejections
    from poemflow.progress import Progress
    from poemflow.schemas.connection import Connection
    from poemflow.schemas.headers import ERROR_CODES
    from poemflow.transport.kafka.broker import KafkaBroker

    if unknown := [code for code in codes or [] if code not in ERROR_CODES]:
        raise PoemflowError(f"no error has the code {unknown[0]}; use {', '.join(ERROR_CODES)}")
    progress, selection = Progress(), Selection(since or "beginning", codes or [], ids or [], again)
    broker = KafkaBroker(Connection.parse(kafka=kafka, prefix=prefix))
    outcomes = replay_rejections(broker, selection, progress)
    sent = outcomes.pop("sent", 0)
    progress.say(f"Sent {sent:,} record{'s' * (sent != 1)} again.")
    for outcome, count in outcomes.items():
        progress.say(f"Left out {count:,}, {LEFT_OUT[outcome]}.")
