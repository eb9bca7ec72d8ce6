"""What several commands share: options, the way to the store, and writing to stdout."""

import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import BaseModel

from poemflow.schemas.store import parse_moment

if TYPE_CHECKING:
    from poemflow.store.store import Decisions

DEFAULT_URL = "http://127.0.0.1:8080"


def _moment(text: str) -> datetime:
    try:
        return parse_moment(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


BundleFolder = Annotated[Path, typer.Argument(help="The folder that `fit` wrote.")]
Kafka = Annotated[
    str | None,
    typer.Option(
        envvar="POEMFLOW_KAFKA",
        metavar="HOSTS",
        help="Kafka brokers, as HOST:PORT,... TLS and SASL are set by POEMFLOW_KAFKA_* variables.",
    ),
]
Redis = Annotated[
    str | None,
    typer.Option(envvar="POEMFLOW_REDIS", metavar="URL", help="Redis, as redis://HOST:6379."),
]
Prefix = Annotated[
    str | None,
    typer.Option(
        envvar="POEMFLOW_PREFIX",
        show_default="poemflow",
        help="Names the topics, the groups and the Redis keys.",
    ),
]
Listen = Annotated[
    str,
    typer.Option(
        envvar="POEMFLOW_LISTEN",
        metavar="HOST:PORT",
        help="The address of the dashboard and the HTTP endpoints.",
    ),
]
Token = Annotated[
    str | None,
    typer.Option(envvar="POEMFLOW_TOKEN", help="Guards HTTP. Needed on any address but loopback."),
]
Since = Annotated[
    datetime | None,
    typer.Option(
        parser=_moment,
        metavar="TIME",
        help="Start from an age (15m, 2h, 1d) or an ISO time, local unless it names a zone.",
    ),
]
TrueLabels = Annotated[
    str | None, typer.Option(help="Their true labels, if subfolders do not give them.")
]
LabelColumn = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The heading of the labels, in a table of several columns."),
]
Model = Annotated[
    str | None,
    typer.Option(envvar="POEMFLOW_MODEL", help="The bundle's remote or Python model."),
]
Device = Annotated[str, typer.Option(envvar="POEMFLOW_DEVICE", help="cpu or cuda.")]
Url = Annotated[str, typer.Option(envvar="POEMFLOW_URL", help="Where any `serve` listens.")]
CreateTopics = Annotated[
    bool,
    typer.Option(
        "--create-topics",
        envvar="POEMFLOW_CREATE_TOPICS",
        help="Create the topic if it is missing, as before the first `serve`.",
    ),
]
StoreUrl = Annotated[
    str | None,
    typer.Option(
        "--store",
        envvar="POEMFLOW_STORE",
        metavar="URL",
        help="The durable store: sqlite:///FILE or postgresql://USER@HOST/DATABASE.",
    ),
]


def is_typed(context: typer.Context, name: str) -> bool:
    """Whether an option is on the command line, and not from its variable or its default."""
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def open_store(
    context: typer.Context, store: str | None, url: str, token: str | None
) -> closing[Decisions]:
    """Open the database of --store, or else reach the store of the `serve` at --url."""
    if store and (is_typed(context, "store") or not is_typed(context, "url")):
        from poemflow.store.store import Store

        return closing(Store(store))
    from poemflow.web.client import RemoteStore

    return closing(RemoteStore(url, token))


def write_whole(data: bytes) -> None:
    """Write all of `data` to stdout. Under PYTHONUNBUFFERED one write to a pipe may stop short."""
    rest = memoryview(data)
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) :]


def write_json(message: BaseModel) -> None:
    """Write one line of JSON to stdout, as UTF-8 whatever the locale."""
    write_whole(message.model_dump_json().encode() + b"\n")
