"""A rolling upgrade: release 0.1.0 and this code serve one stream side by side.

env -u PYTHONPATH python -m benchmarks.upgrade OLD/bin/poemflow    # an installation of 0.1.0
"""

import sys
from collections import Counter
from itertools import count
from pathlib import Path

from benchmarks.faults import traffic
from benchmarks.rig import ROOT, Serve, answers, is_drained, private_servers, wait_until
from poemflow.demo.digits import load_digits
from poemflow.store.store import Store
from poemflow.transport.broker import read_history
from poemflow.transport.kafka.broker import KafkaBroker

BUNDLE = ROOT / "tests" / "releases" / "0.1.0" / "bundle"
SHARE = 3000


def main(program: Path) -> None:
    pixels, starts = load_digits()[1].pixels, count(0, SHARE)
    with private_servers() as servers:
        broker, url = KafkaBroker(servers.connection()), f"sqlite:///{servers.folder}/store.db"
        common = BUNDLE, servers.connection(), servers.folder / "log", "--workers", 1

        def publish() -> None:
            broker.send(traffic(pixels, range(first := next(starts), first + SHARE)))

        def drained(stage: str) -> None:
            wait_until(lambda: is_drained(broker), 600)
            records = read_history(broker.follow("explanations", start="beginning"))
            by = Counter("new" if b'"references":' in each.value else "old" for each in records)
            print(f"{stage}: {by['old']:,} explained by 0.1.0, {by['new']:,} by this", flush=True)

        with Serve(*common, program=program).started() as old:
            publish()
            drained("before")
            with Serve(*common, "--store", url).started() as new:
                wait_until(lambda: (status := new.status()) and len(status.workers) == 4)
                publish()
                drained("side by side")
                publish()
                for worker in [*old.workers("explain"), *new.workers("abele")]:
                    worker.kill()
                publish()
                old.stop()
                publish()
                drained("after")
                (explained, rejected), sent = answers(broker), next(starts)
                wait_until(lambda: (s := new.status()) and s.images >= sent and not s.store.lag)
                counted = new.status().images
        with Store(url) as store:
            stored = Counter(decision.id for decision in store.find())
    once = sum(times == 1 for times in (explained + rejected).values())
    print(f"of {sent:,} sent, {once:,} answered exactly once, and {counted:,} counted")
    print("each explanation is stored once:", stored == explained)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
