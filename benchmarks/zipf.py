"""The Zipf workload, the rerun baseline, and what the benchmarks share.

Two sources of equal size; 12 words a record, drawn from 1,000,000 with probability proportional to 1/rank.
A record of the second source copies each word of its partner with probability 0.75.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql.streaming import StreamingQuery

import sparkstream_er as er

WORDS, VOCABULARY, COPIED = 12, 1_000_000, 0.75
MAX_BLOCK_SIZE, TOP_N = 1000, 20
SCHEMA = "source string, id long, text string, time timestamp"
START = 1_700_000_000


def session(cores: int = 2, memory: str = "6g", **settings: object) -> SparkSession:
    """A local session, with one shuffle partition for each core."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ["PYSPARK_PYTHON"] = sys.executable
    defaults = {
        "spark.driver.memory": memory,
        "spark.sql.shuffle.partitions": cores,
        "spark.python.unix.domain.socket.enabled": True,
        "spark.python.daemon.module": "sparkstream_er.daemon",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.streaming.numRecentProgressUpdates": 10_000,
    }
    spark = SparkSession.builder.master(f"local[{cores}]").config(map=defaults | settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


@cache
def _cumulative() -> np.ndarray:
    shares = np.cumsum(1 / np.arange(1, VOCABULARY + 1))
    return shares / shares[-1]


def records(first: int, count: int) -> pa.Table:
    """Records number `first` onwards, one a second, partners side by side. Both numbers are even."""
    rng = np.random.default_rng(first)
    words = np.searchsorted(_cumulative(), rng.random((count // 2, 2, WORDS)))
    words[:, 1] = np.where(rng.random((count // 2, WORDS)) < COPIED, words[:, 0], words[:, 1])
    texts = pc.binary_join_element_wise("w", pa.array(words.ravel()).cast(pa.string()), "")
    numbers = np.arange(first, first + count)
    return pa.table(
        {
            "source": pa.array(["a", "b"]).take(numbers % 2),
            "id": numbers // 2,
            "text": pc.binary_join(
                pa.FixedSizeListArray.from_arrays(texts, WORDS).cast(pa.list_(pa.string())), " "
            ),
            "time": pa.array((START + numbers) * 10**6, pa.timestamp("us", "UTC")),
        }
    )


def with_common_key(first: int, count: int) -> pa.Table:
    """Half of the records, in both sources, have one more word."""
    table = records(first, count)
    longer = pc.binary_join_element_wise(table["text"], "common", " ")
    return table.set_column(2, "text", pc.if_else(table["id"].to_numpy() % 2 == 0, longer, table["text"]))


def half_identical(first: int, count: int) -> pa.Table:
    """Half of the records, in both sources, have the very same text."""
    table, same = records(first, count), " ".join(f"same{number}" for number in range(WORDS))
    return table.set_column(2, "text", pc.if_else(table["id"].to_numpy() % 2 == 0, same, table["text"]))


def write(table: pa.Table, folder: Path, name: str) -> None:
    """Add two files to a folder, one for each core. They appear at once, as a folder of their own."""
    hidden = folder / f"_{name}"
    hidden.mkdir(parents=True)
    half = (len(table) + 1) // 2
    for number in range(2):
        pq.write_table(table.slice(number * half, half), hidden / f"{number}.parquet")
    hidden.rename(folder / name)


def read(spark: SparkSession, folder: Path, streaming: bool = False) -> DataFrame:
    """What `write` has put in a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    reader = spark.readStream if streaming else spark.read
    return reader.schema(SCHEMA).option("recursiveFileLookup", True).parquet(str(folder))


def candidates(data: DataFrame, **options: object) -> DataFrame:
    """From raw records to the pruned graph."""
    profiles = er.create_profiles(data, id="id", source="source", event_time="time")
    blocks = er.purge(er.create_blocks(profiles), max_block_size=MAX_BLOCK_SIZE)
    graph = er.incremental_metablocking(blocks, top_n=TOP_N, **options)
    return graph if "prune" in options else er.wnp_prune(graph)


def rerun(data: DataFrame) -> DataFrame:
    """The same weights and pruning as a Spark SQL self-join: `record, other, weight`.

    `data` has `source`, an integer `id` and `text`, in the sources "a" and "b". It is tuned: integer ids,
    hashed keys, one side broadcast and the other partitioned by record, so no shuffle follows the join.
    """
    record = Window.partitionBy("record")
    words = F.explode(F.split(F.lower("text"), r"[^\p{L}\p{N}]+")).alias("word")
    number = (F.col("id") * 2 + (F.col("source") == "b").cast("int")).cast("int").alias("record")
    keys = data.select(number, words).where("word != ''").select("record", F.xxhash64("word").alias("key"))
    partitions = 4 * data.sparkSession.sparkContext.defaultParallelism
    keys = keys.repartition(partitions, "record").groupBy("record", "key").agg(F.count("*").alias("tf"))
    counts = keys.groupBy("key").agg(F.count("*").alias("df"))
    raw = (1 + F.log("tf")) * F.log(1 + data.count() / F.col("df"))
    vectors = keys.join(F.broadcast(counts), "key").withColumn("raw", raw)
    vectors = vectors.withColumn("value", F.col("raw") / F.sqrt(F.sum(F.col("raw") ** 2).over(record)))
    vectors = vectors.where(F.col("df").between(2, MAX_BLOCK_SIZE)).select("record", "key", "value").cache()
    # The side is part of the join key, so pairs within a source are never made.
    others = vectors.select(
        F.col("record").alias("other"),
        F.col("key").bitwiseXOR(1 - F.col("record") % 2).alias("key"),
        F.col("value").alias("its"),
    )
    joined = vectors.withColumn("key", F.col("key").bitwiseXOR(F.col("record") % 2)).join(
        F.broadcast(others), "key"
    )
    weights = joined.groupBy("record", "other").agg(F.sum(F.col("value") * F.col("its")).alias("weight"))
    best = weights.withColumn("rank", F.row_number().over(record.orderBy(F.desc("weight"), "other"))).where(
        F.col("rank") <= TOP_N
    )
    kept = best.withColumn("mean", F.avg("weight").over(record)).where("weight >= mean - 1e-6")
    return kept.select("record", "other", "weight")


def seconds(work: Callable[[], object]) -> float:
    """How long a call takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def discard(frame: DataFrame) -> None:
    """Compute every row, into the no-op sink."""
    frame.write.format("noop").mode("overwrite").save()


def time_static(data: DataFrame) -> float:
    """One run of the library on static data."""
    return seconds(lambda: discard(candidates(data)))


def time_rerun(data: DataFrame) -> float:
    """One run of the baseline."""
    taken = seconds(lambda: discard(rerun(data)))
    data.sparkSession.catalog.clearCache()
    return taken


def _recent(query: StreamingQuery) -> list[dict]:
    reports = (json.loads(one.json) if hasattr(one, "json") else one for one in query.recentProgress[-4:])
    return [report for report in reports if "addBatch" in report["durationMs"]]


class Sender:
    """Feeds a running query one increment at a time."""

    def __init__(self, folder: Path, make: Callable[[int, int], pa.Table] = records) -> None:
        self.folder, self.make, self.sent = folder, make, 0

    def resume(self) -> None:
        """Go on after the records that the folder has."""
        self.sent = sum(pq.read_metadata(file).num_rows for file in self.folder.glob("[0-9]*/*.parquet"))

    def send(self, query: StreamingQuery, count: int) -> dict:
        """The increment's progress report, with its `seconds`.

        `idle_seconds` is for the batch without data that Spark may run next. It does so only while no input
        waits, and after the increment's results are out.
        """
        seen = max((report["batchId"] for report in _recent(query)), default=-1)
        write(self.make(self.sent, count), self.folder, f"{self.sent:012}")
        self.sent += count
        reports: list[dict] = []
        while not any(report["numInputRows"] for report in reports):
            query.processAllAvailable()
            reports = [report for report in _recent(query) if report["batchId"] > seen]
        batch = next(report for report in reports if report["numInputRows"])
        total = sum(report["durationMs"]["triggerExecution"] for report in reports) / 1000
        taken = batch["durationMs"]["triggerExecution"] / 1000
        return batch | {"seconds": taken, "idle_seconds": total - taken}
