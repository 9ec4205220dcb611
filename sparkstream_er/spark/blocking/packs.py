"""Records with their keys, packed and sent to every shard."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkstream_er.core.base.options import listed
from sparkstream_er.core.blocking.keys import from_profiles
from sparkstream_er.core.records.forgetting import wakes
from sparkstream_er.core.records.records import Records, concatenate
from sparkstream_er.core.shards.state_update import erases
from sparkstream_er.spark.base.metadata import settings_of
from sparkstream_er.spark.base.routing import key_for
from sparkstream_er.spark.base.workers import freeze_libraries
from sparkstream_er.spark.blocking.kernel_input import BlockInput, kernel_input
from sparkstream_er.spark.records.forgetting import forgets


def keyed(blocks: BlockInput) -> Callable[[pa.RecordBatch], Records]:
    """For a task: the records of a batch of `kernel_input`, with their keys."""
    recipe = blocks._blocking.keys
    known = settings_of(blocks._profiles).sources

    def records_of(batch: pa.RecordBatch) -> Records:
        if (waking := wakes(batch)).any():
            batch = batch.filter(~waking)
        if known is not None and (others := set(batch["source"].unique().to_pylist()) - set(known)):
            raise ValueError(
                f"These profiles were made for the sources {listed(known)}, but also hold {listed(others)}. "
                "A union keeps the settings of its first part only. Pass all sources to one create_profiles."
            )
        return from_profiles(pa.Table.from_batches([batch]), recipe)

    return records_of


def packed(blocks: BlockInput, label: Callable[[], str] = str) -> DataFrame:
    """`pack, label, erases`: keyed records, many to a row; what `label` says in their task; whether any is a delete."""
    records_of = keyed(blocks)

    def pack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for records in map(records_of, batches):
            yield pa.RecordBatch.from_pydict(
                {"pack": [records.encode()], "label": [label()], "erases": [erases(records) or forgets()]}
            )
            freeze_libraries()

    return kernel_input(blocks).mapInArrow(pack, "pack binary, label string, erases boolean")


def on_each_shard(packs: DataFrame, shards: int, work: Any, schema: str) -> DataFrame:
    """Run `work(shard number, all the records)`, which yields Arrow batches, in one task for each shard."""
    numbers = {key_for(number): number for number in range(shards)}

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parts, shard = [], None
        for batch in batches:
            shard = batch["shard"][0].as_py()
            parts += [Records.decode(pack.as_py()) for pack in batch["pack"]]
        if shard is not None:
            results = work(numbers[shard], concatenate(parts))
            parts.clear()
            yield from results

    shard = F.explode(F.array(*[F.lit(key).cast("int") for key in numbers])).alias("shard")
    return packs.select(shard, "pack").repartition(shards, "shard").mapInArrow(run, schema)
