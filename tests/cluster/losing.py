"""A job that loses its executors: under a static result, and between the batches of a live table."""

import json
import time
from pathlib import Path

import job
import naive
from feeding import Feed, frame, profiles_of
from pyspark.sql import SparkSession

import sparkstream_er as er

spark = SparkSession.builder.getOrCreate()
context = spark.sparkContext._jsc.sc()


def executors():
    return set(context.getExecutorIds().mkString(",").split(",")) - {""}


def lose(count):
    lost = set(sorted(executors())[:count])
    assert len(lost) == count and all(context.killAndReplaceExecutor(name) for name in lost)
    while lost & executors() or len(executors()) < 2:
        time.sleep(0.2)


def pairs(data, **options):
    blocks = er.create_blocks(profiles_of(data))
    return er.to_pairs(er.incremental_metablocking(blocks, weight="overlap", top_n=None, shards=2, **options))


def listed(rows):
    return sorted(map(list, rows.select("left_source", "left_id", "right_source", "right_id").collect()))


# Too many records for the state of a table with segments, so they go to files.
load = [naive.Event("ab"[n % 2], str(n), f"make{n // 2} model{n // 2}", 1) for n in range(1200)]
later = [[naive.Event("a", f"new{n}", f"make{n} model{n}", 2)] for n in range(5)]
later[2].append(naive.Event("b", "1", None, 3, deleted=True))
roles = dict(id="id", source="src", attributes="text")
entities = er.resolve(frame(spark, load), matcher=0.5, shards=2, **roles)
seen = {"before": job.groups(entities.collect())}

feed, tables = Feed(spark, Path("in").resolve()), {name: Path(name).resolve() for name in ("live", "sealed")}
queries = [pairs(feed.stream(), segments=name == "sealed").start(path) for name, path in tables.items()]
feed.send(load, *later[:3])
for query in queries:
    query.processAllAvailable()
lose(2)
feed.send(*later[3:])
for query in queries:
    query.processAllAvailable()
    query.stop()

seen["after"] = job.groups(entities.collect())
seen |= {name: listed(er.read_table(spark, path)) for name, path in tables.items()}
seen["static"] = listed(pairs(frame(spark, sum(later, load))))
Path("result.json").write_text(json.dumps(seen))
spark.stop()
