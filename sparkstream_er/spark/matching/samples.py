"""The bounded samples that matchers are fitted to, on the driver."""

import math

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkstream_er.core.base.arrays import is_in, to_numpy
from sparkstream_er.core.base.connectivity import component_labels, number_pairs
from sparkstream_er.core.base.schema import PAIR_COLUMNS
from sparkstream_er.core.matching import sampling
from sparkstream_er.core.model import survey
from sparkstream_er.spark.base.arrow import collect_arrow, from_arrow, struct_of
from sparkstream_er.spark.base.materializing import materialized
from sparkstream_er.spark.graph.few_pairs import are_few, broadcast_if
from sparkstream_er.spark.graph.pairs import as_pairs, ends_of
from sparkstream_er.spark.matching.scoring import between, row_numbers

MOST_LABELS = 1_000_000
MOST_EXAMPLES = 20_000
_VALUE_LENGTH = 10_000
_RECORD = ["source", "id"]


def _collected(records: DataFrame, *more: str) -> pa.Table:
    short = f"transform_values(attributes, (k, vs) -> transform(vs, v -> left(v, {_VALUE_LENGTH})))"
    # Spark generates no code for a lambda, so only the records that may need it go through one.
    size = "octet_length(concat_ws('', flatten(map_values(attributes))))"
    attributes = f"if({size} <= {_VALUE_LENGTH}, attributes, {short}) AS attributes"
    return collect_arrow(records.selectExpr(*_RECORD, attributes, *more))


def _collect_records(records: DataFrame, ends: DataFrame, limit: int) -> pa.Table:
    return _collected(records.join(ends, _RECORD, "left_semi").limit(limit))


def source_sizes(records: DataFrame) -> dict[str, int]:
    """Each source's number of records."""
    return {source: count for source, count in records.groupBy("source").count().collect()}


