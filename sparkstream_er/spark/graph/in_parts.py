"""A static graph of many records, made in parts. No task holds more than its own part and one other's visitors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkstream_er.core.base.names import join_names, split_names
from sparkstream_er.core.base.schema import OK
from sparkstream_er.core.blocking.statistics import Statistics
from sparkstream_er.core.graph.list_pruning import Step
from sparkstream_er.core.graph.rows import Rows
from sparkstream_er.core.graph.settings import Settings
from sparkstream_er.core.parts.neighbors import in_pieces
from sparkstream_er.core.parts.part import can_be_parted
from sparkstream_er.core.parts.ranges import Ranges
from sparkstream_er.core.parts.rounds import Mail, Rounds
from sparkstream_er.spark.base import mail
from sparkstream_er.spark.base.arrow import collect_arrow
from sparkstream_er.spark.base.materializing import materialized
from sparkstream_er.spark.blocking.kernel_input import BlockInput, kernel_input
from sparkstream_er.spark.blocking.packs import keyed
from sparkstream_er.spark.graph.rows import ROWS, as_graph

# The most records of a part, with lists of up to 20. With no more in all, every shard takes them all, which is quicker.
PART_RECORDS = 400_000
# From here on it pays the default matcher to read the lists in parts, and never as Spark's rows.
FEWEST_RECORDS = 20_000
_SAMPLED_NAMES = 200  # For each part.
_NAMES = "source string, id string"


@dataclass(frozen=True, eq=False)
class InParts:
    """The graph of `records` rows of profiles. Nothing is computed until it is asked for."""

    blocks: BlockInput
    settings: Settings
    statistics: Statistics | None
    records: int
    _latest: list["Stored"] = field(default_factory=list)

    @staticmethod
    def of(blocks: BlockInput, settings: Settings, statistics: Statistics | None) -> "InParts | None":
        """None for few records, and for settings that need them all in one place."""
        records = blocks._profiles.count() if can_be_parted(settings) else 0
        return InParts(blocks, settings, statistics, records) if records >= FEWEST_RECORDS else None

    @property
    def is_needed(self) -> bool:
        """Whether the records are too many for one task."""
        return self.records > PART_RECORDS

    @cached_property
    def ranges(self) -> Ranges:
        """The parts. Their number is a multiple of `shards`, so that those tasks finish together."""
        size, shards = PART_RECORDS * 20 / max(self.settings.top_n or 0, 20), self.settings.shards
        parts = shards * int(np.ceil(self.records / size / shards))
        names = self.blocks._profiles.select("source", "id")
        sample = collect_arrow(names.orderBy(F.xxhash64("source", "id")).limit(_SAMPLED_NAMES * parts))
        return Ranges.of(join_names(sample["source"], sample["id"]), parts)

    def graph(self, steps: Sequence[Step]) -> DataFrame:
        """The graph, pruned by these steps."""
        search = partial(self._rounds.search, steps)

        def work(number: int, messages: Mail) -> Iterator[pa.RecordBatch]:
            return (batch for _, found in search(number, messages) for batch in _batches(*found))

        return as_graph(self._read(self._visits(), work, ROWS))

    def stored(self, steps: Sequence[Step]) -> "Stored":
        """The same, kept on the executors."""
        kept = mail.answered(self._visits(), len(self.ranges), partial(self._rounds.search, steps))
        self._latest[:] = [Stored(materialized(kept, eager=False), self.ranges)]
        return self._latest[0]

    def keyless(self) -> DataFrame:
        """`source, id` of the records that have no usable key. Lists that were `stored` know them."""
        if self._latest:
            return self._latest[0].keyless()
        find = self._rounds.keyless
        return self._read(self._totals(), lambda *given: map(_as_batch, find(*given)), _NAMES)

    @property
    def _rounds(self) -> Rounds:
        return Rounds(self.settings, self.statistics, len(self.ranges))

    def _totals(self) -> DataFrame:
        ranges, records_of, parts = self.ranges, keyed(self.blocks), len(self.ranges)
        records = mail.sent(kernel_input(self.blocks), lambda batch: ranges.split(records_of(batch)))
        return mail.answered(mail.answered(records, parts, self._rounds.report), parts, self._rounds.add_up)

    def _visits(self) -> DataFrame:
        return mail.answered(self._totals(), len(self.ranges), self._rounds.visit)

    def _read(
        self, messages: DataFrame, work: Callable[[int, Mail], Iterable[pa.RecordBatch]], schema: str
    ) -> DataFrame:
        return mail.read(mail.delivered(messages, len(self.ranges)), len(self.ranges), work, schema)


@dataclass(frozen=True, eq=False)
class Stored:
    """`messages` are what each part keeps of `Rounds.search`."""

    messages: DataFrame
    ranges: Ranges

    def select(self, work: Callable[[Rows], pa.RecordBatch], schema: str) -> DataFrame:
        """What `work` makes of each part's rows, whose names are sorted."""
        return mail.read(
            self.messages, len(self.ranges), lambda _, kept: (work(m[0]) for _, m in kept), schema
        )

    def graph(self) -> DataFrame:
        """As Spark's rows."""

        def work(_: int, kept: Mail) -> Iterator[pa.RecordBatch]:
            return (batch for _, found in kept for batch in _batches(*found))

        return as_graph(mail.read(self.messages, len(self.ranges), work, ROWS))

    def entries(self) -> int:
        """The number of neighbours in all the lists."""
        return self._counts[0]

    def keyless(self) -> DataFrame:
        """`source, id` of the records that have no usable key."""
        found = self.select(_keyless, _NAMES)
        return found if self._counts[1] else found.limit(0)

    @cached_property
    def _counts(self) -> tuple[int, int]:
        """Of entries and of keyless records, in one pass over the lists."""

        def count(rows: Rows) -> pa.RecordBatch:
            return pa.RecordBatch.from_pydict(
                {"entries": [len(rows.lists.target)], "keyless": [len(_keyless(rows))]}
            )

        found = self.select(count, "entries long, keyless long").collect()
        return sum(row.entries for row in found), sum(row.keyless for row in found)


def _batches(*found: Rows) -> Iterator[pa.RecordBatch]:
    return (piece.to_arrow() for rows in found for piece in in_pieces(rows))


def _keyless(rows: Rows) -> pa.RecordBatch:
    return _as_batch(rows.names.take(rows.row[(rows.usable_keys == 0) & (rows.status == OK)]))


def _as_batch(names: pa.Array) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([*split_names(names)], ["source", "id"])
