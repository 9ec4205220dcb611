"""The stateful operator for a window of segments. Each shard has one state key, which is always small."""

import hashlib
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
from sparkstream_er.core.segments.turn import Moment, take_turn
from sparkstream_er.spark.base.routing import key_for
from sparkstream_er.spark.blocking.blocks import Blocks
from sparkstream_er.spark.blocking.packs import packed
from sparkstream_er.spark.records.forgetting import forgets, told
from sparkstream_er.spark.shards import chunks, copy_notes
from sparkstream_er.spark.shards.reports import observed, report_of
from sparkstream_er.spark.shards.segment_folders import folder_of

# Spark holds a function's output until it has more rows than this, by default. So after that many bytes, that
# many blank rows follow.
_FLUSHING_ROWS, _FLUSHING_BYTES = 10_000, 32 << 20


def chunks_of(
    blocks: Blocks, settings: Settings, counts: Statistics | None, mode: str, location: str | None
) -> DataFrame:
    """The operator's rows that have a chunk. The key is that of a journal, so a changed `segments` is noticed."""
    run = uuid.uuid4().hex

    def advance(_: Any, frames: Iterable[pd.DataFrame], state: Any) -> Iterator[pd.DataFrame]:
        rows, now = pd.concat(frames), state.getCurrentProcessingTimeMs() * 1000
        shard = Shard(settings, int(rows["number"].iloc[0]), counts)
        packs = [Records.decode(pack) for pack in rows["pack"]]
        batch, records_in = records_with(packs, told()), sum(map(len, packs))
        del rows, packs
        stream = copy_notes.query_id() or hashlib.sha256(f"{run} {now}".encode()).hexdigest()[:32]
        turn = take_turn(
            shard,
            chunks.read_state(state),
            batch,
            Moment(now, run, stream),
            partial(folder_of, location),
            chunks.has_finals(shard, mode),
            forgets(),
        )
        del batch
        chunks.write_state(state, turn.state)
        version, waiting = turn.window.version, 0
        yield chunks.frame(version, report=report_of(turn, records_in, turn.state_bytes, shard.number == 0))
        for frame in chunks.frames(shard, mode, version, turn.updated, turn.final):
            yield frame
            if (waiting := waiting + len(frame["chunk"][0])) > _FLUSHING_BYTES:
                yield chunks.frame(version, _FLUSHING_ROWS)
                waiting = 0

    keys = [
        F.struct(F.lit(key_for(number, 0)).cast("int").alias("shard"), F.lit(number).alias("number"))
        for number in range(settings.shards)
    ]
    rows = packed(blocks).select("pack", F.lit(0).cast("long").alias("part"), F.inline(F.array(*keys)))
    output = rows.groupBy("part", "shard").applyInPandasWithState(
        advance, chunks.OUTPUT, chunks.STATE, mode, "NoTimeout"
    )
    return observed(output).where(F.col("chunk").isNotNull())
