"""Static blocks as tables and counts. Each is one task that holds all the records, as a shard does."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkstream_er.core.base.arrays import count_in_runs, offsets_of, take_runs
from sparkstream_er.core.base.names import join_names, split_names
from sparkstream_er.core.base.schema import OK, PAIR_COLUMNS
from sparkstream_er.core.blocking.cleaning import USABLE, members_of
from sparkstream_er.core.blocking.keys import group_hashes, key_hashes, key_texts
from sparkstream_er.core.graph.given_pairs import comparable, locate
from sparkstream_er.core.graph.rows import pieces
from sparkstream_er.core.graph.schemes import Collection
from sparkstream_er.core.graph.settings import Settings
from sparkstream_er.core.records.records import Records, concatenate
from sparkstream_er.spark.base.metadata import require_static
from sparkstream_er.spark.blocking.kernel_input import BlockInput, kernel_input
from sparkstream_er.spark.blocking.packs import on_each_shard, packed

_PAIRS = pa.schema({"left": pa.large_string(), "right": pa.large_string(), "label": pa.bool_()})


def require_static_blocks(blocks: BlockInput, call: str) -> None:
    """Refuse the blocks of a stream."""
    require_static(blocks._profiles, call, "Make the same blocks from a static sample or from history.")


def on_blocks(
    blocks: BlockInput, work: Callable[[Collection], Iterable[pa.RecordBatch]], schema: str
) -> DataFrame:
    """The rows that `work` makes of the blocks."""
    settings = Settings(blocks._blocking)
    return on_each_shard(packed(blocks), 1, lambda _, found: work(Collection.static(found, settings)), schema)


def ask(blocks: BlockInput, work: Callable[[Records, pa.Table], Any], pairs: DataFrame | None = None) -> Any:
    """The small JSON answer of `work(records, pairs)`. It gets the pairs as `left` and `right` names, and `label`."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parts, named = [], []
        for batch in batches:
            packs = batch["pack"].drop_null()
            parts += [Records.decode(pack.as_py()) for pack in packs]
            if "label" in batch.schema.names:
                given = batch.filter(batch["pack"].is_null())
                ends = (
                    join_names(given[f"{side}_source"], given[f"{side}_id"]) for side in ("left", "right")
                )
                named.append(pa.RecordBatch.from_arrays([*ends, given["label"]], schema=_PAIRS))
        answer = work(concatenate(parts), pa.Table.from_batches(named, _PAIRS))
        yield pa.RecordBatch.from_pydict({"answer": [json.dumps(answer)]})

    # Spark starts no Python for a partition with no row, so there is always this one.
    rows = blocks._profiles.sparkSession.range(0, 1, 1, 1).select(
        F.lit(concatenate([]).encode()).alias("pack")
    )
    rows = rows.union(packed(blocks).select("pack"))
    if pairs is not None:
        label = F.col("label") if "label" in pairs.columns else F.lit(True)
        rows = rows.unionByName(pairs.select(*PAIR_COLUMNS, label.alias("label")), allowMissingColumns=True)
    return json.loads(rows.repartition(1).mapInArrow(run, "answer string").collect()[0][0])


def totals(blocks: BlockInput) -> dict[str, int]:
    """The numbers of `blocks`, of `records`, and of `assignments` of a record to a block."""
    settings = Settings(blocks._blocking)

    def work(records: Records, _: pa.Table) -> dict[str, int]:
        found = Collection.static(records, settings)
        alive = int((found.records.status == OK).sum())
        return {"blocks": found.cleaned.blocks, "records": alive, "assignments": int(found.memberships.sum())}

    return ask(blocks, work)


def compared(blocks: BlockInput, truth: DataFrame) -> tuple[int, int, int]:
    """The distinct pairs that share a block, the true ones among them, and all that might have been compared."""
    require_static_blocks(blocks, "evaluate")
    settings = Settings(blocks._blocking)

    def work(records: Records, pairs: pa.Table) -> list[int]:
        found = Collection.static(records, settings)
        kept = locate(found, pairs["left"], pairs["right"])[0]
        return [int(found.degrees.sum()) // 2, len(kept), comparable(found)]

    return tuple(ask(blocks, work, truth))


def record_table(blocks: BlockInput) -> DataFrame:
    """See `Blocks.records`."""

    def work(found: Collection) -> Iterator[pa.RecordBatch]:
        records = found.records
        source, id = split_names(records.names)
        usable = count_in_runs(found.cleaned.fate == USABLE, records.size)
        shared = count_in_runs(found.memberships, records.size)
        table = pa.table({"source": source, "id": id, "usable_keys": usable, "blocks": shared})
        yield from table.filter(records.status == OK).to_batches(100_000)

    return on_blocks(blocks, work, "source string, id string, usable_keys long, blocks long")


def keyless(blocks: BlockInput) -> DataFrame:
    """`source, id` of the records that have no usable key."""

    def work(found: Collection) -> Iterator[pa.RecordBatch]:
        records = found.records
        usable = found.usable_keys(np.arange(len(records)))
        names = records.names.filter((usable == 0) & (records.status == OK))
        yield from pa.table(split_names(names), ["source", "id"]).to_batches(100_000)

    return on_blocks(blocks, work, "source string, id string")


def hashed_block_table(blocks: BlockInput, members: bool) -> DataFrame:
    """A row for each block, named by the hash of its key's text and by its attribute cluster, if it has one."""

    def work(found: Collection) -> Iterator[pa.RecordBatch]:
        starts, rows = members_of(found.records, found.memberships)
        sizes, keyed = np.diff(starts), found.keyed
        names = pa.StructArray.from_arrays(split_names(found.records.names), ["source", "id"])
        for keys in pieces(np.flatnonzero(sizes), sizes[sizes > 0]):
            lengths = sizes[keys] * members
            inside = names.take(take_runs(rows, starts[keys], lengths))
            columns = {
                "hash": (found.records.keys if keyed.word is None else keyed.word)[keys],
                "cluster": pa.nulls(len(keys), pa.int64()) if keyed.cluster is None else keyed.cluster[keys],
                "size": sizes[keys],
                "comparisons": found.cleaned.comparisons[keys],
                "records": pa.ListArray.from_arrays(offsets_of(lengths).astype(np.int32), inside),
            }
            yield pa.RecordBatch.from_pydict(columns)

    schema = "hash long, cluster long, size long, comparisons long, records array<struct<source: string, id: string>>"
    return on_blocks(blocks, work, schema)


def block_table(blocks: BlockInput) -> DataFrame:
    """See `Blocks.to_df`."""
    recipe = blocks._blocking.keys

    def name(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            rows, texts = key_texts(pa.Table.from_batches([batch]), recipe)
            hashes = key_hashes(texts, group_hashes(batch["group"])[rows])
            hashes, first = np.unique(hashes, return_index=True)
            key, group = texts.take(first).cast(pa.string()), batch["group"].take(rows[first])
            yield pa.RecordBatch.from_pydict({"hash": hashes, "key": key, "group": group})

    texts = (
        kernel_input(blocks).mapInArrow(name, "hash long, key string, group string").dropDuplicates(["hash"])
    )
    key = F.concat_ws(":", F.col("cluster").cast("string"), "key").alias("key")
    return (
        hashed_block_table(blocks, True)
        .join(texts, "hash")
        .select(key, "group", "size", "comparisons", "records")
    )
