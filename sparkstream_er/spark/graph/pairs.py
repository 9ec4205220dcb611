"""Pairs of records, from a graph or from the user."""

from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema

from sparkstream_er.core.base.schema import PAIR_COLUMNS
from sparkstream_er.spark.base.arrow import from_arrow
from sparkstream_er.spark.base.metadata import (
    is_frame,
    require_columns,
    require_static,
    settings_of,
    with_settings,
)
from sparkstream_er.spark.records.text import as_id

_DETAILS = {"label": pa.bool_(), "by": pa.string(), "note": pa.string(), "at": pa.timestamp("us", "UTC")}
_AMONG: WeakKeyDictionary[DataFrame, DataFrame] = WeakKeyDictionary()


def note_among(pairs: DataFrame, profiles: DataFrame) -> None:
    """Note that these are as `as_pairs` gives them, and that both ends of each are current records of the profiles."""
    _AMONG[pairs] = profiles


def are_among(pairs: Any, profiles: DataFrame) -> bool:
    """Whether `note_among` has said so."""
    return _AMONG.get(pairs) is profiles


def as_pairs(graph_or_pairs: Any) -> DataFrame:
    """Static pairs, in order and each once, from a graph or from pairs made anywhere. Weights default to 1."""
    if is_frame(graph_or_pairs) and "neighbors" in graph_or_pairs.columns:
        return graph_pairs(graph_or_pairs, False)
    require_columns(graph_or_pairs, PAIR_COLUMNS, "a graph or pairs")
    if graph_or_pairs in _AMONG:
        return graph_or_pairs
    source, id, other_source, other_id = (
        as_id(F.col(name), graph_or_pairs.schema[name].dataType) for name in PAIR_COLUMNS
    )
    weight = F.col("weight").cast("double") if "weight" in graph_or_pairs.columns else F.lit(1.0)
    named = source.isNotNull() & id.isNotNull() & other_source.isNotNull() & other_id.isNotNull()
    usable = named & ((source != other_source) | (id != other_id)) & weight.isNotNull() & ~F.isnan(weight)
    pairs = _ordered(graph_or_pairs.where(usable), source, id, other_source, other_id, weight)
    return with_settings(
        pairs.groupBy(*PAIR_COLUMNS).agg(F.max("weight").alias("weight")), settings_of(graph_or_pairs)
    )


def _ordered(
    frame: DataFrame, source: Column, id: Column, other_source: Column, other_id: Column, weight: Column
) -> DataFrame:
    forward = (source < other_source) | ((source == other_source) & (id < other_id))
    ends = zip(
        PAIR_COLUMNS, (source, id, other_source, other_id), (other_source, other_id, source, id), strict=True
    )
    columns = [F.when(forward, first).otherwise(second).alias(name) for name, first, second in ends]
    return frame.select(*columns, weight.alias("weight"), forward.alias("forward"))


def graph_pairs(graph: Any, reciprocal: bool) -> DataFrame:
    """See `to_pairs`."""
    require_graph(graph)
    edges = graph.select("source", "id", F.explode("neighbors").alias("other"))
    columns = (F.col(name) for name in ("source", "id", "other.source", "other.id", "other.weight"))
    grouped = _ordered(edges, *columns).groupBy(*PAIR_COLUMNS)
    pairs = grouped.agg(F.max("weight").alias("weight"), (F.max("forward") != F.min("forward")).alias("both"))
    return with_settings((pairs.where("both") if reciprocal else pairs).drop("both"), settings_of(graph))


def require_graph(graph: Any) -> None:
    """Refuse anything but a graph."""
    require_columns(graph, ("source", "id", "neighbors"), "a graph, from incremental_metablocking")


def as_labels(spark: SparkSession, labels: Any, option: str = "labels") -> DataFrame:
    """Labelled pairs, from Spark or pandas. Anything else is refused."""
    if isinstance(labels, pd.DataFrame):
        rows = pa.Table.from_pandas(labels.filter([*PAIR_COLUMNS, *_DETAILS]), preserve_index=False)
        kinds = {
            f.name: _DETAILS.get(f.name, pa.string()) if f.type == pa.null() or f.name == "at" else f.type
            for f in rows.schema
        }
        rows = rows.cast(pa.schema(kinds), safe=False)
        labels = from_arrow(spark, rows, from_arrow_schema(rows.schema))
    require_columns(labels, PAIR_COLUMNS, f"labelled pairs as `{option}`")
    require_static(labels, f"`{option}`", "Read them with spark.read.")
    kind = labels.schema["label"].dataType if "label" in labels.columns else T.BooleanType()
    if not isinstance(kind, T.BooleanType | T.NumericType):
        raise TypeError(f"The `label` column is {kind.simpleString()}. Cast it to a boolean, or to 0 and 1.")
    return labels


def ends_of(pairs: DataFrame) -> DataFrame:
    """`source, id` of both ends of each pair."""
    return pairs.selectExpr("stack(2, left_source, left_id, right_source, right_id) AS (source, id)")


def paired_within(counts: Column | bool = True) -> Column:
    """An aggregate of pairs: the sources that some pair which `counts` lies within."""
    within = (F.col("left_source") == F.col("right_source")) & counts
    return F.collect_set(F.when(within, F.col("left_source")))
