"""The candidates that the default matcher reads: any pairs, or the lists of a graph in parts."""

from functools import cached_property, partial

import pyarrow as pa
from pyspark.sql import DataFrame

from sparkstream_er.core.base import progress
from sparkstream_er.core.base.frame_settings import FrameSettings
from sparkstream_er.core.base.names import join_names
from sparkstream_er.core.base.schema import PAIR_COLUMNS
from sparkstream_er.core.model import survey
from sparkstream_er.core.model.ceiling import Ceiling
from sparkstream_er.core.model.screening import Screening
from sparkstream_er.core.parts.neighbors import pairs_of_sources, pairs_touching
from sparkstream_er.spark.base import mail
from sparkstream_er.spark.base.materializing import materialized
from sparkstream_er.spark.graph.in_parts import Stored
from sparkstream_er.spark.graph.pairs import as_pairs
from sparkstream_er.spark.matching.calibrated import repeating_in
from sparkstream_er.spark.matching.samples import touching

_PAIRS = ", ".join(f"{name} string" for name in PAIR_COLUMNS)


class Candidates:
    """Pairs, in order and each once."""

    def __init__(self, pairs: DataFrame) -> None:
        self._pairs = pairs

    @cached_property
    def edges(self) -> DataFrame:
        """All of them, stored."""
        return materialized(self._pairs, eager=False)

    @cached_property
    def count(self) -> int:
        return self.edges.count()

    def repeating(self, settings: FrameSettings) -> bool | frozenset[str]:
        """Which sources repeat."""
        return repeating_in(self.edges, settings)

    def seeds_for(self, records: int) -> int:
        """How many of that many records a survey takes; none if there is no pair."""
        return survey.seeds_for(records, self.count) if self.count else 0

    def touching(self, seeds: pa.Table) -> DataFrame:
        """The pair columns of those with an end among these records. A pair may come twice."""
        return touching(self.edges, seeds)

    def hopeful(self, records: DataFrame, ceiling: Ceiling) -> "Candidates":
        """At least those that may reach the ceiling's odds."""
        return self


class Listed(Candidates):
    """Only the few pairs that are asked for become Spark's rows."""

    def __init__(self, lists: Stored) -> None:
        super().__init__(as_pairs(lists.graph()))
        self._lists = lists

    def repeating(self, settings: FrameSettings) -> bool | frozenset[str]:
        # A graph's settings say which sources repeat. Only `to` needs the pairs, and then just their sources.
        return repeating_in(self._lists.select(pairs_of_sources, _PAIRS), settings)

    def seeds_for(self, records: int) -> int:
        # There is a pair for every one or two entries, and mostly both numbers give the same answer.
        entries = self._lists.entries()
        seeds = survey.seeds_for(records, entries)
        return (
            seeds
            if entries and seeds == survey.seeds_for(records, entries // 2)
            else super().seeds_for(records)
        )

    def touching(self, seeds: pa.Table) -> DataFrame:
        names = join_names(seeds["source"], seeds["id"])
        return self._lists.select(partial(pairs_touching, names), _PAIRS)

    def hopeful(self, records: DataFrame, ceiling: Ceiling) -> Candidates:
        progress.step("Dropping the pairs that cannot match")
        screening, parts = Screening(ceiling, self._lists.ranges), len(self._lists.ranges)
        values = records.select("source", "id", "attributes")
        marks = mail.sent(values, lambda batch: screening.mark(pa.Table.from_batches([batch])))
        asked = mail.answered(self._lists.messages.union(marks), parts, screening.ask)
        return Candidates(mail.read(mail.delivered(asked, parts), parts, screening.answer, _PAIRS).distinct())
