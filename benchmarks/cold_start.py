"""From starting Python to a first result, with no compiled kernel, beside a bare Spark session's first batch.

    python benchmarks/cold_start.py [--runs 3] [--cases static live] [--warm]

Each run is a new process with an empty NUMBA_CACHE_DIR. The library's cases keep Spark's default of 200 shuffle
partitions. The bare ones have a partition for each core, since 200 would flatter the ratio.

    bare      a file stream's first batch, shown: no state and no Python worker
    stateful  the same through applyInPandasWithState
    static    the README's example
    live      three products as streams into a live table, whose entities are shown
    people    5,000 People, resolved and shown
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

BASELINES, CASES = ("bare", "stateful"), ("static", "live", "people")


def first_batch(spark, stateful):
    Path("in").mkdir()
    Path("in/1.json").write_text('{"id": 1}')
    spark.conf.set("spark.sql.shuffle.partitions", spark.sparkContext.defaultParallelism)
    stream = spark.readStream.schema("id long").json("in")

    def remember(_, frames, state):
        state.update((1,))
        yield from frames

    if stateful:
        stream = stream.groupBy("id").applyInPandasWithState(
            remember, "id long", "n long", "update", "NoTimeout"
        )
    writer = stream.writeStream.outputMode("update").option("checkpointLocation", "checkpoint")
    writer.foreachBatch(lambda rows, _: rows.show()).start().processAllAvailable()


def first_entities(spark, case):
    import sparkstream_er as er

    if case == "static":
        readme = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
        exec(readme.split("```python")[1].split("```")[0], {"spark": spark})
        return
    if case == "people":
        import people

        frame = spark.createDataFrame(people.records(0, 5000).to_pandas(), people.SCHEMA)
        er.resolve(frame, id="id", attributes=list(people.FIELDS)).show()
        return
    shop = spark.createDataFrame([(1, "Acme kettle K-200"), (2, "Brio desk fan F-9")], "id int, name string")
    market = spark.createDataFrame([(7, "kettle K-200", "ACME")], "id int, title string, maker string")
    streams = {"shop": er.replay(shop, "in/shop"), "market": er.replay(market, "in/market")}
    er.resolve(streams, id="id", window="20 minutes").start("out").processAllAvailable()
    er.read_table(spark, "out", stage="entities").show()


def run(case):
    """In the new process: show the first result, and note when, and the CPU time until then."""
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.master("local[*]").config("spark.ui.enabled", False).getOrCreate()
    if case in BASELINES:
        first_batch(spark, case == "stateful")
    else:
        first_entities(spark, case)
    figures = {
        "wall": time.time(),
        "JVM": 0.0,
        "driver": sum(psutil.Process().cpu_times()[:2]),
        "workers": 0.0,
    }
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            figures["JVM" if process.name() == "java" else "workers"] += sum(process.cpu_times()[:4])
    Path("figures.json").write_text(json.dumps(figures))
    for query in spark.streams.active:
        query.stop()
    spark.stop()


def measure(case, cache):
    with tempfile.TemporaryDirectory() as folder:
        own = {"NUMBA_CACHE_DIR": cache, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
        command = [sys.executable, Path(__file__).resolve(), "--run", case]
        start = time.time()
        done = subprocess.run(command, cwd=folder, env=os.environ | own, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        figures = json.loads(Path(folder, "figures.json").read_text())
    return figures | {"wall": figures["wall"] - start}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument(
        "--warm", action="store_true", help="run each case again, with the cache that it left"
    )
    parser.add_argument("--run", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.run:
        run(arguments.run)
        return
    runs = {}
    for _ in range(arguments.runs):
        for case in (*BASELINES, *arguments.cases):
            with tempfile.TemporaryDirectory() as cache:
                for name in [case, f"{case}, again"] if arguments.warm and case in CASES else [case]:
                    runs.setdefault(name, []).append(measure(case, cache))
    medians = {name: {key: median(one[key] for one in own) for key in own[0]} for name, own in runs.items()}
    print("| Case | Seconds | Times bare | Times stateful | CPU seconds: JVM | Driver | Workers |")
    print("|---" * 7 + "|")
    for name, figures in medians.items():
        ratios = [f"{figures['wall'] / medians[baseline]['wall']:.2f}" for baseline in BASELINES]
        wall, *cpu = (f"{seconds:.1f}" for seconds in figures.values())
        print(f"| {' | '.join([name, wall, *ratios, *cpu])} |")


if __name__ == "__main__":
    main()
