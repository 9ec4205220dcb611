"""Entities from matched pairs, and their ids."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkstream_er.core.base import progress
from sparkstream_er.core.base.connectivity import number_pairs
from sparkstream_er.core.base.options import choice
from sparkstream_er.core.base.repeating import Repeating
from sparkstream_er.core.base.schema import PAIR_COLUMNS
from sparkstream_er.core.entities.clustering import METHODS
from sparkstream_er.core.entities.constraints import Constraints
from sparkstream_er.core.entities.decisions import Decided, Ledger
from sparkstream_er.core.entities.labels import entity_labels, reads_values
from sparkstream_er.core.entities.live_clusters import Cluster
from sparkstream_er.core.entities.live_constraints import GIVEN
from sparkstream_er.core.entities.rules import Rules
from sparkstream_er.core.fields.kinds import checked
from sparkstream_er.core.model.default import Advice
from sparkstream_er.spark.base.components import map_partitions, whole_components
from sparkstream_er.spark.base.materializing import materialized
from sparkstream_er.spark.base.metadata import require_columns, require_static, settings_of, with_settings
from sparkstream_er.spark.entities.constraints import ledger_of, ties, warn_of_unknown
from sparkstream_er.spark.graph.few_pairs import are_few, broadcast_if, name_bytes
from sparkstream_er.spark.graph.pairs import are_among, as_pairs, ends_of, paired_within
from sparkstream_er.spark.live.table import LiveTable, is_live, live_step, settings_in
from sparkstream_er.spark.pruning.to_pairs import to_pairs
from sparkstream_er.spark.records.profiles import require_profiles
from sparkstream_er.spark.records.text import with_text_ids
from sparkstream_er.spark.records.versions import current_columns

CLUSTER_COLUMNS = ("entity_id", "source", "id")
_RECORD = ["source", "id"]
_VALUES = ["attributes", "group"]
_COST_WITH_VALUES = 4  # A link that brings its records' values takes about this many times the memory.
_FIRST = ["first_source", "first_id"]  # An entity's least record, which stands for it until it has an id.


def cluster(
    pairs: DataFrame | LiveTable,
    profiles: DataFrame,
    *,
    previous: DataFrame | None = None,
    method: str = "average",
    same_if_equal: Sequence[str | Sequence[str]] | None = None,
    different_if_unequal: Sequence[str | Sequence[str]] | None = None,
    decisions: DataFrame | pd.DataFrame | None = None,
    fields: Mapping[str, str | None] | None = None,
) -> DataFrame | LiveTable:
    """Group records into entities: `entity_id, source, id`, with a row for every current record.

    Args:
        pairs: Matched pairs, static or streaming. A stream gives a `LiveTable`.
        profiles: The records. A pair is ignored if it names a record that is not here, or if its records
            are in different `within` groups.
        previous: Earlier `entity_id, source, id` rows. An old id goes to the entity with most of its records.
        method: "average" keeps one stray link, or a record with few values, from joining two entities. An entity
            then has at most one record of a source that is not deduplicated. "connected" is connected components.
        same_if_equal: Columns, or tuples of columns, in which an equal value makes two records one entity.
        different_if_unequal: Columns, or tuples of columns, in which an entity may not have two different values.
        decisions: The pair columns and a `label`: true for the same, false for different. They overrule the rules.
        fields: The kinds of the rules' columns, as in `match`.
    """
    choice("method", method, METHODS)
    require_profiles(profiles)
    if previous is not None:
        require_columns(previous, CLUSTER_COLUMNS, "earlier clusters as `previous`")
        require_static(previous, "`previous`", "Read the earlier clusters with spark.read or read_table.")
    attributes = settings_of(profiles).attributes
    rules = Rules.checked(same_if_equal, different_if_unequal, checked(fields, attributes), attributes)
    ledger = Ledger() if decisions is None else ledger_of(profiles.sparkSession, decisions)
    if is_live(pairs):
        table = pairs if isinstance(pairs, LiveTable) else to_pairs(pairs)
        seed = None if previous is None else with_text_ids(previous, CLUSTER_COLUMNS).dropna()
        step = Cluster(method, settings_in(table).who_repeats(None), rules)
        given = [{"kind": GIVEN, "rows": list(map(asdict, ledger.history))}] if ledger.history else []
        return live_step(table, step, profiles=profiles, seed=seed, requests=given)
    edges = as_pairs(pairs)
    require_static(profiles, "cluster, with static pairs,", "Pass the profiles that the pairs came from.")
    settings, advice = replace(settings_of(edges), advice=None), Advice.from_json(settings_of(edges).advice)
    decided, values = ledger.decided(), ["attributes"] if rules or reads_values(method, advice) else []
    edges = with_settings(edges, settings)

    records = current_columns(profiles, *_RECORD, "group", *values).transform(materialized)
    if rules.same or decided:
        # A tie is no match, which its weight says. It only brings its records to one task.
        edges = edges.unionByName(ties(records, rules, ledger).withColumn("weight", F.lit(float("nan"))))
    if decided or _has_groups(profiles) or not are_among(pairs, profiles):
        edges = _within_groups(edges, records.drop(*values))
    edges = edges.transform(materialized, eager=False)
    count, nbytes, within = edges.agg(
        F.count("*"), name_bytes(), paired_within(~F.isnan("weight"))
    ).collect()[0]
    few = are_few(edges, count, nbytes)
    progress.step("Grouping the matches into entities")
    warn_of_unknown(ledger, records)

    columns = [F.col(name) for name in PAIR_COLUMNS]
    if values:
        # A record's values travel as a link to itself, which keeps them with its component.
        linked = records.join(broadcast_if(few, ends_of(edges)), _RECORD, "left_semi")
        linked = linked.select(*_RECORD, *_RECORD, *_VALUES)
        edges = edges.unionByName(linked.toDF(*PAIR_COLUMNS, *_VALUES), allowMissingColumns=True)
    kernel = partial(_first_members, method, advice, settings.who_repeats(lambda: within), rules, decided)
    schema = ", ".join(f"{name} string" for name in _RECORD + _FIRST)
    parts = whole_components(edges, count, columns[:2], columns[2:], _COST_WITH_VALUES if values else 1)
    linked = broadcast_if(few, map_partitions(parts, kernel, schema))
    members = records.join(linked, _RECORD, "left").select(
        *_RECORD, *(F.coalesce(first, own).alias(first) for first, own in zip(_FIRST, _RECORD, strict=True))
    )
    # The profiles' `repeating` is only a default for create_blocks, and says nothing of hand-made pairs.
    return with_settings(
        _with_ids(members, previous), replace(settings_of(profiles), repeating=None) | settings
    )


def _has_groups(profiles: DataFrame) -> bool:
    identity = settings_of(profiles).identity
    return identity is None or any(roles.get("within") for roles in identity.values())


def _within_groups(edges: DataFrame, records: DataFrame) -> DataFrame:
    """The edges whose ends are among these `source, id, group`, and in one group unless the edge is a tie."""
    for side in ("left", "right"):
        ends = records.toDF(f"{side}_source", f"{side}_id", f"{side}_group")
        edges = edges.join(ends, [f"{side}_source", f"{side}_id"])
    same_group = F.col("left_group").eqNullSafe(F.col("right_group"))
    return edges.where(same_group | F.isnan("weight")).select(*PAIR_COLUMNS, "weight")


def _first_members(
    method: str, advice: Advice | None, repeating: Repeating, rules: Rules, decided: Decided, rows: pa.Table
) -> pa.Table:
    """For each record of these whole components, the least record of its entity."""
    pairs = rows.select([*PAIR_COLUMNS, "weight"]).filter(rows["weight"].is_valid())
    edges = number_pairs(pairs)
    sources, ids = edges.source_names.take(edges.source), edges.ids

    @cache
    def records() -> pa.Table:
        own = rows.filter(rows["weight"].is_null()).select([*PAIR_COLUMNS[:2], *_VALUES])
        return own.rename_columns([*_RECORD, *_VALUES]).sort_by([(name, "ascending") for name in _RECORD])

    constraints = None
    if rules or decided:
        constraints = Constraints.of(
            rules, decided, records() if rules else pa.table([sources, ids], _RECORD)
        )
    matched = ~np.isnan(edges.weight)
    links = edges.left[matched], edges.right[matched], edges.weight[matched]
    repeats = repeating.flags(edges.source_names.to_pylist())[edges.source]
    first = entity_labels(method, advice, links, edges.source, repeats, records, constraints)
    columns = [sources, ids, sources.take(first), ids.take(first)]
    return pa.table([column.cast(pairs["left_id"].type) for column in columns], names=_RECORD + _FIRST)


def _with_ids(members: DataFrame, previous: DataFrame | None) -> DataFrame:
    """Name the entities. A new id is a hash, so that it does not give away a record that is deleted later."""
    salt, kept = F.lit(None).cast("string"), F.lit(None).cast("string")
    if previous is not None:
        old = (
            with_text_ids(previous, CLUSTER_COLUMNS)
            .where(F.col("entity_id").isNotNull())
            .distinct()
            .transform(materialized)
        )
        # New ids depend on all the old ones, so no old id can equal one, even an id that we made.
        salt = F.lit(
            old.agg(F.sum(F.xxhash64("entity_id").cast("decimal(38,0)")).cast("string")).collect()[0][0]
        )
        members = members.transform(materialized)
        members, kept = members.join(_inherited(members, old), _FIRST, "left"), F.col("entity_id")
    name = F.concat_ws(":", salt, F.length("first_source").cast("string"), *_FIRST)
    return members.select(
        F.coalesce(kept, F.substring(F.sha2(name, 256), 1, 32)).alias("entity_id"), *_RECORD
    )


def _inherited(members: DataFrame, old: DataFrame) -> DataFrame:
    """The old id that each entity keeps, if any, by the rule of `core.entities.inheritance`."""
    shared = members.join(old, _RECORD).groupBy("entity_id", *_FIRST).agg((-F.count("*")).alias("fewer"))
    offers = shared.groupBy("entity_id").agg(F.min(F.struct("fewer", *_FIRST)).alias("best"))
    choices = offers.select("entity_id", "best.*").groupBy(*_FIRST)
    return choices.agg(F.min(F.struct("fewer", "entity_id"))["entity_id"].alias("entity_id"))
