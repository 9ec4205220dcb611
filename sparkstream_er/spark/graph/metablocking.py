"""The graph of each record's best neighbours."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from sparkstream_er.core.base import options
from sparkstream_er.core.base.frame_settings import MadeWith
from sparkstream_er.core.blocking.statistics import Statistics
from sparkstream_er.core.graph.formulas import FEATURES
from sparkstream_er.core.graph.list_pruning import THRESHOLDS, Step
from sparkstream_er.core.graph.settings import IN_A_FOLDER, Settings
from sparkstream_er.core.graph.shard import Shard
from sparkstream_er.core.graph.weights import WEIGHTS
from sparkstream_er.core.records.records import Records
from sparkstream_er.spark.base.metadata import settings_of, with_settings
from sparkstream_er.spark.base.partitions import warn_of_idle_partitions
from sparkstream_er.spark.base.routing import default_shards
from sparkstream_er.spark.blocking.blocks import Blocks, require_blocks
from sparkstream_er.spark.blocking.packs import on_each_shard, packed
from sparkstream_er.spark.blocking.statistics import load_statistics
from sparkstream_er.spark.graph.in_parts import InParts
from sparkstream_er.spark.graph.operator_output import chunks_of, with_shortcut
from sparkstream_er.spark.graph.rows import ROWS, as_graph, from_chunks
from sparkstream_er.spark.graph.static_recipe import Plan, with_plan
from sparkstream_er.spark.shards import operator, segment_folders

MAX_SHARDS = 1024

Duration = str | timedelta


def incremental_metablocking(
    blocks: Blocks,
    *,
    window: Duration | None = None,
    lateness: Duration | None = None,
    idle_timeout: Duration = "5 minutes",
    top_n: int | None = 20,
    weight: str | Mapping[str, float] = "tfidf",
    statistics: DataFrame | None = None,
    reference: str | Sequence[str] = (),
    shards: int | None = None,
    shards_per_group: int | None = None,
    prune: str | None = None,
    segments: bool | str | os.PathLike[str] = False,
) -> DataFrame:
    """Build the graph of candidates: a row for each record, with a list of the records that are most like it.

    Args:
        blocks: Static or streaming blocks.
        window: Pair two records only if their event times are at most this far apart. By default, nothing expires.
        lateness: How far behind the clock a record may arrive; by default, `window`.
        idle_timeout: How long a silent source holds the clock back, in processing time.
        top_n: How many neighbours each record keeps. None is unlimited.
        weight: "tfidf" (cosine), "overlap" (shared keys over the larger record's keys), "cbs", "js", "ecbs",
            "arcs", "ejs" (static only), "chi_square", "blast", or the result of `fit_weight`.
        statistics: Fixed counts from `key_statistics`, in place of the counts of the window.
        reference: Sources that never leave the window.
        shards: The number of parallel tasks; by default one for each local core, or 8 on a cluster.
        shards_per_group: For a stream with `within`: how many shards hold each group, such as a tenant. By default
            every shard holds every group. Fewer make each shard smaller, and the result is the same.
        prune: "mean" or "half_max" prunes the lists as `wnp_prune` does, but inside the operator. A stream is then
            faster, since it emits a row again only when the pruned list changes, and has no column `unpruned`.
        segments: For a stream with millions of records in its window: keep the window in files that the shards share,
            so that none holds it whole. For a live table, pass True, and the files go in its checkpoint. For
            `writeStream`, name a folder that every executor can reach. The result is the same.
    """
    require_blocks(blocks)
    span, allowed = options.window_and_lateness(window, lateness)
    profiles = blocks._profiles
    settings = Settings(
        blocking=blocks._blocking,
        **_weight(weight, blocks),
        top_n=None if top_n is None else options.whole_number("top_n", top_n),
        window=span,
        lateness=allowed,
        idle_timeout=options.duration("idle_timeout", idle_timeout),
        reference=tuple(sorted(options.names("reference", reference))),
        shards=default_shards(profiles.sparkSession)
        if shards is None
        else options.whole_number("shards", shards, most=MAX_SHARDS),
    )
    if shards_per_group is not None:
        shards_per_group = options.whole_number("shards_per_group", shards_per_group, most=settings.shards)
        _require_separate_groups(profiles, settings)
    folder = None
    if segments is not False:
        folder = segment_folders.checked(profiles.sparkSession, segments)
        _require_simple_counts(
            settings, "segments needs a batch to depend only on the blocks that it touches", "segments"
        )
    steps: tuple[Step, ...] = ()
    if prune is not None:
        steps = ({"threshold": options.choice("prune", prune, THRESHOLDS), "min_weight": 0.0, "k": None},)
    options.known_sources("reference", settings.reference, settings.blocking.sources)
    counts = load_statistics(statistics, settings.needs_comparisons(), blocks)
    inherited = settings_of(profiles)
    carried = replace(inherited, repeating=settings.blocking.deduplicate, compare=settings.blocking.compare)
    if not profiles.isStreaming:
        # For `explain`, which recomputes a pair.
        chosen = {
            name: getattr(settings, name)
            for name in ("weight", "coefficients", "top_n", "window", "reference")
        }
        made = MadeWith(
            settings=chosen,
            statistics=counts is not None,
            blocks=repr(blocks),
            blocking=Settings(settings.blocking).fingerprint(),
        )
        if steps:
            made["steps"] = [{**steps[0], "name": "prune"}]
        carried = replace(carried, made_with=made)
        parts = InParts.of(blocks, settings, counts)
        make = (
            parts.graph if parts and parts.is_needed else partial(_static, packed(blocks), settings, counts)
        )
        return with_plan(with_settings(make(steps), carried), Plan(counts, make, steps, parts))

    warn_of_idle_partitions(profiles.sparkSession, settings.shards)
    sealed = segments is True if folder is None else IN_A_FOLDER
    settings = replace(settings, prune=prune, shards_per_group=shards_per_group, segments=sealed)
    carried = replace(carried, graph=settings.fingerprint())
    chunks = operator.in_either_mode(blocks, settings, counts, folder)
    # A live table needs the sequence to tell versions apart after they have left the window.
    graph = from_chunks(chunks, *(["sequence"] if inherited.sequenced else []))
    updates = chunks_of(
        profiles, lambda rows: operator.updates(replace(blocks, _profiles=rows), settings, counts, folder)
    )
    return with_shortcut(with_settings(graph, carried), updates)


def _require_separate_groups(profiles: DataFrame, settings: Settings) -> None:
    identity = settings_of(profiles).identity
    if identity is not None and not any(roles.get("within") for roles in identity.values()):
        raise ValueError(
            "shards_per_group divides the groups of `within` between the shards, and these records have no groups. "
            "Name the tenant's column as within=, or leave shards_per_group unset."
        )
    _require_simple_counts(
        settings, "shards_per_group needs groups that do not affect each other", "shards_per_group"
    )


def _require_simple_counts(settings: Settings, need: str, option: str) -> None:
    if settings.blocking.keys.by_attribute:
        cause, fix = "selecting or clustering attributes", "Make the keys without that"
    elif settings.blocking.purge_and_filter:
        cause, fix = "filtering blocks, or purging them by a factor,", "Purge by max_block_size alone"
    elif settings.needs_comparisons():
        cause, fix = f"weight={settings.weight!r}", "Use weight='tfidf', 'overlap' or 'cbs'"
    else:
        return
    raise ValueError(
        f"{need}, and {cause} counts over all groups and blocks. {fix}, or leave {option} unset."
    )


def _weight(weight: Any, blocks: Blocks) -> dict[str, Any]:
    if isinstance(weight, Mapping):
        if "intercept" not in weight or not set(weight) <= set(FEATURES):
            raise ValueError(
                f"weight={weight!r} is not a learned weight, which has coefficients named "
                f"{options.listed(FEATURES)}. Pass the result of fit_weight."
            )
        numbers = (options.number(f"weight[{name!r}]", weight.get(name, 0)) for name in FEATURES)
        return {"weight": "learned", "coefficients": tuple(numbers)}
    if options.choice("weight", weight, WEIGHTS) == "ejs" and blocks._profiles.isStreaming:
        raise ValueError(
            "weight='ejs' needs static data: it takes every record's degree, so each batch would compare old "
            "records again. On a stream, use 'js' or 'ecbs'."
        )
    if weight == "blast" and "clustered_words" not in blocks._blocking.keys.kinds:
        raise ValueError(
            "weight='blast' takes the entropy of attribute clusters. "
            "Use create_blocks(keys='clustered_words'), or weight='chi_square'."
        )
    return {"weight": weight}


def _static(
    packs: DataFrame, settings: Settings, counts: Statistics | None, steps: Sequence[Step]
) -> DataFrame:
    def work(number: int, records: Records) -> Iterator[pa.RecordBatch]:
        return (rows.to_arrow() for rows in Shard(settings, number, counts).static(records, steps))

    return as_graph(on_each_shard(packs, settings.shards, work, ROWS))
