"""From records to entities in one call."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import pandas as pd
from pyspark.sql import Column, DataFrame

from sparkstream_er.core.base import options, progress
from sparkstream_er.core.entities.clustering import METHODS
from sparkstream_er.core.entities.live_values import Values
from sparkstream_er.core.entities.rules import Rules
from sparkstream_er.core.fields.kinds import checked
from sparkstream_er.spark.base.materializing import materialized
from sparkstream_er.spark.base.metadata import settings_of, with_settings
from sparkstream_er.spark.base.partitions import for_a_table
from sparkstream_er.spark.blocking.blocks import Blocks, create_blocks, key_names, purge
from sparkstream_er.spark.entities import keeping
from sparkstream_er.spark.entities.clusters import cluster
from sparkstream_er.spark.entities.doubts import warn_of_doubts
from sparkstream_er.spark.entities.fusion import fuse
from sparkstream_er.spark.entities.links import many_to_one
from sparkstream_er.spark.graph.metablocking import Duration, incremental_metablocking
from sparkstream_er.spark.graph.operator_output import inherit_shortcut
from sparkstream_er.spark.graph.static_recipe import plan_of, with_plan
from sparkstream_er.spark.live.loading import Loader
from sparkstream_er.spark.live.pipeline import Pipeline
from sparkstream_er.spark.live.table import LiveTable, live_step
from sparkstream_er.spark.matching.judges import ByWeight, checked_threshold, judge_of
from sparkstream_er.spark.matching.match import match
from sparkstream_er.spark.records.input_columns import with_input_columns
from sparkstream_er.spark.records.inputs import Input, inputs_of
from sparkstream_er.spark.records.profiles import Columns, profile, profile_settings, profiles_of, union
from sparkstream_er.spark.records.set_aside import warn_of_left_out
from sparkstream_er.spark.records.versions import current, note_if_plain


def resolve(
    data: DataFrame | Sequence[DataFrame] | Mapping[str, DataFrame | Sequence[DataFrame]],
    *,
    id: Columns,
    values: bool = False,
    to: str | None = None,
    source: str | None = None,
    event_time: Columns = None,
    attributes: Columns = None,
    deleted: Columns | Column = None,
    sequence: Columns = None,
    within: Columns = None,
    keys: Any = None,
    deduplicate: bool | Sequence[str] | None = None,
    compare: Sequence[tuple[str, str]] | None = None,
    stop_words: str | Sequence[str] | None = None,
    keys_to_exclude: Sequence[str] = (),
    attributes_to_exclude: Sequence[str] = (),
    ngram_size: int = 3,
    select_attributes: bool = False,
    max_block_size: int | None = 1000,
    window: Duration | None = None,
    lateness: Duration | None = None,
    idle_timeout: Duration = "5 minutes",
    top_n: int | None = 20,
    weight: str = "tfidf",
    statistics: DataFrame | None = None,
    reference: str | Sequence[str] = (),
    shards: int | None = None,
    shards_per_group: int | None = None,
    segments: bool = False,
    matcher: Any = None,
    method: str = "average",
    previous: DataFrame | None = None,
    rules: Mapping[str, Any] | str | Sequence[str] | None = None,
    columns: Mapping[str, Any] | None = None,
    fields: Mapping[str, str | None] | None = None,
    threshold: float | None = None,
    same_if_equal: Sequence[str | Sequence[str]] | None = None,
    different_if_unequal: Sequence[str | Sequence[str]] | None = None,
    decisions: DataFrame | pd.DataFrame | None = None,
    keep: str | os.PathLike[str] | None = None,
) -> DataFrame | LiveTable:
    """Find the records that describe the same thing, and give them one entity id.

    With static DataFrames it returns a DataFrame of `entity_id, source, id`, with a row for each usable record.
    If any input is a stream it returns a `LiveTable`, which has those rows and also one fused row for each entity.

    Only `data` and `id` are required. The other options are grouped below by the step that takes them. An option
    of the first group that names columns may be a mapping by source, as in
    `id={"crm": "customer_no", "web": ["site", "login"]}`.

    Args: Records (create_profiles)
        data: A DataFrame, or a mapping from each source's name to a DataFrame or a list of them. Static DataFrames
            beside a stream are history, which is loaded once.
        id: The column or columns that identify a record in its source. On static data, None derives ids from
            the content.
        source: With a single DataFrame, the column that names each record's source.
        attributes: The columns to compare. By default, all that no other option of this group names.
        event_time: The column that says when the record was made. By default, a streamed record has its batch's time.
        sequence: A column that orders the versions of a record. The highest value is the newest.
        deleted: A boolean column, or a condition, that marks a row as a delete.
        within: Columns that must be equal for two records to be compared, such as a tenant.

    Args: Which sources are compared
        deduplicate: True also looks for duplicates inside each source, and a list does so in those sources.
            By default that happens only if there is a single source.
        compare: The pairs of sources to compare. By default, all.
        to: A source such as a catalogue. Every other record is linked to at most one of its records, and the
            other sources are not compared with each other.

    Args: Blocking (create_blocks, purge)
        keys: What two records must share to be compared. The default is "fields". It is "words" if you pass
            `statistics`, `select_attributes`, `stop_words`, `keys_to_exclude`, or a number as `matcher`.
            A live table keeps the default that it was started with.
        stop_words: Words that are not used as keys: a list, or "english".
        keys_to_exclude: Keys to ignore.
        attributes_to_exclude: Attributes that give no keys.
        ngram_size: The characters in an n-gram, for the keys "qgrams" and "minhash".
        select_attributes: Take no keys from attributes that hardly vary, or that match nothing in another source.
        max_block_size: Ignore a key that more records than this share. None is unlimited.

    Args: Candidates (incremental_metablocking)
        top_n: How many candidates each record keeps. None is unlimited.
        weight: How the candidates are ranked.
        statistics: Fixed key counts from `key_statistics`, to use instead of the current counts.
        window: Compare two records only if their event times are at most this far apart, as in "20 minutes".
            By default, records never expire.
        lateness: How far behind the stream's clock a record may arrive. By default, `window`.
        idle_timeout: How long the clock waits for a source that sends nothing, in processing time.
        reference: Sources whose records never leave the window. One that has no stream is read again at each start.
        shards: The number of parallel tasks.
        shards_per_group: For a stream with `within`: how many of the shards hold each group. By default, all.
        segments: For a stream with millions of records in its window: True keeps the window in files in the table's
            checkpoint, which the shards share. The result is the same.

    Args: Matching (match)
        matcher: By default, a matcher is learned from the data. `match` lists the other choices.
        threshold: The lowest score that counts as a match. The default is 0.5. Raise it for fewer wrong merges.
        fields: Corrects the kind of a column, as in `{"tel": "phone"}`. A kind of None ignores the column.
            `infer_fields` shows the kinds that are assumed.

    Args: Clustering (cluster)
        method: "average" keeps one stray match from joining two large entities. "connected" joins all matches.
        same_if_equal: Columns, or tuples of columns, in which an equal value makes two records one entity.
        different_if_unequal: Columns, or tuples of columns, in which an entity may not have two different values.
        decisions: Pairs that you know to be the same or different: the pair columns and a boolean `label`.
        previous: Entity ids that are already in use and should be kept, as `entity_id, source, id`.

    Args: Fusion (fuse), on a stream or with keep
        rules: How to choose one value for a column of the fused row, as in `{"price": "min"}`. A single rule,
            such as "vote", applies to every column. By default a column is the array of its distinct values.
        columns: Which input columns feed an output column of another name, as in `{"name": ["title"]}`.

    Args: The result
        values: Add the input's columns to each record's row.
        keep: For static data, a folder to write the result to, so that `open_table` can open it. A later run
            replaces the result, and takes over its entity ids and the decisions that were made on it.
    """
    options.flag("values", values)
    options.flag("segments", segments, " A live table keeps the files in its checkpoint.")
    options.choice("method", method, METHODS)
    judge = judge_of(matcher)  # Refuses a bad one before any job.
    checked_threshold(threshold, judge)
    roles = dict(
        id=id,
        source=source,
        event_time=event_time,
        attributes=attributes,
        deleted=deleted,
        sequence=sequence,
        within=within,
    )
    inputs = inputs_of(data, roles)
    settings = profile_settings(inputs)
    streams = [item for item in inputs if item.frame.isStreaming]
    if to is not None:
        if not isinstance(to, str) or deduplicate:
            raise ValueError(
                f"to={to!r} must name one source, and compares no source within itself. Leave deduplicate unset."
            )
        options.known_sources("to", [to], settings.sources)
    if streams and keep is not None:
        raise ValueError(
            f"keep={keep!r} is for static data. A stream is kept at the path that you give to start."
        )
    if not streams and keep is None and (rules is not None or columns is not None):
        raise ValueError(
            "rules and columns apply to a live table's fused rows. On static data, pass them to fuse."
        )
    references = options.names("reference", reference)
    # A source with nothing but history never sends, so it must not hold the clock back.
    sending = settings.sources and tuple(
        sorted({*(item.source for item in streams or inputs), *references} & {*settings.sources})
    )

    Rules.checked(
        same_if_equal, different_if_unequal, checked(fields, settings.attributes), settings.attributes
    )
    by_words = any(
        [statistics is not None, select_attributes, stop_words, keys_to_exclude, isinstance(judge, ByWeight)]
    )

    def blocks_of(profiles: DataFrame, first_keys: bool) -> Blocks:
        kinds = ("words" if first_keys or by_words else "fields") if keys is None else keys
        blocks = create_blocks(
            profiles,
            keys=kinds,
            fields=fields if "fields" in key_names(kinds) else None,
            representatives=not first_keys and not isinstance(judge, ByWeight),
            deduplicate=False if to is not None else deduplicate,
            compare=compare,
            stop_words=stop_words,
            keys_to_exclude=keys_to_exclude,
            attributes_to_exclude=attributes_to_exclude,
            ngram_size=ngram_size,
            select_attributes=select_attributes,
        )
        options.known_sources("reference", references, settings.sources)
        blocks = replace(blocks, _blocking=replace(blocks._blocking, to=to, sources=sending))
        return purge(blocks, max_block_size=max_block_size)

    @for_a_table()
    def graph_of(profiles: DataFrame, first_keys: bool) -> DataFrame:
        return incremental_metablocking(
            blocks_of(profiles, first_keys),
            window=window,
            lateness=lateness,
            idle_timeout=idle_timeout,
            top_n=top_n,
            weight=weight,
            statistics=statistics,
            reference=references,
            shards=shards,
            shards_per_group=shards_per_group,
            segments=segments,
        )

    profiles = profiles_of(streams or inputs, settings)
    if not streams:
        # Every later step reads them, and the sources are read once.
        profiles = profiles.transform(materialized, eager=False)

    @cache
    def candidates(first_keys: bool) -> DataFrame:
        return graph_of(profiles, first_keys)

    def clustered(first_keys: bool) -> Any:
        graph: Any = candidates(first_keys)
        if to is not None:
            linking = with_settings(graph, replace(settings_of(graph), to=to))
            graph = with_plan(inherit_shortcut(linking, graph), plan_of(graph))
        if keep is not None:
            graph = keeping.as_table(graph)
        elif not streams:
            note_if_plain(profiles)
        own = fields if matcher is None else None
        pairs = match(graph, profiles, matcher=matcher, threshold=threshold, fields=own)
        return cluster(
            pairs if to is None else many_to_one(pairs, to=to),
            profiles,
            previous=previous,
            method=method,
            same_if_equal=same_if_equal,
            different_if_unequal=different_if_unequal,
            decisions=decisions,
            fields=fields,
        )

    def live(first_keys: bool) -> Pipeline:
        clusters = clustered(first_keys)
        table: Any = fuse(
            live_step(clusters, Values()) if values else clusters, profiles, rules=rules, columns=columns
        )
        graph = partial(graph_of, first_keys=first_keys)
        loader = _loader(inputs, references, profiles, graph) if streams else None
        return replace(table._pipeline, main="clusters", loader=loader)

    if streams:
        return LiveTable(replace(live(False), with_first_keys=partial(live, True)))
    progress.step("Finding candidate pairs")
    if keep is None:
        clusters = clustered(False).transform(materialized, eager=False)
    else:
        clusters = keeping.keep(live(False), keep)
    progress.step("Checking the result")
    warn_of_doubts(clusters, candidates(False), blocks_of(profiles, False))
    warn_of_left_out(profiles)
    progress.step(None)
    if not values or keep is not None:
        return clusters
    members = clusters.join(current(profiles).select("source", "id", "record"), ["source", "id"])
    return with_settings(with_input_columns(members, settings), settings_of(clusters))


def _loader(inputs: Sequence[Input], references: Sequence[str], feed: DataFrame, graph_of: Any) -> Loader:
    whole = set(references) - {item.source for item in inputs if item.frame.isStreaming}
    static = [item for item in inputs if not item.frame.isStreaming]
    rows = {
        name: union([profile(item) for item in static if item.source == name])
        for name in sorted({item.source for item in static})
    }
    history = {name: profiles for name, profiles in rows.items() if name not in whole}
    return Loader(feed, history, {name: rows[name] for name in rows if name in whole}, graph_of)
