"""Windows of segments on a standalone cluster of two executors: what a batch costs, and each process's memory.

    python benchmarks/large_window.py [--windows 200000 2000000 10000000] [--folder DIR]

Filling the largest window takes long. With --folder, a later run resumes the windows that are there.
"""

import argparse
import contextlib
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

import psutil
import standalone
import zipf
from increments import LARGE, SMALL, discarding
from memory import PeakMemory, used
from pyspark.sql import SparkSession

FILLING = 250_000


def measure(
    spark: SparkSession, workers: Sequence[psutil.Process], window: int, folder: Path, count: int
) -> None:
    stream, sender = zipf.read(spark, folder / "in", streaming=True), zipf.Sender(folder / "in")
    options = dict(window=f"{window} seconds", lateness="0 seconds", shards=2, prune="mean")
    query = discarding(
        zipf.candidates(stream, **options, segments=folder / "segments"), folder / "checkpoint"
    )
    query.processAllAvailable()
    sender.resume()
    sides = {"the driver": partial(used, [psutil.Process()], mapped=True, without=workers)}
    sides |= {
        f"executor {number}": lambda worker=worker: used(worker.children(), mapped=True)
        for number, worker in enumerate(workers, 1)
    }
    with contextlib.ExitStack() as stack:
        peaks = {name: stack.enter_context(PeakMemory(side)) for name, side in sides.items()}
        start, before = time.perf_counter(), sender.sent
        while sender.sent < window:
            sender.send(query, min(FILLING, window // 4))
        if sender.sent > before:
            print(
                f"{window:,}: {sender.sent - before:,} records loaded in {time.perf_counter() - start:.0f} s"
            )
        else:
            print(
                f"{window:,}: the first batch after a restart takes {sender.send(query, SMALL)['seconds']:.1f} s"
            )
        for size, runs, warming in ((LARGE, 3, 0), (SMALL, count, 10)):
            reports = [sender.send(query, size) for _ in range(warming + runs)][warming:]
            times = [report["seconds"] for report in reports]
            print(f"  {runs} batches of {size:,}: median {median(times):.2f} s, longest {max(times):.2f} s")
    seen = reports[-1]["observedMetrics"]["sparkstream_er"]
    print(f"  {seen['records_in_window']:,} in the window, state {seen['state_bytes'] / 1e6:,.0f} MB")
    print("  " + "; ".join(f"{name}: {peak}" for name, peak in peaks.items()), flush=True)
    query.stop()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--windows", type=int, nargs="+", default=[200_000, 2_000_000, 10_000_000])
    parser.add_argument("--batches", type=int, default=50, help="the number of small batches")
    parser.add_argument("--folder", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, standalone.cluster(Path(name, "cluster")) as (url, workers):
        settings = {"spark.master": url, "spark.executor.memory": "1g", "spark.driver.host": standalone.HOST}
        settings |= {"spark.scheduler.minRegisteredResourcesRatio": 1, "spark.cores.max": 2}
        spark = zipf.session(memory="1g", **settings)
        for window in given.windows:
            measure(
                spark, workers, window, (given.folder or Path(name)).resolve() / str(window), given.batches
            )
        spark.stop()


if __name__ == "__main__":
    main()
