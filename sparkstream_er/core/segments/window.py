"""A window of segments as one shard sees it, and the questions that a batch asks of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from sparkstream_er.core.base.arrays import distinct, find, take_runs
from sparkstream_er.core.base.schema import MISSING, OK
from sparkstream_er.core.blocking.keys import key_hashes
from sparkstream_er.core.blocking.statistics import Statistics
from sparkstream_er.core.graph.attribute_selection import Keyed
from sparkstream_er.core.graph.clock import Clock
from sparkstream_er.core.graph.schemes import Collection
from sparkstream_er.core.graph.shard import Shard
from sparkstream_er.core.segments.runs import Part, Runs
from sparkstream_er.core.segments.segment import Held, Segment
from sparkstream_er.core.segments.shelf import Shelf


@dataclass(frozen=True)
class Sealed:
    """The shards share the `segments`, the `counts` of keys and groups, and the ids of `replaced` versions.

    The `lists`, the `representatives` and the `ghosts` are this shard's own. Its ghosts are expired records that the
    segments have dropped while its lists still named them.
    """

    shard: Shard
    shelf: Shelf
    counts: Runs
    replaced: Runs
    lists: Runs
    representatives: Runs
    # Each one's name, and how many of its records have been replaced.
    segments: Sequence[tuple[str, int]] = ()
    ghosts: str | None = None
    sources: Sequence[str] = ()
    clock: Clock = field(default_factory=Clock)
    version: int = 0
    size: int = 0  # The number of records, deleted and expired ones aside.
    next_id: int = 0
    # Records of a lower age than the horizon have expired, unless they are of this batch, from `fresh` on.
    horizon: int = MISSING
    fresh: int = 0
    # The age of records that came with none before the clock was set.
    first_age: int = MISSING

    @cached_property
    def opened(self) -> list[Segment]:
        """The segments, by ascending ids."""
        return [Segment(self.shelf.open(name), replaced) for name, replaced in self.segments]

    @cached_property
    def with_ghosts(self) -> list[Segment]:
        """The segments, and the shard's ghosts as one more."""
        return [*self.opened, *([Segment(self.shelf.open(self.ghosts))] if self.ghosts else [])]

    @cached_property
    def catalogue(self) -> np.ndarray:
        """Which sources others are linked to."""
        return np.array([name in self.shard.settings.catalogue for name in self.sources], bool)

    def ages(self, stored: np.ndarray) -> np.ndarray:
        """The ages that these stored ones stand for."""
        return np.where(stored == MISSING, self.first_age, stored)

    def older(self, segment: Segment, age: int) -> int:
        """How many of its records are older than this."""
        ages = segment["sorted_ages"]
        count = int(ages.searchsorted(age))
        return count - int(ages.searchsorted(MISSING, "right")) if count and self.first_age >= age else count

    def standing(self, segment: Segment, rows: np.ndarray) -> np.ndarray:
        """Those of the ascending rows that no later version has replaced."""
        return rows[~self.replaced.has(segment["ids"][rows])] if segment.replaced else rows

    def present(self, segment: Segment, rows: np.ndarray) -> np.ndarray:
        """Those of the ascending rows that stand and have not expired."""
        if self.older(segment, self.horizon):
            rows = rows[
                (self.ages(segment["age"][rows]) >= self.horizon) | (segment["ids"][rows] >= self.fresh)
            ]
        return self.standing(segment, rows)

    def own(self, segment: Segment, rows: np.ndarray) -> np.ndarray:
        """Those of the rows whose lists are this shard's."""
        grouped = self.shard.settings.shards_per_group is not None
        return rows[
            self.shard.owns_hashed(segment["hashes"][rows], segment["group"][rows] if grouped else rows)
        ]

    def places(self, ids: np.ndarray) -> Iterator[tuple[np.ndarray, Segment, np.ndarray]]:
        """For sorted ids: the positions of some, the segment that has them, and their rows there."""
        for segment in self.with_ghosts:
            found, rows = segment.rows_of(ids)
            if len(found):
                yield found, segment, rows

    def are_present(self, ids: np.ndarray) -> np.ndarray:
        """Which of the sorted, distinct ids are of records that stand and have not expired."""
        found = np.zeros(len(ids), bool)
        for places, segment, rows in self.places(ids):
            found[places[rows.searchsorted(self.present(segment, rows))]] = True
        return found

    def take(self, ids: np.ndarray, keyed: np.ndarray | None = None) -> Held:
        """The records of sorted ids. Where `keyed` is false, a record has no keys."""
        held = Held.joined(
            [
                segment.take(rows, None if keyed is None else keyed[at])
                for at, segment, rows in self.places(ids)
            ]
        )
        return held if np.array_equal(held.ids, ids) else held.take(np.argsort(held.ids))

    def names(self, ids: np.ndarray) -> tuple[pa.Array, np.ndarray]:
        """The names and the revisions of sorted, distinct ids."""
        names, revisions, order = [pa.array([], pa.large_string())], np.empty(len(ids), np.int64), [ids[:0]]
        for places, segment, rows in self.places(ids):
            names.append(segment.records.names.take(rows))
            revisions[places] = segment["revision"][rows]
            order.append(places)
        joined = pa.concat_arrays(names)
        return joined.take(
            np.argsort(np.concatenate(order), kind="stable")
        ) if self.ghosts else joined, revisions

    def block_sizes(self, keys: np.ndarray) -> np.ndarray:
        """The size of the block of each of the sorted keys."""
        statistics = self.shard.statistics
        return self.counts.values(keys, "all") if statistics is None else statistics.of(keys)

    def group_sizes(self, groups: np.ndarray) -> np.ndarray:
        """The number of records in each of these groups."""
        each = distinct(groups) if groups.any() else groups[:1]
        keys = _keys_of(each)
        order, sizes = np.argsort(keys), np.empty(len(each))
        sizes[order] = np.maximum(self.block_sizes(keys[order]), 1)
        return sizes[find(groups, each)] if len(each) > 1 else np.repeat(sizes, len(groups))

    def blocks(self, held: Held) -> Collection:
        """The blocks of some records, with the counts of the whole window."""
        records, settings, catalogue = held.records, self.shard.settings, None
        keys = np.sort(_keys_of(distinct(records.group)))
        keys = np.insert(records.keys, records.keys.searchsorted(keys), keys)
        if settings.blocking.representatives and settings.catalogue:
            catalogue = self.counts.values(records.keys, "catalogue")
        return Collection(Keyed(records), settings, Statistics(keys, self.block_sizes(keys)), None, catalogue)

    def counting(self, held: Held, sign: int) -> "Sealed":
        """The window with these records added to its counts, or taken from them."""
        records = held.records
        groups, sizes = np.unique(records.group[records.status == OK], return_counts=True)
        order = np.argsort(_keys_of(groups))
        groups, sizes = _keys_of(groups)[order], sizes[order]
        places = records.keys.searchsorted(groups)
        keys, changes = np.insert(records.keys, places, groups), {}
        changes["all"] = np.insert(records.key_counts(), places, sizes)
        if self.shard.settings.blocking.representatives and self.shard.settings.catalogue:
            rows = np.flatnonzero(self.catalogue[held.source])
            entries = take_runs(
                records.key, (np.cumsum(records.size) - records.size)[rows], records.size[rows]
            )
            changes["catalogue"] = np.insert(np.bincount(entries, minlength=len(records.keys)), places, 0)
        counts = {name: self.counts.values(keys, name) + sign * change for name, change in changes.items()}
        size = self.size + sign * int(sizes.sum())
        return replace(self, counts=self.counts.plus([Part({"keys": keys, **counts})]), size=size)


def _keys_of(groups: np.ndarray) -> np.ndarray:
    """The empty key of each group, under which its records are counted."""
    return key_hashes(pa.nulls(len(groups), pa.string()), groups)
