"""The representatives of a batch. The blocks give its possible near copies, and the usual rule runs on those."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from sparkstream_er.core.base.arrays import distinct, find, is_in, owners, run_starts, to_numpy
from sparkstream_er.core.base.constants import NEAR_COPY_SHARE
from sparkstream_er.core.base.hashing import hash_strings
from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.blocking.inversion import invert
from sparkstream_er.core.graph.representatives import Representatives, luck_of
from sparkstream_er.core.graph.schemes import Collection
from sparkstream_er.core.graph.window import GHOST
from sparkstream_er.core.segments import neighbors
from sparkstream_er.core.segments.lists import lists_of, stored
from sparkstream_er.core.segments.runs import Part, locate
from sparkstream_er.core.segments.segment import Held
from sparkstream_er.core.segments.window import Sealed

_EVERYONE = 2.0


@compiled
def _mark_near(blocks: tuple, segment: tuple, queries: tuple, rules: tuple, found: np.ndarray) -> None:
    """Mark the rows that a block draws and that share enough of their keys with one of its queries."""
    theirs, ours = blocks
    starts, members, offsets, key, hashes, source, slots = segment
    their_starts, their_members, their_offsets, their_key = queries
    chances, catalogue, share, shards, shard = rules
    holder = np.full(len(their_starts), -1, np.int32)
    for number in range(len(ours)):
        block, first, end = theirs[number], starts[ours[number]], starts[ours[number] + 1]
        if their_starts[block] == their_starts[block + 1]:
            continue
        split, high = first, end
        while split < high and catalogue[source[members[split]]]:
            middle = (split + high) // 2
            split, high = (middle + 1, high) if catalogue[source[members[middle]]] else (split, middle)
        for part, (low, high) in enumerate(((first, split), (split, end))):
            for row in members[low:high]:
                if np.uint64(hashes[row]) / 2.0**64 >= chances[part, block]:
                    break
                if found[row] or hashes[row] % shards != shard:
                    continue
                size, hits = offsets[row + 1] - offsets[row], 0
                for entry in range(offsets[row], offsets[row + 1]):
                    holder[slots[key[entry]]] = row
                    hits += slots[key[entry]] >= 0
                if hits < share * size:
                    continue
                for query in their_members[their_starts[block] : their_starts[block + 1]]:
                    shared = 0
                    for entry in range(np.uint64(their_offsets[query]), np.uint64(their_offsets[query + 1])):
                        shared += holder[np.uint32(their_key[entry])] == row
                    if shared >= share * max(size, their_offsets[query + 1] - their_offsets[query]):
                        found[row] = True
                        break


def _near(
    window: Sealed, blocks: Collection, entries: np.ndarray, chances: np.ndarray, share: float, own: bool
) -> np.ndarray:
    """The ids that the blocks of these `entries` draw, and that have that `share` of keys in common with its record."""
    records, settings, found = blocks.records, window.shard.settings, [np.empty(0, np.int64)]
    everyone, every_key = np.arange(len(records)), np.ones(len(records.keys), bool)
    starts, members, _ = invert(blocks.offsets, records.key, entries.astype(float), everyone, every_key)
    mine = (settings.shards, window.shard.number) if own and settings.shards_per_group is None else (1, 0)
    rules = (chances.astype(np.float32), window.catalogue, share, *mine)
    for segment in window.opened if len(members) else ():
        theirs, ours = locate(records.keys, segment["keys"])
        slots, marked = np.full(len(segment["keys"]), -1, np.int32), np.zeros(len(segment), bool)
        slots[ours] = theirs
        columns = (segment[name] for name in ("starts", "members", "offsets", "key", "hashes", "source"))
        _mark_near(
            (theirs, ours), (*columns, slots), (starts, members, blocks.offsets, records.key), rules, marked
        )
        rows = window.present(segment, np.flatnonzero(marked))
        found.append(segment["ids"][window.own(segment, rows) if own else rows])
    return np.concatenate(found)


def _exact(window: Sealed, blocks: Collection, own: bool) -> np.ndarray:
    """The ids with the very keys of a record whose keys are all purged. The smallest of its blocks has them all."""
    records, entries = blocks.records, np.zeros(len(blocks.records.key), bool)
    owner = owners(blocks.offsets)
    theirs = np.flatnonzero(Representatives(blocks).first_of_contents()[owner])
    theirs = theirs[np.lexsort((blocks.counts[records.key[theirs]], owner[theirs]))]
    entries[theirs[run_starts(owner[theirs])]] = True
    return _near(window, blocks, entries, np.full((2, len(records.keys)), _EVERYONE), 1.0, own)


def _by_name(window: Sealed, ids: np.ndarray, keyed: np.ndarray | None = None) -> Held:
    held = window.take(ids, keyed)
    return held.take(to_numpy(pc.sort_indices(held.records.names)).astype(np.int64))


def _finding(window: Sealed, arrivals: np.ndarray) -> np.ndarray:
    """The shard's records that may have an arrival as a representative."""
    held = _by_name(window, arrivals)
    blocks, records = window.blocks(held), held.records
    owner, part = owners(blocks.offsets), (~window.catalogue[held.source]).astype(np.int8)
    chances = Representatives(blocks).key_chances()[part[owner], records.key]
    drawn = luck_of(hash_strings(records.names))[owner] < chances
    everyone = np.full((2, len(records.keys)), _EVERYONE)
    return np.append(
        _near(window, blocks, drawn, everyone, NEAR_COPY_SHARE, True), _exact(window, blocks, True)
    )


def renewed(window: Sealed, arrivals: np.ndarray, searching: np.ndarray) -> Iterator[Part]:
    """The shard's second lists that change. Those that are `searching` are made afresh."""
    pieces = (arrivals[at : at + neighbors.LISTS] for at in range(0, len(arrivals), neighbors.LISTS))
    ids = distinct(np.concatenate([searching, *(_finding(window, piece) for piece in pieces)]))
    for first in range(0, len(ids), neighbors.LISTS):
        yield _renewed(window, ids[first : first + neighbors.LISTS], arrivals, searching)


def _renewed(window: Sealed, ids: np.ndarray, arrivals: np.ndarray, searching: np.ndarray) -> Part:
    blocks, known = window.blocks(_by_name(window, ids)), lists_of(window.representatives, ids)
    chances = Representatives(blocks).key_chances()
    crowded = chances.max(axis=0)[blocks.records.key] > 0
    partners = _near(window, blocks, crowded, chances, NEAR_COPY_SHARE, False), _exact(window, blocks, False)
    everyone = distinct(np.concatenate([ids, *partners, known.target]))
    present = window.are_present(everyone)
    held = _by_name(window, everyone, present)
    status = np.where(present[everyone.searchsorted(held.ids)], held.records.status, GHOST).astype(np.int8)
    held = replace(held, records=replace(held.records, status=status))

    own, afresh = find(held.ids, ids), is_in(held.ids, searching)
    known = known.take(own)
    rows, lists = Representatives(window.blocks(held)).renewed(
        replace(known, target=find(known.target, held.ids)),
        np.flatnonzero((own >= 0) & afresh),
        np.flatnonzero((own >= 0) & ~afresh),
        np.flatnonzero(is_in(held.ids, arrivals)),
    )
    order = np.argsort(held.ids[rows])
    lists = lists.take(order)
    return stored(held.ids[rows[order]], replace(lists, target=held.ids[lists.target]))
