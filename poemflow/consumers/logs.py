"""One form of log line for the supervisor and its workers."""

import logging


def log_to_stderr(name: str) -> None:
    logging.basicConfig(format=f"%(asctime)s {name} %(levelname)s %(message)s")
    logging.getLogger("poemflow").setLevel(logging.INFO)
