"""The graph's rows of some ids, read from a window of segments a chunk at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sparkstream_er.core.base.arrays import count_in_runs, distinct, find, is_in, owners, take_runs
from sparkstream_er.core.graph.lists import Lists
from sparkstream_er.core.graph.rows import CHUNK_ENTRIES, Rows, pieces
from sparkstream_er.core.segments.lists import Offers, best, lists_of
from sparkstream_er.core.segments.window import Sealed

# The length to expect of a list that has no limit.
_LONG = 200


def rows_of(
    window: Sealed, ids: np.ndarray, before: Sealed | None = None, touched: np.ndarray | None = None
) -> Iterator[Rows]:
    """With `before`, a row that is not `touched` is left out if pruning hides all that it has gained."""
    count = max(CHUNK_ENTRIES // (window.shard.settings.top_n or _LONG), 1)
    for first in range(0, len(ids), count):
        piece = ids[first : first + count]
        lists = _shown(window, piece)
        if before is not None and touched is not None:
            shown = np.flatnonzero(is_in(piece, touched) | lists.differs_from(_shown(before, piece)))
            piece, lists = piece[shown], lists.take(shown)
        for rows in pieces(np.arange(len(piece)), lists.lengths):
            yield _rows(window, piece[rows], lists if len(rows) == len(piece) else lists.take(rows))


def _shown(window: Sealed, ids: np.ndarray) -> Lists:
    lists, second = lists_of(window.lists, ids), lists_of(window.representatives, ids)
    if len(second.target):
        offers = Offers(owners(second.offsets).astype(np.int64), second.target, second.weight)
        lists = best(window, lists, offers.without(lists, window.next_id), None)[0]
    prune = window.shard.settings.prune
    return lists.heads(prune) if prune else lists


def _rows(window: Sealed, ids: np.ndarray, lists: Lists) -> Rows:
    named = distinct(np.append(ids, lists.target))
    columns = {name: np.empty(len(ids), kind) for name, kind in _COLUMNS.items()}
    usable = np.empty(len(ids), np.int32)
    for places, segment, rows in window.places(ids):
        for name, values in columns.items():
            values[places] = segment[name][rows]
        usable[places] = size = segment["size"][rows]
        if limit := window.shard.settings.blocking.max_block_size:
            entries = take_runs(segment["key"], segment["offsets"][rows], size)
            kept = np.zeros(len(segment["keys"]), bool)
            kept[entries] = True
            used = np.flatnonzero(kept)
            kept[used] = window.block_sizes(segment["keys"][used]) <= limit
            usable[places] = count_in_runs(kept[entries], size)
    places = find(np.append(ids, lists.target), named)
    return Rows(
        *window.names(named),
        row=places[: len(ids)],
        **columns,
        usable_keys=usable,
        lists=replace(lists, target=places[len(ids) :]),
        version=window.version,
        in_order=False,
    )


_COLUMNS = {"status": np.int8, "time": np.int64, "sequence": np.int64}
