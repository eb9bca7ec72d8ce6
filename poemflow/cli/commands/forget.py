from pathlib import Path
from typing import Annotated

import typer

from poemflow.cli.options import Prefix, Redis
from poemflow.schemas.errors import PoemflowError


def forget(
    bundle: Annotated[
        str | None,
        typer.Argument(help="A bundle's id or folder. Without it, list the bundles in Redis."),
    ] = None,
    redis: Redis = None,
    prefix: Prefix = None,
) -> None:
    """Remove an old bundle's learned entries from Redis."""
    from poemflow.bundle import Bundle
    from poemflow.schemas.connection import Connection
    from poemflow.transport.redis.keys import remove_bundle, stored_bundles

    connection = Connection.parse(redis=redis, prefix=prefix)
    stored = stored_bundles(connection)
    if bundle is None:
        for id, count in stored.items():
            typer.echo(f"{id}  {count:,} learned entries")
        return
    id = Bundle.open(Path(bundle)).id if Path(bundle).is_dir() else bundle
    if id not in stored:
        known = ", ".join(stored) or "none"
        raise PoemflowError(f"Redis has no bundle {id} under {connection.prefix}; it has {known}")
    if not remove_bundle(connection, id):
        raise PoemflowError(f"workers still serve {id}, and put its entries back; stop them first")
    typer.echo(f"Removed the {stored[id]:,} learned entries of {id}")
