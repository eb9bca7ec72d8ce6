from typing import Annotated

import typer

from poemflow.cli.options import CreateTopics, Kafka, Prefix


def publish(
    images: Annotated[
        list[str], typer.Argument(help="Files, folders, .npy, FILE.npz:KEY or idx files.")
    ],
    kafka: Kafka = None,
    prefix: Prefix = None,
    source: Annotated[
        str | None, typer.Option(help="The camera or feed that they come from.")
    ] = None,
    key: Annotated[str | None, typer.Option(help="The Kafka key, which passes through.")] = None,
    metadata: Annotated[
        str | None, typer.Option(metavar="JSON", help="An object, which passes through.")
    ] = None,
    parts: Annotated[
        str | None, typer.Option(help="Ask for only these parts, with commas.")
    ] = None,
    exemplar_count: Annotated[int | None, typer.Option(help="Ask for this many exemplars.")] = None,
    create_topics: CreateTopics = False,
) -> None:
    """Send images to be explained. Each one's id is its path, or FILE#ROW."""
    import os

    from poemflow.images.sets import open_images
    from poemflow.producers.client import Client
    from poemflow.progress import Progress
    from poemflow.report.terminal import stray_files
    from poemflow.schemas.records import parse_json

    progress, found = Progress(), open_images(images)
    stray_files(found.skipped, progress)
    details = parse_json(os.fsencode(metadata), "--metadata") if metadata else None
    with Client(kafka, prefix=prefix, create_topics=create_topics) as client:
        count = client.publish(
            found,
            ids=found.ids,
            source=source,
            key=None if key is None else os.fsencode(key),
            metadata=details,
            parts=parts,
            exemplar_count=exemplar_count,
            track=lambda rows: progress.track(rows, "Publishing"),
        )
    progress.say(f"Published {count:,} image{'s' * (count != 1)}")
