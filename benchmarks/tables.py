"""What a batch of 1,000 records costs a large live table.

python benchmarks/tables.py growth [--sizes 50000 500000 5000000]
python benchmarks/tables.py customers | catalogue [--sizes 500000]
python benchmarks/tables.py people [--records 1000000] [--segments]
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean, median

import numpy as np
import pandas as pd
import pyarrow as pa
import zipf
from memory import PeakMemory
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import sparkstream_er as er

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))
import generate

BATCH = 1_000


def _bytes_in(table: Path) -> int:
    """Files that a compaction replaces stay for an hour, so the folder's growth is all that was written."""
    return sum(file.stat().st_size for part in ("data", "manifests") for file in (table / part).iterdir())


def growth(spark: SparkSession, folder: Path, sizes: list[int], batches: int) -> None:
    """One table of fused entities, over a fixed window. Short lists and a threshold make it quick to fill."""
    stream, sender = zipf.read(spark, folder / "in", streaming=True), zipf.Sender(folder / "in")
    options = dict(window="20000 seconds", lateness="0 seconds", max_block_size=100, top_n=2, matcher=0.3)
    query = er.resolve(stream, id="id", source="source", event_time="time", **options).start(folder / "table")
    for size in sizes:
        with PeakMemory() as memory:
            while sender.sent < size:
                sender.send(query, min(size - sender.sent, max(size // 20, 10_000)))
            before = _bytes_in(folder / "table")
            seconds = [sender.send(query, BATCH)["seconds"] for _ in range(batches)]
        written = (_bytes_in(folder / "table") - before) / batches
        cost = f"{mean(seconds):.2f} s and {written / 1e3:,.0f} kB a batch; longest {max(seconds):.1f} s"
        print(f"{size:10,} records: {cost}; {memory}", flush=True)
    query.stop()


def _static(spark: SparkSession, rows: pd.DataFrame, folder: Path) -> DataFrame:
    zipf.write(pa.Table.from_pandas(rows, preserve_index=False), folder, "all")
    return spark.read.parquet(str(folder / "all"))


def _feed(spark: SparkSession, rows: pd.DataFrame, folder: Path) -> tuple[DataFrame, zipf.Sender]:
    schema, table = (
        _static(spark, rows, folder / "all").schema,
        pa.Table.from_pandas(rows, preserve_index=False),
    )
    (folder / "in").mkdir()
    stream = spark.readStream.schema(schema).option("recursiveFileLookup", True).parquet(str(folder / "in"))
    return stream, zipf.Sender(folder / "in", table.slice)


def _load_then_batches(table: er.LiveTable, sender: zipf.Sender, path: Path, batches: int) -> None:
    queries = []
    with PeakMemory() as memory:
        load = zipf.seconds(lambda: queries.append(table.start(path)) or queries[0].processAllAvailable())
        seconds = [sender.send(queries[0], BATCH)["seconds"] for _ in range(batches)]
    queries[0].stop()
    print(f"load {load:.0f} s; then {median(seconds):.1f} s a batch; {memory}", flush=True)


def customers(spark: SparkSession, folder: Path, sizes: list[int], batches: int) -> None:
    """History in ten tenants, with no window. Half of the changes insert, 40% update and 10% delete."""
    size, count, rng = sizes[0], batches * BATCH, np.random.default_rng(0)
    rows = (
        generate.people(size + count, tenants=10)
        .sources["people"]
        .drop(columns="seen_at")
        .assign(lsn=1, gone=False)
    )
    kind = rng.random(count)
    edits = rows[:size].sample(count, random_state=0).assign(lsn=2, phone=None, gone=kind > 0.9)
    changes = pd.concat([rows[size:][kind < 0.5], edits[kind >= 0.5]]).sample(frac=1, random_state=0)
    feed, sender = _feed(spark, changes, folder / "feed")
    options = dict(id="id", within="tenant", sequence="lsn", deleted="gone")
    table = er.resolve({"people": [_static(spark, rows[:size], folder / "history"), feed]}, **options)
    _load_then_batches(table, sender, folder / "table", batches)
    tenants = (
        er.read_table(spark, folder / "table", stage="entities")
        .agg(F.count("*"), F.max(F.size("tenant")))
        .first()
    )
    print(f"{tenants[0]:,} entities; the most tenants in one is {tenants[1]}")


def catalogue(spark: SparkSession, folder: Path, sizes: list[int], batches: int) -> None:
    """Offers, each for some product of a static reference source."""
    sources = generate.products(sizes[0], overlap=1).sources
    products, offers = (sources[name].drop(columns="seen_at") for name in ("shop", "market"))
    feed, sender = _feed(spark, offers[: batches * BATCH], folder / "feed")
    data = {"catalogue": _static(spark, products, folder / "catalogue"), "offers": feed}
    table = er.resolve(data, id="id", window="1 hour", reference="catalogue", to="catalogue")
    _load_then_batches(table, sender, folder / "table", batches)
    print(
        f"{er.read_table(spark, folder / 'table', stage='pairs').count():,} of {batches * BATCH:,} offers are linked"
    )


def people(spark: SparkSession, folder: Path, sizes: list[int], batches: int, segments: bool) -> None:
    """Beside an empty stateful batch and Splink, with the driver's share of the work and its memory."""
    import live_people  # Only this job needs Splink.

    live_people.run(spark, folder, sizes[0], batches, segments)


def main() -> None:
    jobs = {job.__name__: job for job in (growth, customers, catalogue, people)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--sizes", "--records", nargs="+", type=int)
    parser.add_argument("--batches", type=int, help="default: 50 for growth, otherwise 5")
    parser.add_argument("--memory", default="4g", help="the JVM's heap")
    parser.add_argument("--segments", action="store_true", help="for people: keep the window in sealed files")
    given = parser.parse_args()
    jobs["people"] = partial(people, segments=given.segments)
    sizes, batches = ([50_000, 500_000, 5_000_000], 50) if given.job == "growth" else ([500_000], 5)
    sizes = [1_000_000] if given.job == "people" else sizes
    with tempfile.TemporaryDirectory() as folder:
        jobs[given.job](
            zipf.session(memory=given.memory), Path(folder), given.sizes or sizes, given.batches or batches
        )


if __name__ == "__main__":
    main()
