"""Static data: the pruned graph beside a Spark SQL self-join, and `resolve` at size.

python benchmarks/static.py imdb | resolve [--records 1000000] [--top-n 20]
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import zipf
from labelled import load
from memory import PeakMemory
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import sparkstream_er as er

PIECE = 500_000


def imdb(spark: SparkSession, folder: Path) -> None:
    """The set in the shape of the Zipf workload, so that both read the same file."""
    for name, frame in zip("ab", load(spark, "imdb-dbpedia").sources.values(), strict=True):
        text = F.concat_ws(" ", *(frame[f"`{column}`"] for column in frame.columns if column != "id"))
        number = F.monotonically_increasing_id().alias("id")
        rows = frame.coalesce(1).select(F.lit(name).alias("source"), number, text.alias("text"))
        rows.withColumn("time", F.timestamp_seconds(F.lit(zipf.START))).write.parquet(str(folder / name))
    data = zipf.read(spark, folder)
    ours, rerun = (median([run(data) for _ in range(5)][2:]) for run in (zipf.time_static, zipf.time_rerun))
    print(f"ours {ours:.2f} s, self-join {rerun:.1f} s, {rerun / ours:.1f} times faster")


def resolve(spark: SparkSession, folder: Path, records: int, top_n: int) -> None:
    """Partners have the same id, so an entity with two records and one id is right."""
    for first in range(0, records, PIECE):
        zipf.write(zipf.records(first, min(PIECE, records - first)), folder, str(first))

    def run() -> None:
        clusters = er.resolve(
            zipf.read(spark, folder), id="id", source="source", attributes="text", top_n=top_n
        )
        right = (F.count("*") == 2) & (F.min("id") == F.max("id"))
        found = clusters.groupBy("entity_id").agg(right.alias("right")).where("right").count()
        print(f"{found / (records / 2):.3f} of the true entities")

    with PeakMemory() as memory:
        print(f"{records:,} records: {zipf.seconds(run):.0f} s, {memory}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=("imdb", "resolve"))
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--top-n", type=int, default=zipf.TOP_N)
    given, spark = parser.parse_args(), zipf.session()
    if given.part == "resolve":
        spark.conf.set("spark.sql.shuffle.partitions", 200)  # Spark's default, which suits large static data.
    with tempfile.TemporaryDirectory() as folder:
        if given.part == "imdb":
            imdb(spark, Path(folder))
        else:
            resolve(spark, Path(folder), given.records, given.top_n)


if __name__ == "__main__":
    main()
