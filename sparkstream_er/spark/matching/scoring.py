"""Ways to bring pairs and their records' values to a scorer."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkstream_er.core.base.arrays import find, to_numpy
from sparkstream_er.core.base.names import join_names
from sparkstream_er.core.base.schema import PAIR_COLUMNS
from sparkstream_er.core.matching.scorer import Scorer
from sparkstream_er.spark.base.arrow import collect_arrow, from_arrow, struct_of
from sparkstream_er.spark.base.components import map_partitions
from sparkstream_er.spark.base.metadata import settings_of
from sparkstream_er.spark.graph.few_pairs import are_few, broadcast_if

PAIRS_A_TASK = 200_000
MOST_ATTRIBUTES = 2_000
SCHEMA = ", ".join(f"{name} string" for name in PAIR_COLUMNS) + ", weight double"
_RECORD = ["source", "id"]
_TEXT = T.StringType()
_RECORDS = struct_of(source=_TEXT, id=_TEXT, attributes=T.MapType(_TEXT, T.ArrayType(_TEXT)))
_PAIRS = struct_of(**dict.fromkeys(PAIR_COLUMNS, _TEXT))


def between(edges: DataFrame, records: DataFrame) -> DataFrame:
    """The edges whose two ends are among the records."""
    columns = edges.columns
    for side in ("left", "right"):
        ends = [f"{side}_source", f"{side}_id"]
        edges = edges.join(records.select(*_RECORD).toDF(*ends), ends, "left_semi")
    return edges.select(*columns)


def row_numbers(records: pa.Table, pairs: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The row of each pair's left and right record, or -1."""
    known = join_names(records["source"], records["id"])
    left, right = (join_names(pairs[f"{side}_source"], pairs[f"{side}_id"]) for side in ("left", "right"))
    found = to_numpy(pc.index_in(pa.concat_arrays([left, right]), value_set=known), -1).astype(np.int64)
    return found[: len(pairs)], found[len(pairs) :]


def in_buckets(
    edges: DataFrame, count: int, records: DataFrame, kernel: Scorer, size: int | None = None
) -> DataFrame:
    """Run a kernel on buckets of pairs. A bucket gets each of its records once, not once for every pair."""
    buckets = max(1, -(-count // (size or PAIRS_A_TASK)))
    bucket = F.pmod(F.xxhash64("left_source", "left_id"), F.lit(buckets)).alias("bucket")
    edges = edges.select(*PAIR_COLUMNS, bucket)
    ends = edges.selectExpr(
        "bucket", "stack(2, left_source, left_id, right_source, right_id) AS (left_source, left_id)"
    ).distinct()
    # A record travels as a row with no right end.
    values = records.select(*_RECORD, "attributes").toDF("left_source", "left_id", "attributes")
    needed = values.join(broadcast_if(are_few(edges, count), ends), ["left_source", "left_id"])
    rows = edges.withColumn("is_pair", F.lit(True)).unionByName(needed, allowMissingColumns=True)
    # With spare partitions, few buckets have to share one.
    return map_partitions(rows.repartition(2 * buckets - 1, "bucket"), partial(_score_bucket, kernel), SCHEMA)


def _score_bucket(kernel: Scorer, rows: pa.Table) -> pa.Table:
    pairs = rows.select(list(PAIR_COLUMNS)).filter(pc.is_valid(rows["is_pair"]))
    records = rows.filter(pc.is_null(rows["is_pair"])).select(["left_source", "left_id", "attributes"])
    records = records.rename_columns([*_RECORD, "attributes"])
    left, right = row_numbers(records, pairs)
    known = (left >= 0) & (right >= 0)
    scores = kernel(records, left[known], right[known]) if known.any() else np.empty(0)
    return pairs.filter(known).append_column("weight", pa.array(scores, pa.float64()))


def through_spark(
    session: Callable[[], SparkSession], score: Callable[[DataFrame, DataFrame], DataFrame]
) -> Scorer:
    """A scorer for the driver that runs `score(pairs, records)` as a job. A pair that it leaves out scores 0."""

    def run(records: pa.Table, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        ends = [records[name].take(rows) for rows in (left, right) for name in _RECORD]
        pairs = from_arrow(session(), pa.table(ends, names=_PAIRS.names), _PAIRS)
        scored = collect_arrow(score(pairs, from_arrow(session(), records, _RECORDS)))
        first, second = row_numbers(records, scored)
        places = find(left.astype(np.int64) << 32 | right, first << 32 | second)
        return np.append(to_numpy(scored["weight"], 0.0), 0.0)[places]

    return run


def attribute_names(profiles: DataFrame) -> list[str]:
    """The attributes that the schemas fix or, where a map's keys decide, also those that the records have."""
    settings = settings_of(profiles)
    if settings.attributes is not None:
        return list(settings.attributes)
    present = profiles.select(F.explode(F.map_keys("attributes"))).distinct().limit(MOST_ATTRIBUTES + 1)
    found = {row[0] for row in present.collect()}
    if len(found) > MOST_ATTRIBUTES:
        raise ValueError(
            f"The profiles have more than {MOST_ATTRIBUTES:,} attribute names, and a matcher of your own gets "
            f"a column for each. Name the columns it needs in create_profiles(attributes=...)."
        )
    for source, schema in (settings.schemas or {}).items():
        plain = {field["name"] for field in schema["fields"] if isinstance(field["type"], str)}
        found |= plain - set((settings.roles or {}).get(source, ()))
    return sorted(found)
