"""The stateful operator: it takes packed records and gives packed rows. Each shard has two state keys."""

import uuid
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkstream_er.core.blocking.statistics import Statistics
from sparkstream_er.core.graph.settings import Settings
from sparkstream_er.core.graph.shard import Shard
from sparkstream_er.core.records.forgetting import records_with
from sparkstream_er.core.records.records import Records
from sparkstream_er.core.shards.state_update import Turn
from sparkstream_er.spark.base.locations import is_local
from sparkstream_er.spark.base.routing import key_for
from sparkstream_er.spark.blocking.blocks import Blocks
from sparkstream_er.spark.blocking.packs import packed
from sparkstream_er.spark.records.forgetting import forgets, told
from sparkstream_er.spark.shards import chunks, copy_notes, sealed
from sparkstream_er.spark.shards.reports import observed, report_of

_JOURNAL, _SNAPSHOT = 0, 1
_COMPLETE = (
    "A graph cannot be written with outputMode('complete'), as its query does not keep the rows of earlier batches. "
    "Use outputMode('update') and er.latest, or a live table, which read_table gives whole."
)


def updates(blocks: Blocks, settings: Settings, counts: Statistics | None, folder: str | None) -> DataFrame:
    """The chunks of changed rows, for a query in update mode with no aggregation. `folder` is for segments."""
    return _chunks(blocks, settings, counts, "update", folder).select("chunk")


def in_either_mode(
    blocks: Blocks, settings: Settings, counts: Statistics | None, folder: str | None
) -> DataFrame:
    """The chunks of changed rows if the query runs in update mode, and of final rows if in append mode.

    The operator cannot know the query's mode, and Spark accepts it in both only before an aggregation. So
    it emits both kinds, each chunk a group of its own, and the aggregation tells the modes apart: update
    mode passes a group on in the batch that made it, append mode in a later one, once the watermark has
    passed. That watermark counts batches, so the aggregation holds only the last batch's chunks.

    Complete mode must be refused. Every other batch emits a probe: an empty chunk with no slot and no time.
    Its group never closes, so only complete mode passes it on in a later batch than made it.
    """
    both = _chunks(blocks, settings, counts, "append", folder)
    made = F.struct("version", "final", F.unix_micros(F.current_timestamp()).alias("made"), "chunk")
    if settings.window is None:
        # Nothing is ever final. With no watermark, Spark refuses append mode.
        groups = both.select("slot", made.alias("made")).groupBy("slot")
    else:
        tick = F.when(F.col("slot").isNotNull(), F.timestamp_seconds("version"))
        timed = both.select(tick.alias("tick"), "slot", made.alias("made"))
        groups = timed.withWatermark("tick", "0 seconds").groupBy("tick", "slot")
    passed = groups.agg(F.max_by("made", "made.version").alias("made")).select("made.*")
    updating = F.col("made") == F.unix_micros(F.current_timestamp())
    wanted = F.when(F.length("chunk") > 0, F.col("final") != updating).when(updating, False)
    return passed.where(wanted.otherwise(F.raise_error(_COMPLETE).cast("boolean"))).select("chunk")


def _chunks(
    blocks: Blocks, settings: Settings, counts: Statistics | None, mode: str, folder: str | None
) -> DataFrame:
    if settings.segments:
        return sealed.chunks_of(blocks, settings, counts, mode, folder)
    run, noting = uuid.uuid4().hex, copy_notes.can_take_notes(blocks._profiles.sparkSession)
    # Spark calls with a task's keys in order, so each shard's journal comes before its snapshot.
    waiting: dict[int, Turn] = {}

    def advance(key: Any, frames: Iterable[pd.DataFrame], state: Any) -> Iterator[pd.DataFrame]:
        rows, stored = pd.concat(frames), partial(chunks.read_state, state)
        number, name = int(rows["number"].iloc[0]), rows["name"].iloc[0]
        shard = Shard(settings, number, counts)
        if key[0] == _JOURNAL:
            copies = copy_notes.copies_for(name) if noting else None
            turn = waiting[number] = Turn(shard, copies, chunks.has_finals(shard, mode), forgets())
            packs = [Records.decode(pack) for pack in rows["pack"]]
            # The deletes that a table sends itself, to forget erased records, are no input.
            batch, turn.records_in = records_with(packs, told()), sum(map(len, packs))
            del packs
            now = state.getCurrentProcessingTimeMs() * 1000
            encoded: bytes | None = turn.with_journal(stored(), batch, now, run, not rows["warm"].all())
        else:
            turn = waiting[number]
            encoded = turn.with_snapshot(stored)
        if encoded is not None:
            chunks.write_state(state, encoded)
        if (outcome := turn.outcome) is None:
            return
        del waiting[number]
        version = outcome.window.version
        report = report_of(outcome, turn.records_in, turn.state_bytes, number == 0)
        note = copy_notes.note(run) if turn.is_warm else ""
        yield chunks.frame(version, report=report, name=name, note=note, task=rows["task"].iloc[0])
        yield from chunks.frames(shard, mode, version, outcome.updated, outcome.final)

    groups = _touches(blocks, settings.shards, run, noting).groupBy("part", "shard")
    output = observed(groups.applyInPandasWithState(advance, chunks.OUTPUT, chunks.STATE, mode, "NoTimeout"))
    kept = F.col("chunk").isNotNull()
    if noting:
        # Only the report's row has a note. It is dropped, since a note is never "-".
        kept = F.when(kept, True).otherwise(
            copy_notes.write_note(F.col("name"), F.col("note"), F.col("task")) == "-"
        )
    return output.where(kept)


def _touches(blocks: Blocks, shards: int, run: str, noting: bool) -> DataFrame:
    """The packs for each shard's journal, and a row for its snapshot if the shard is not `warm` or a pack `erases`."""
    keys = [
        F.struct(
            F.lit(part).cast("long").alias("part"),
            F.lit(key_for(number, part)).cast("int").alias("shard"),
            F.lit(number).alias("number"),
        )
        for number in range(shards)
        for part in (_JOURNAL, _SNAPSHOT)
    ]
    is_journal = F.col("part") == _JOURNAL
    local = is_local(blocks._profiles.sparkSession)
    rows = packed(blocks, lambda: copy_notes.label(run, local))
    rows = rows.select("*", F.inline(F.array(*keys)))
    rows = rows.withColumn("pack", F.when(is_journal, F.col("pack"))).repartition("part", "shard")
    rows = rows.withColumn("name", copy_notes.name_of(F.col("label"), F.col("number")))
    warm, task = copy_notes.is_warm(F.col("label"), F.col("name")), copy_notes.this_task()
    rows = rows.withColumns(
        {"warm": warm & ~F.col("erases"), "task": task}
        if noting
        else {"warm": F.lit(False), "task": F.lit("")}
    )
    return rows.where(is_journal | ~F.col("warm")).drop("label", "erases")
