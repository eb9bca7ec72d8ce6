"""Whether memory stays flat: a steady stream with some misses and bad records, for half an hour.

python -m benchmarks.soak [--minutes 30] [--rate 100]
"""

import argparse
import time

import psutil

from benchmarks import data
from benchmarks.bundles import fitted
from benchmarks.faults import traffic
from benchmarks.rig import Serve, private_servers
from poemflow.transport.kafka.broker import KafkaBroker

SETTLED_MINUTE = 5


def own_megabytes(process: psutil.Process) -> float:
    """Without the libraries' pages, which the system drops as it likes and so could hide a leak."""
    memory = process.memory_info()
    return (memory.rss - memory.shared) / 1e6


def soak(minutes: int, rate: int) -> None:
    pixels = data.load("mnist").test
    with private_servers() as servers:
        connection, log = servers.connection(), servers.folder / "serve.log"
        with Serve(fitted("mnist"), connection, log, "--workers", 1).started() as serve:
            processes = {"serve": serve.process}
            processes |= {role: serve.workers(role)[0] for role in ("explain", "abele", "monitor")}
            broker, started, sizes = KafkaBroker(connection), time.monotonic(), {}
            print("minute", *(f"{name:>8}" for name in processes), " images  learned   (MB)")
            for second in range(1, 60 * minutes + 1):
                broker.send(traffic(pixels, range(second * rate, (second + 1) * rate)))
                time.sleep(max(0, started + second - time.monotonic()))
                if second % 60 == 0:
                    minute, status = second // 60, serve.status()
                    sizes[minute] = [own_megabytes(process) for process in processes.values()]
                    row = " ".join(f"{size:8.1f}" for size in sizes[minute])
                    counts = f"{status.images:8,} {status.learned_entries:8,}" if status else ""
                    print(f"{minute:6} {row} {counts}", flush=True)
            settled = [
                row for minute, row in sizes.items() if minute >= min(SETTLED_MINUTE, minutes)
            ]
            for name, column in zip(processes, zip(*settled, strict=True), strict=True):
                print(f"{name}: at most {max(column) / column[0] - 1:+.1%} from minute five on")
            print(serve.log)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("--rate", type=int, default=100, help="images a second")
    soak(**vars(parser.parse_args()))
