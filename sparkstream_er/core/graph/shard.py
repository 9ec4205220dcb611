"""One shard's work: a batch of a stream, or all of static data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparkstream_er.core.base.arrays import offsets_of
from sparkstream_er.core.base.hashing import hash_strings
from sparkstream_er.core.base.schema import DELETED, OK
from sparkstream_er.core.blocking.attributes import Evidence
from sparkstream_er.core.blocking.statistics import Statistics
from sparkstream_er.core.graph.clock import Clock
from sparkstream_er.core.graph.kernel import Index
from sparkstream_er.core.graph.list_pruning import Step, kept
from sparkstream_er.core.graph.lists import Lists
from sparkstream_er.core.graph.representatives import Representatives
from sparkstream_er.core.graph.rows import CHUNK_ENTRIES, Rows, pieces
from sparkstream_er.core.graph.schemes import Collection
from sparkstream_er.core.graph.settings import Settings
from sparkstream_er.core.graph.window import Admission, Window, admit, ageing, expire, in_sources
from sparkstream_er.core.records.records import Records


@dataclass(frozen=True)
class Outcome:
    """What a batch gives. `updated` rows are for update mode and `final` ones for append mode."""

    window: Window
    updated: list[Rows]
    final: list[Rows]
    set_aside: Records


@dataclass(frozen=True)
class Shard:
    """The shard `number` of `settings.shards`."""

    settings: Settings
    number: int = 0
    statistics: Statistics | None = None

    def owns(self, records: Records) -> np.ndarray:
        """Which records' rows and lists are this shard's."""
        return self.owns_hashed(hash_strings(records.names), records.group)

    def owns_hashed(self, names: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """The same, from the hashes of their names and groups."""
        return names % (self.settings.shards_per_group or self.settings.shards) == self._places(groups)

    def share(self, batch: Records) -> Records:
        """A batch without the keys of other shards' groups. Every name stays: a delete need not say its group."""
        if self.settings.shards_per_group is None:
            return batch
        held = batch.take(np.arange(len(batch)), self._places(batch.group) < self.settings.shards_per_group)
        return replace(held.without_unused_keys(), position=batch.position)

    def _places(self, groups: np.ndarray) -> np.ndarray:
        """How many shards this one comes after the first shard of each group."""
        if self.settings.shards_per_group is None:
            return np.full(len(groups), self.number)
        return (self.number - groups % self.settings.shards) % self.settings.shards

    def static(self, batch: Records, steps: Sequence[Step] = ()) -> Iterator[Rows]:
        """This shard's rows of a static graph, pruned by `steps`, a piece at a time to spare memory."""
        admission = admit(Window(), batch, self.settings)
        del batch
        records = admission.window.records
        yield from self.rows_set_aside(admission.set_aside, 1)
        blocks = Collection.of(records, self.settings, self.statistics)
        own, everyone = np.flatnonzero(self.owns(records)), np.arange(len(records))
        crowds = Representatives(blocks) if self.settings.blocking.representatives else None
        threshold = None
        if steps and crowds is None:
            threshold, steps = steps[0]["threshold"], [{**steps[0], "threshold": None}, *steps[1:]]
        for rows, lists in search(blocks, own, everyone, admission.window.lists, threshold):
            if crowds is not None:
                lists = lists.plus(crowds.lists(rows))
            if steps:
                lists = lists.where(kept(lists.offsets, lists.weight, steps))
            yield Rows.of(records, rows, lists, blocks.usable_keys(rows), 1)

    def advance(self, window: Window, batch: Records, clock: Clock, finals: bool = True) -> Outcome:
        """Take in one batch of a stream, which moves it to `clock`. Two old records are never compared again."""
        admission = admit(window, batch, self.settings)
        records, evidence = admission.window.records, window.evidence
        if records.attribute is not None:
            arrivals = records.take(np.flatnonzero(admission.arrived))
            evidence, records = (
                (evidence or Evidence()).plus(Evidence.of(arrivals)),
                records.without_evidence(),
            )
        admission = replace(admission, window=replace(admission.window, records=records, evidence=evidence))
        focus = np.flatnonzero(admission.afresh)
        blocks = Collection.of(records, self.settings, self.statistics, evidence, focus)
        after, expired, updated, final = self.link(admission, blocks, self.owns(records), clock, finals)
        return Outcome(expire(after, expired), updated, final, admission.set_aside)

    def link(
        self, admission: Admission, blocks: Collection, own: np.ndarray, clock: Clock, finals: bool
    ) -> tuple[Window, np.ndarray, list[Rows], list[Rows]]:
        """The window with the batch's pairs in its `own` lists, the records that expire, and the rows of both modes."""
        before, records, version = admission.window, admission.window.records, admission.window.version + 1
        after, gained = self._gains(admission, blocks, own)
        reference = in_sources(records, self.settings.reference)
        age, expired = ageing(records.status, before.age, admission.arrived, reference, clock, self.settings)

        def rows_of(mask: np.ndarray, before: Window | None = None) -> Iterator[Rows]:
            """With `before`, a row is left out if pruning hides all that it has gained."""
            chosen = np.flatnonzero(own & mask)
            for run in pieces(chosen, after.lists.lengths[chosen]):
                lists = self._pruned(after.listed(run))
                if before is not None:
                    shown = admission.touched[run] | lists.differs_from(self._pruned(before.listed(run)))
                    run, lists = run[shown], lists.take(np.flatnonzero(shown))
                if len(run):
                    yield Rows.of(records, run, lists, blocks.usable_keys(run), version)

        set_aside = list(self.rows_set_aside(admission.set_aside, version))
        updated = rows_of(admission.touched | gained, before if self.settings.prune else None)
        ended = (expired & (records.status == OK)) | (admission.arrived & (records.status == DELETED))
        final = [*rows_of(ended), *set_aside] if finals else []
        return replace(after, age=age, clock=clock, version=version), expired, [*updated, *set_aside], final

    def _gains(self, admission: Admission, blocks: Collection, own: np.ndarray) -> tuple[Window, np.ndarray]:
        """The window with the new pairs, and whose lists they have changed."""
        window, arrived, afresh = admission.window, admission.arrived, admission.afresh
        live, lists, second = window.records.status == OK, window.lists, window.representatives
        changes, near, changed = [], blocks.near, np.zeros(len(live), bool)
        for queries, targets in ((own & afresh, live), (own & ~afresh, live & arrived)):
            for rows, found in search(blocks, near[queries[near]], near[targets[near]], lists):
                gained = np.flatnonzero(found.lengths)
                changes.append(
                    (rows[gained], Lists(offsets_of(found.lengths[gained]), found.target, found.weight))
                )
                changed[rows[gained]] = True
        lists = lists.updated(*changes) if changes else lists
        if second is not None and afresh.any():
            masks = own & afresh, own & live & ~afresh, live & arrived
            rows, found = Representatives(blocks).renewed(second, *map(np.flatnonzero, masks))
            second, changed[rows] = second.updated((rows, found)), True
        return replace(window, lists=lists, representatives=second), changed

    def _pruned(self, lists: Lists) -> Lists:
        return lists.heads(self.settings.prune) if self.settings.prune else lists

    def rows_set_aside(self, records: Records, version: int) -> Iterator[Rows]:
        """The rows of this shard's share of some records that were set aside."""
        own = np.flatnonzero(self.owns(records))
        for run in pieces(own, np.zeros(len(own), np.int64)):
            yield Rows.of(records, run, Lists.empty(len(run)), np.zeros(len(run), np.int32), version)


def search(
    blocks: Collection, queries: np.ndarray, targets: np.ndarray, known: Lists, threshold: str | None = None
) -> Iterator[tuple[np.ndarray, Lists]]:
    """The queries and their new lists, a piece at a time."""
    if not len(queries) or not len(targets):
        return
    wanted = (
        blocks.keys_of(queries) if len(queries) < len(targets) else np.ones(len(blocks.records.keys), bool)
    )
    index = Index(blocks.weighting, blocks.eligibility, targets, wanted, blocks.settings.top_n, threshold)
    while len(queries):
        done, lists = index.search(queries[:CHUNK_ENTRIES], known, CHUNK_ENTRIES)
        yield queries[:done], lists
        queries = queries[done:]
