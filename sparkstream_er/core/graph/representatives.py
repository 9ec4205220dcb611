"""Links that hold a large entity together.

Copies fill each other's lists, and enough of them get each other's keys purged. So a block with more records
than a list has room for, purged or not, draws a few of them by the hash of their names. Every record of the
block also lists the first of these that are its near copies. The same hash serves all blocks, so an entity's
records agree on their representatives.

Records whose keys are all purged have one more block: that of the records with the very same keys.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparkstream_er.core.base.arrays import distinct, find, offsets_of, owners
from sparkstream_er.core.base.constants import CROWDED_BLOCKS, DRAWN_RECORDS, NEAR_COPY_SHARE, REPRESENTATIVES
from sparkstream_er.core.base.hashing import hash_strings
from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.base.names import source_runs
from sparkstream_er.core.base.schema import FOREVER, MISSING
from sparkstream_er.core.graph.lists import SCALE, Lists
from sparkstream_er.core.graph.schemes import Collection
from sparkstream_er.core.graph.weights import weigh
from sparkstream_er.core.graph.window import GHOST

# Where each block's drawn records start, their rows in the order of the draw, and their `_sketches`.
Drawn = tuple[np.ndarray, np.ndarray, np.ndarray]


def luck_of(hashes: np.ndarray) -> np.ndarray:
    """From the hash of a record's name, a number below 1. It is drawn where its chance is above that."""
    return hashes.view(np.uint64) / 2.0**64


@compiled
def _contents(offsets: np.ndarray, key: np.ndarray, hashes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """A hash of each record's keys if they are all purged, and otherwise 0."""
    contents = np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(contents)):
        entry = offsets[row]
        while entry < offsets[row + 1] and not kept[key[entry]]:
            entry += 1
        if entry == offsets[row + 1]:
            for entry in range(offsets[row], offsets[row + 1]):
                contents[row] += hashes[key[entry]]
    return contents


@compiled
def _draw(rows: np.ndarray, luck: np.ndarray, memberships: tuple, chance: np.ndarray) -> np.ndarray:
    """`block << 32 | row` wherever one of these rows is drawn."""
    offsets, key, content = memberships
    drawn = []
    for row in rows:
        for entry in range(offsets[row] - (content[row] >= 0), offsets[row + 1]):
            block = np.int64(content[row] if entry < offsets[row] else key[entry])
            if luck[row] < chance[block]:
                drawn.append(block << 32 | row)
    return np.array(drawn, np.int64)


