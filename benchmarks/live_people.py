"""The job `people` of tables.py: live `resolve` with no window, as the table grows."""

import time
from pathlib import Path
from statistics import median

import increments
import people
import psutil
import pyarrow as pa
import static
import zipf
from pyspark.sql import SparkSession
from splink_comparison import cpu_seconds

import sparkstream_er as er

SMALL, LARGE, RUNS = 1_000, 50_000, 3
# In local mode the executor shares the driver's JVM. These are the threads of its tasks.
_OF_TASKS = ("Executor task", "stdout writer", "Worker Monitor", "Writer Monitor", "Idle Worker")


def _jvm_driver_seconds(spark: SparkSession) -> dict[int, float]:
    """By thread. The garbage collector and the compiler count as neither side's."""
    threads = spark._jvm.java.lang.management.ManagementFactory.getThreadMXBean()
    return {
        thread.getId(): max(threads.getThreadCpuTime(thread.getId()), 0) / 1e9
        for thread in spark._jvm.java.lang.Thread.getAllStackTraces().keySet().toArray()
        if not thread.getName().startswith(_OF_TASKS)
    }


def _driver_megabytes() -> float:
    """What its Python process holds, without mapped files and without freed memory that Arrow keeps."""
    pa.default_memory_pool().release_unused()
    info = psutil.Process().memory_info()
    return (info.rss - getattr(info, "shared", 0)) / 1e6


def _large_batch(spark: SparkSession, sender: zipf.Sender, query, size: int) -> tuple[float, ...]:
    """Its seconds, its CPU seconds, and the shares of those in the driver's Python and in its JVM."""
    before = _jvm_driver_seconds(spark)
    python, total = time.process_time(), cpu_seconds()
    seconds = sender.send(query, size)["seconds"]
    python, total = time.process_time() - python, cpu_seconds() - total
    jvm = sum(now - before.get(thread, 0) for thread, now in _jvm_driver_seconds(spark).items())
    return seconds, total, python / total, jvm / total


def _small_batches(sender: zipf.Sender, query, batches: int) -> float:
    return median([sender.send(query, SMALL)["seconds"] for _ in range(batches + 1)][1:])


def _empty_batches(spark: SparkSession, folder: Path, batches: int) -> float:
    query, sender = increments._started(spark, increments.empty, 0, folder)
    seconds = _small_batches(sender, query, batches)
    query.stop()
    return seconds


def _splink_seconds(folder: Path, records: int) -> float:
    """To predict and cluster the whole table again. Its training is not counted."""
    files = static.write_people(folder, records)[0]
    linker, times = static.trained(None, files), []
    for _ in range(RUNS):
        linker.table_management.invalidate_cache()
        times.append(zipf.seconds(lambda: static.entities(linker)))
    return median(times)


def run(spark: SparkSession, folder: Path, records: int, batches: int, segments: bool) -> None:
    """A quarter of the records are history. Large batches bring the rest."""
    history = spark.read.parquet(static.write_people(folder / "history", records // 4)[0])
    (folder / "in").mkdir()
    feed = spark.readStream.schema(history.schema).option("recursiveFileLookup", True)
    table = er.resolve({"people": [history, feed.parquet(str(folder / "in"))]}, id="id", segments=segments)
    sender = zipf.Sender(folder / "in", lambda *span: people.records(*span).drop_columns("person"))
    begun, query = time.perf_counter(), table.start(folder / "table")
    query.processAllAvailable()
    sender.sent = records // 4
    print(f"{sender.sent:,} records of history: {time.perf_counter() - begun:.0f} s", flush=True)

    size, large = min(LARGE, records // 4), []
    for goal in (records // 4, records // 2, records):
        while sender.sent + size // 2 < goal:
            large.append(_large_batch(spark, sender, query, size))
        small = _small_batches(sender, query, batches)
        print(
            f"{sender.sent:10,} records: {SMALL:,} more take {small:.2f} s; "
            f"the driver's Python holds {_driver_megabytes():,.0f} MB",
            flush=True,
        )
    seconds, cpu, python, jvm = map(median, zip(*large[-RUNS:], strict=True))
    print(
        f"{size:,} more take {seconds:.1f} s and {cpu:.1f} s of CPU; the driver does {python + jvm:.0%} of that "
        f"({python:.0%} in Python, {jvm:.0%} in its JVM)",
        flush=True,
    )
    query.stop()
    # Right after the batches that it is compared with, in a JVM as warm, since a shared machine's speed drifts.
    empty = _empty_batches(spark, folder / "empty", 2 * batches)
    print(f"an empty stateful batch takes {empty:.2f} s, and a small one {small / empty:.1f} times that")
    begun, query = time.perf_counter(), table.start(folder / "table")
    start = time.perf_counter() - begun
    print(
        f"a restart: {start:.1f} s, and its first batch {sender.send(query, SMALL)['seconds']:.1f} s",
        flush=True,
    )
    query.stop()
    spark.stop()
    splink = _splink_seconds(folder / "splink", sender.sent)
    print(
        f"Splink on DuckDB predicts and clusters in {splink:.1f} s, {splink / small:.1f} times a small batch"
    )
