"""What an increment costs, beside rerunning a Spark SQL self-join over the whole window.

python benchmarks/increments.py [--parts rerun empty graph pruned sealed wide links resolve skew levelling]
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median

import pandas as pd
import zipf
from memory import PeakMemory
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming import StreamingQuery

import sparkstream_er as er
from sparkstream_er.core.shards.journal import MAX_ENTRIES

LARGE, SMALL = 50_000, 1_000
Start = Callable[[DataFrame, dict, Path], StreamingQuery]


def discarding(stream: DataFrame, folder: Path) -> StreamingQuery:
    writer = stream.writeStream.outputMode("update").format("noop")
    return writer.option("checkpointLocation", str(folder)).start()


def empty(stream: DataFrame, _: dict, folder: Path) -> StreamingQuery:
    """The least that a stateful batch costs: a key for each core, no state and no output."""

    def nothing(_key, frames, _state):
        yield pd.DataFrame({"rows": [sum(map(len, frames))]})[:0]

    groups = stream.select("source").groupBy("source")
    return discarding(
        groups.applyInPandasWithState(nothing, "rows long", "state long", "update", "NoTimeout"), folder
    )


def graph(stream: DataFrame, options: dict, folder: Path) -> StreamingQuery:
    return discarding(zipf.candidates(stream, **options), folder)


def pruned(stream: DataFrame, options: dict, folder: Path) -> StreamingQuery:
    return graph(stream, options | {"prune": "mean"}, folder)


def sealed(stream: DataFrame, options: dict, folder: Path) -> StreamingQuery:
    return pruned(stream, options | {"segments": folder.with_name("segments")}, folder)


def links(stream: DataFrame, options: dict, folder: Path) -> StreamingQuery:
    return er.one_to_one(zipf.candidates(stream, **options)).start(folder)


def resolve(stream: DataFrame, options: dict, folder: Path) -> StreamingQuery:
    return er.resolve(stream, id="id", source="source", event_time="time", **options).start(folder)


def _started(
    spark: SparkSession, start: Start, window: int, folder: Path, make: Callable = zipf.records
) -> tuple[StreamingQuery, zipf.Sender]:
    options = {"window": f"{window} seconds", "lateness": "0 seconds"}
    stream = zipf.read(spark, folder / "in", streaming=True)
    return start(stream, options, folder / "out"), zipf.Sender(folder / "in", make)


def measure(
    spark: SparkSession,
    start: Start,
    window: int,
    runs: int,
    folder: Path,
    rerun: float | None,
    make: Callable = zipf.records,
) -> None:
    """Fill the window, which also warms the JVM, then time increments of both sizes.

    There are enough small ones for one of them to renew the snapshot, so their mean includes it.
    """
    query, sender = _started(spark, start, window, folder, make)
    with PeakMemory() as memory:
        while sender.sent < (0 if start is empty else window):
            sender.send(query, min(max(LARGE, window // 8), window - sender.sent))
        for size, count in ((LARGE, runs), (SMALL, MAX_ENTRIES + 1)):
            reports = [sender.send(query, size) for _ in range(count + 1)][1:]
            times, idle = [r["seconds"] for r in reports], median(r["idle_seconds"] for r in reports)
            seconds = median(times)
            ratio = f", {rerun / seconds:.1f} times faster than the rerun" if rerun else ""
            print(
                f"{start.__name__:8}{size:7,} records: {seconds:.2f} s, {size / seconds:,.0f} a second{ratio}; "
                f"mean {mean(times):.2f} s, longest {max(times):.2f} s; then {idle:.2f} s without data",
                flush=True,
            )
            if start is graph:
                # The aggregation that tells the output modes apart is the last operator, and is listed first.
                held = reports[-1]["stateOperators"][0]["customMetrics"]["stateOnCurrentVersionSizeBytes"]
                print(f"{'':8}the aggregation holds {held / 1e6:,.1f} MB")
    if start is not empty:
        seen = reports[-1]["observedMetrics"]["sparkstream_er"]
        print(
            f"{'':8}{seen['records_in_window']:,} in the window, state {seen['state_bytes'] / 1e6:,.0f} MB, {memory}"
        )
    query.stop()


def levelling(spark: SparkSession, folder: Path, window: int = 20_000) -> None:
    """Ten windows' worth of input, in two batches each."""
    query, sender = _started(spark, graph, window, folder)
    for number in range(1, 11):
        reports = [sender.send(query, window // 2) for _ in range(2)]
        state = reports[-1]["observedMetrics"]["sparkstream_er"]["state_bytes"]
        print(
            f"window {number:2}: state {state / 1e6:.2f} MB, {median(r['seconds'] for r in reports):.2f} s a batch"
        )
    query.stop()


def main() -> None:
    starts = {start.__name__: start for start in (empty, graph, pruned, sealed, links, resolve)}
    parts = ("rerun", *starts, "wide", "skew", "levelling")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--window", type=int, default=200_000, help="records in the window")
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--reruns", type=int, help="runs of the baseline, if not --runs")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--memory", default="8g", help="the JVM's heap")
    given = parser.parse_args()
    spark, rerun = zipf.session(given.cores, given.memory), None
    for part in given.parts:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            if part == "rerun":
                zipf.write(zipf.records(0, given.window + LARGE), folder, "all")
                zipf.time_rerun(zipf.read(spark, folder).limit(20_000))
                rerun = median(
                    zipf.time_rerun(zipf.read(spark, folder)) for _ in range(given.reruns or given.runs)
                )
                print(f"rerun   {given.window + LARGE:,} records: {rerun:.1f} s", flush=True)
                once = median([zipf.time_static(zipf.read(spark, folder)) for _ in range(given.runs + 1)][1:])
                print(f"static  the same records: {once:.2f} s, {rerun / once:.1f} times faster", flush=True)
            elif part == "wide":
                measure(spark, pruned, 10 * given.window, given.runs, folder, None)
            elif part == "skew":
                for make in (zipf.with_common_key, zipf.half_identical):
                    print(make.__doc__)
                    measure(spark, graph, given.window, given.runs, folder / make.__name__, None, make)
            elif part == "levelling":
                levelling(spark, folder)
            else:
                measure(spark, starts[part], given.window, given.runs, folder, rerun)


if __name__ == "__main__":
    main()