@compiled
def _sketches(offsets: np.ndarray, key: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each row, 256 bits of which each of its keys sets one. They rule out most records without a visit."""
    sketches = np.zeros((len(rows), 4), np.int64)
    for place, row in enumerate(rows):
        for entry in range(offsets[row], offsets[row + 1]):
            sketches[place, key[entry] >> 6 & 3] |= 1 << (key[entry] & 63)
    return sketches


@compiled
def _meet(
    queries: np.ndarray, memberships: tuple, crowded: np.ndarray, drawn: Drawn, eligibility: tuple
) -> np.ndarray:
    """`query << 32 | representative`, each once."""
    offsets, key, content = memberships
    starts, members, sketches = drawn
    source, range_offsets, ranges, time, window = eligibility
    # The last query that each record was compared with, plus one; negative if they are no near copies.
    judged = np.zeros(len(content), np.int32)
    pairs = []
    for query in queries:
        first, end, looked = offsets[query], offsets[query + 1], 0
        for entry in range(first - (content[query] >= 0), end):
            block = content[query] if entry < first else key[entry]
            if not crowded[block]:
                continue
            listed = 0
            for place in range(starts[block], starts[block + 1]):
                other = members[place]
                allowed = False
                for bound in range(range_offsets[source[query]], range_offsets[source[query] + 1], 2):
                    allowed |= ranges[bound] <= other < ranges[bound + 1]
                if not allowed or other == query:
                    continue
                at_most = 0
                for mine in range(np.uint64(first), np.uint64(end)):
                    at_most += sketches[place, np.uint64(key[mine] >> 6 & 3)] >> (key[mine] & 63) & 1
                if at_most < NEAR_COPY_SHARE * (end - first):
                    continue
                timed = window != FOREVER and time[query] != MISSING and time[other] != MISSING
                if timed and abs(time[other] - time[query]) > window:
                    continue
                if abs(judged[other]) != query + 1:
                    own, theirs, stop, shared = first, offsets[other], offsets[other + 1], 0
                    needed = NEAR_COPY_SHARE * max(end - first, stop - theirs)
                    while own < end and theirs < stop:
                        a, b = key[np.uint64(own)], key[np.uint64(theirs)]
                        shared, own, theirs = shared + (a == b), own + (a <= b), theirs + (b <= a)
                    judged[other] = query + 1 if shared >= needed else -query - 1
                    if shared >= needed:
                        pairs.append(query << 32 | other)
                listed += judged[other] > 0
                if listed == REPRESENTATIVES:
                    break
            looked += entry >= first
            if looked == CROWDED_BLOCKS:
                break
    return np.array(pairs, np.int64)


@compiled
def _products(offsets: np.ndarray, key: np.ndarray, value: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each pair, the sum over its shared keys of the product of the two values."""
    sums = np.zeros(len(pairs))
    for pair in range(len(pairs)):
        row, other = pairs[pair] >> 32, pairs[pair] & 0xFFFFFFFF
        mine, theirs = offsets[row], offsets[other]
        while mine < offsets[row + 1] and theirs < offsets[other + 1]:
            a, b = key[mine], key[theirs]
            if a == b:
                sums[pair] += value[mine] * value[theirs]
            mine, theirs = mine + (a <= b), theirs + (b <= a)
    return sums


@dataclass(frozen=True)
class Representatives:
    """The crowded blocks of a collection. Those of equal contents are numbered after those of the keys."""

    blocks: Collection

    def lists(self, rows: np.ndarray) -> Lists:
        """The representatives of these rows, which ascend."""
        pairs = self._pairs(rows, self._everyone_drawn)
        return _as_lists(rows, pairs, self._weights(pairs))

    def renewed(
        self, known: Lists, afresh: np.ndarray, others: np.ndarray, arrived: np.ndarray
    ) -> tuple[np.ndarray, Lists]:
        """The rows whose representatives change in a batch, and their new lists.

        The rows `afresh` search again, and so do those `others` that find one among the rows that `arrived`.
        A known pair keeps its weight, and stays when its representative has expired.
        """
        rows = distinct(np.append(afresh, self.finding(others, arrived)))
        before = known.take(rows)
        old = rows[owners(before.offsets)] << 32 | before.target
        found = self._pairs(rows, self._drawn(np.arange(len(known.lengths)), self.blocks.keys_of(rows)))
        gained = found[find(found, old) < 0]
        stays = (find(old, found) >= 0) | (self.blocks.records.status[before.target] == GHOST)
        changed = distinct(np.append(gained, old[~stays]) >> 32)
        stays &= find(old >> 32, changed) >= 0
        weights = np.append(before.weight[stays], self._weights(gained))
        return changed, _as_lists(changed, np.append(old[stays], gained), weights)

    def finding(self, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Those of the rows that have a representative `among` these, once for each."""
        return self._pairs(rows, self._drawn(among)) >> 32

    def key_chances(self) -> np.ndarray:
        """The chance of being drawn in each key's block: a row for the catalogue's records, and one for others."""
        return np.array([self._chances[part][1][: len(self.blocks.counts)] for part in (0, -1)])

    def keys_drawing(self, rows: np.ndarray) -> np.ndarray:
        """Which keys' blocks draw one of these rows."""
        return np.diff(self._drawn(rows)[0])[: len(self.blocks.counts)] > 0

    def first_of_contents(self) -> np.ndarray:
        """Which records have only purged keys, and are the first with those."""
        content = self._memberships[2]
        rows, first = np.flatnonzero(content >= 0), np.zeros(len(content), bool)
        first[rows[content[rows] - len(self.blocks.counts) == np.arange(len(rows))]] = True
        return first

    @cached_property
    def _memberships(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each record's keys, and its block of equal contents or -1."""
        blocks, records = self.blocks, self.blocks.records
        contents = _contents(blocks.offsets, records.key, records.keys, blocks.kept)
        content, rows = np.full(len(records), -1, np.int32), np.flatnonzero(contents)
        content[rows] = len(records.keys) + find(contents[rows], contents[rows])
        return blocks.offsets, records.key, content

    @cached_property
    def _sizes(self) -> np.ndarray:
        content = self._memberships[2]
        return np.append(self.blocks.counts, np.bincount(content[content >= 0] - len(self.blocks.counts)))

    @cached_property
    def _crowded(self) -> np.ndarray:
        crowded = ~self.blocks.kept | (self.blocks.counts > (self.blocks.settings.top_n or np.inf))
        return np.append(crowded, self._sizes[len(crowded) :] > 1)

    @cached_property
    def _luck(self) -> np.ndarray:
        return luck_of(hash_strings(self.blocks.records.names))

    @cached_property
    def _chances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Parts of the rows, as masks, and their chance of being drawn in each block.

        A catalogue that others are linked to has a draw of its own, or its one record would drown among them.
        """
        settings, (_, key, content) = self.blocks.settings, self._memberships
        sources, runs = source_runs(self.blocks.records.names)
        apart = [name in settings.catalogue for name in sources]
        catalogue = np.repeat(np.array(apart, bool), np.diff(runs))
        parts = [(~catalogue, self._sizes)]
        if catalogue.any() or self.blocks.catalogue_counts is not None:
            held = np.append(self.blocks.entries(key, np.flatnonzero(catalogue)), content[catalogue])
            own = np.bincount(held[held >= 0], minlength=len(self._sizes))
            if self.blocks.catalogue_counts is not None:
                own[: len(self.blocks.counts)] = self.blocks.catalogue_counts
            parts = [(catalogue, own), (~catalogue, self._sizes - own)]
        return [
            (mask, np.float32(DRAWN_RECORDS) * self._crowded / np.maximum(sizes, 1).astype(np.float32))
            for mask, sizes in parts
        ]

    def _drawn(self, rows: np.ndarray, wanted: np.ndarray | None = None) -> Drawn:
        """Those drawn among these rows. Of the keys' blocks, only the `wanted` are needed."""
        found = np.concatenate(
            [_draw(rows[mask[rows]], self._luck, self._memberships, chance) for mask, chance in self._chances]
        )
        if wanted is not None:
            found = found[np.append(wanted, np.ones(len(self._sizes) - len(wanted), bool))[found >> 32]]
        block, row = found >> 32, found & 0xFFFFFFFF
        order = np.argsort(block << 32 | (self._luck[row] * 2**31).astype(np.int64), kind="stable")
        starts, row = offsets_of(np.bincount(block, minlength=len(self._sizes))), row[order]
        return starts, row, _sketches(*self._memberships[:2], row)

    @cached_property
    def _everyone_drawn(self) -> Drawn:
        return self._drawn(np.arange(len(self.blocks.records)))

    def _pairs(self, rows: np.ndarray, drawn: Drawn) -> np.ndarray:
        who = self.blocks.eligibility
        eligibility = (who.source, who.range_offsets, who.ranges, who.time, who.window)
        return _meet(rows, self._memberships, self._crowded, drawn, eligibility)

    def _weights(self, pairs: np.ndarray) -> np.ndarray:
        """As if no key were purged. A scheme other than TF-IDF and CBS gives way to the overlap."""
        if not len(pairs):
            return np.empty(0)
        blocks, scheme, ends = self.blocks, self.blocks.settings.weight, (pairs >> 32, pairs & 0xFFFFFFFF)
        every_key = np.ones(len(blocks.counts), bool)
        weighting = weigh(
            blocks.records, scheme, blocks.counts, every_key, blocks.statistics, distinct(np.append(*ends))
        )
        weight = _products(weighting.offsets, weighting.key, weighting.value, pairs)
        if scheme not in ("tfidf", "cbs"):
            weight /= np.maximum(*(weighting.size[end] for end in ends))
        return np.rint(weight * SCALE) / SCALE


def _as_lists(rows: np.ndarray, pairs: np.ndarray, weight: np.ndarray) -> Lists:
    return Lists.of(len(rows), np.searchsorted(rows, pairs >> 32), pairs.astype(np.int32), weight)