def collect_seeds(records: DataFrame, wanted: int, total: int | None = None) -> pa.Table:
    """The seeds of a `Survey`: that many records, or all of them. It is quicker if their `total` is known."""
    luck, enough = F.xxhash64(*_RECORD), wanted + 8 * math.isqrt(wanted) + 20

    def least(some: DataFrame) -> pa.Table:
        return _collected(some.orderBy(luck, *_RECORD).limit(wanted), "group")

    if total is not None and enough < total:
        # Hashes are even, so the least are all but sure to lie below this, and only those need be sorted.
        seeds = least(records.where(luck < 2**64 * enough // total - 2**63))
        if len(seeds) == wanted:
            return survey.Survey.ordered(seeds)
    return survey.Survey.ordered(least(records))


def _names(like: DataFrame, names: pa.Table) -> DataFrame:
    schema = struct_of(source=T.StringType(), id=T.StringType())
    return F.broadcast(from_arrow(like.sparkSession, names.select(_RECORD), schema))


def touching(edges: DataFrame, seeds: pa.Table) -> DataFrame:
    """The pair columns of the edges that have an end among these records."""
    edges, names = edges.select(*PAIR_COLUMNS), _names(edges, seeds)
    left, right = list(PAIR_COLUMNS[:2]), list(PAIR_COLUMNS[2:])
    later = edges.join(names.toDF(*left), left, "left_anti").join(names.toDF(*right), right, "left_semi")
    return edges.join(names.toDF(*left), left, "left_semi").unionByName(later)


def collect_survey(
    edges: DataFrame, records: DataFrame, seeds: pa.Table, sizes: dict[str, int]
) -> survey.Survey:
    """The seeds with their pairs, which are these `edges`. A pair may come twice."""
    table, edges = seeds, edges.select(*PAIR_COLUMNS)
    pairs = collect_arrow(edges.limit(survey.MOST_PAIRS + 1))
    if len(pairs) > survey.MOST_PAIRS:  # Few seeds have that many, so mostly nothing is sorted.
        pairs = collect_arrow(
            edges.distinct().orderBy(F.xxhash64(*PAIR_COLUMNS), *PAIR_COLUMNS).limit(survey.MOST_PAIRS)
        )
    if len(seeds) < sum(sizes.values()):
        ends = [
            pairs.select([f"{side}_source", f"{side}_id"]).rename_columns(_RECORD)
            for side in ("left", "right")
        ]
        named = pa.concat_tables(ends).filter(np.concatenate(row_numbers(seeds, pairs)) < 0)
        others = records.join(_names(records, named.group_by(_RECORD).aggregate([])), _RECORD, "left_semi")
        table = pa.concat_tables([seeds, _collected(others, "group").cast(seeds.schema)])
    return survey.Survey.of(table, *row_numbers(table, pairs), np.arange(len(seeds)), sizes)


def _numbered(records: pa.Table, edges: DataFrame) -> tuple[np.ndarray, np.ndarray]:
    left, right = row_numbers(records, collect_arrow(edges.select(*PAIR_COLUMNS)))
    known = (left >= 0) & (right >= 0)
    return left[known], right[known]


def collect_sample(edges: DataFrame, count: int, records: DataFrame) -> sampling.Sample:
    """The sample that `core.matching.sampling` describes. Both frames are read several times."""
    if count <= sampling.SAMPLE_PAIRS:
        ends = broadcast_if(are_few(edges, count), ends_of(edges))
        table = _collect_records(records, ends, sampling.SAMPLE_RECORDS + 1)
        if len(table) <= sampling.SAMPLE_RECORDS:
            return sampling.draw(table, *_numbered(table, edges))

    both_ways = edges.selectExpr(
        "stack(2, left_source, left_id, right_source, right_id, right_source, right_id, left_source, left_id) "
        "AS (source, id, right_source, right_id)",
        "weight",
    )
    rank = F.row_number().over(Window.partitionBy(*_RECORD).orderBy(F.desc("weight"), *PAIR_COLUMNS[2:]))

    def heaviest(chosen: DataFrame) -> DataFrame:
        ranked = both_ways.join(F.broadcast(chosen), _RECORD).withColumn("rank", rank)
        listed = ranked.where(F.col("rank") <= sampling.LISTED).select(*_RECORD, *PAIR_COLUMNS[2:], "rank")
        return listed.toDF(*PAIR_COLUMNS, "rank").transform(materialized)

    paired = both_ways.select(*_RECORD).distinct()
    luck = F.pmod(F.xxhash64(*_RECORD), F.lit(2**40)).cast("double") * F.col("count")
    shares = paired.join(paired.groupBy("source").count(), "source")
    seeds = shares.orderBy(luck, *_RECORD).limit(sampling.SEEDS).select(*_RECORD).transform(materialized)
    first = heaviest(seeds)
    followed = first.where(F.col("rank") <= sampling.FOLLOWED).select(*PAIR_COLUMNS[2:]).toDF(*_RECORD)
    chosen = first.withColumn("hops", F.lit(0)).union(
        heaviest(followed.distinct()).withColumn("hops", F.lit(1))
    )

    table, pairs = _collect_records(records, ends_of(chosen), sampling.GROWN_RECORDS), collect_arrow(chosen)
    left, right = row_numbers(table, pairs)
    known = (left >= 0) & (right >= 0)
    hops = np.full(len(table), 2)
    np.minimum.at(hops, left[known], to_numpy(pairs["hops"])[known])
    return sampling.draw(table, left[known], right[known], hops)


def _collect_labels(labelled: DataFrame) -> pa.Table:
    table = collect_arrow(labelled.limit(MOST_LABELS + 1))
    if len(table) > MOST_LABELS:
        raise ValueError(
            f"`labels` has more than {MOST_LABELS:,} pairs. Pass those of a sample of the entities."
        )
    wrong = set(np.unique(to_numpy(table["weight"])).tolist()) - {0, 1}
    if wrong:
        raise ValueError(f"The `label` column holds {min(wrong)!r}. Use booleans, or 0 and 1.")
    if not to_numpy(table["weight"]).any():
        raise ValueError("`labels` has no true pair. Label at least one match, or pass no labels.")
    return table


def _same_entity(true_pairs: pa.Table, records: pa.Table, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    truth = number_pairs(true_pairs)
    entities = component_labels(len(truth.ids), truth.left, truth.right)
    named = pa.table({"source": truth.source_names.take(truth.source), "id": truth.ids})
    own = [records["source"], records["id"]]
    position, _ = row_numbers(named, pa.table(own + own, names=list(PAIR_COLUMNS)))
    entity = np.where(position >= 0, entities[position], -1)
    return (entity[left] == entity[right]) & (entity[left] >= 0)


def collect_examples(
    labels: DataFrame, edges: DataFrame, records: DataFrame
) -> tuple[pa.Table, np.ndarray, np.ndarray, np.ndarray]:
    """Records, pairs of them and their labels. A null label is ignored; of two labels, true wins."""
    label = F.col("label").cast("double") if "label" in labels.columns else F.lit(1.0)
    labelled = as_pairs(labels.select(*PAIR_COLUMNS, label.alias("weight"))).transform(
        materialized, eager=False
    )
    table = _collect_labels(labelled)
    only_true = to_numpy(table["weight"]).all()
    examples = labelled
    if only_true:
        # The labels may cover only some entities, so they say nothing of pairs between other records.
        ends, columns = ends_of(labelled), list(PAIR_COLUMNS)
        touching = [edges.join(ends.toDF(*side), side, "left_semi") for side in (columns[:2], columns[2:])]
        examples = touching[0].select(columns).union(touching[1].select(columns)).distinct()
    examples = between(examples, records).orderBy(F.xxhash64(*PAIR_COLUMNS), *PAIR_COLUMNS)
    examples = examples.limit(MOST_EXAMPLES).transform(materialized)
    found = _collect_records(records, ends_of(examples), 2 * MOST_EXAMPLES)
    sample = sampling.draw(found, *_numbered(found, examples), np.zeros(len(found), np.int64))
    found, left, right = sample.records, sample.left, sample.right
    if only_true:
        matched = _same_entity(table, found, left, right)
    else:
        first, second = row_numbers(found, table.filter(to_numpy(table["weight"]) == 1))
        matched = is_in(left << 32 | right, (first << 32 | second)[(first >= 0) & (second >= 0)])
    if not matched.any():
        first = table.filter(to_numpy(table["weight"]) == 1).select(list(PAIR_COLUMNS))[:1].to_pylist()[0]
        raise ValueError(
            f"No true pair in `labels`, such as {tuple(first.values())}, is among the "
            f"{'candidates' if only_true else 'profiles'}. Check that its sources and ids are those of the profiles."
        )
    return found, left, right, matched
