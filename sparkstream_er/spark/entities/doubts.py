"""Warnings about static entities."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkstream_er.core.base import doubts
from sparkstream_er.spark.base.materializing import materialized
from sparkstream_er.spark.blocking import block_tables
from sparkstream_er.spark.blocking.blocks import Blocks
from sparkstream_er.spark.graph.static_recipe import plan_of

_BUCKETS = 256


def warn_of_doubts(clusters: DataFrame, graph: DataFrame, blocks: Blocks) -> None:
    """Warn of records that were compared with nothing, and of an entity that is suspiciously large."""
    parts = (plan := plan_of(graph)) and plan.parts
    keyless = parts.keyless() if parts else materialized(block_tables.keyless(blocks), eager=False)
    if not _may_be_doubted(clusters, keyless):
        return
    keyless = keyless.withColumn("keyless", F.lit(1))
    entities = clusters.join(keyless, ["source", "id"], "left").groupBy("entity_id")
    sizes = entities.agg(F.count("*").alias("size"), F.max("keyless").alias("keyless"))
    alone, largest, records = sizes.agg(
        F.sum(F.when(F.col("size") == 1, F.col("keyless"))), F.max("size"), F.sum("size")
    ).collect()[0]
    for message in (doubts.without_keys(alone or 0), doubts.too_large(largest or 0, records or 0)):
        doubts.Doubt().say(message, stacklevel=3)


def _may_be_doubted(clusters: DataFrame, keyless: DataFrame) -> bool:
    """It shuffles no record: an entity is no larger than the bucket that its id falls in."""
    buckets = clusters.selectExpr(f"pmod(xxhash64(entity_id), {_BUCKETS}) AS bucket")
    sizes: dict[int, int] = dict(buckets.union(keyless.selectExpr("-1L")).groupBy("bucket").count().collect())
    return -1 in sizes or bool(doubts.too_large(max(sizes.values(), default=0), sum(sizes.values())))
