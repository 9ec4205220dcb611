"""A batch's new pairs, found in one segment after another. No more than a bounded number of them are held at once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sparkstream_er.core.base.arrays import run_starts
from sparkstream_er.core.graph.lists import Lists
from sparkstream_er.core.segments.lists import Offers, best, floors_of, lists_of, stored
from sparkstream_er.core.segments.queries import Queries
from sparkstream_er.core.segments.runs import Part
from sparkstream_er.core.segments.window import Sealed

# Offers are put into their lists once there are this many, for this many lists at most.
OFFERS, LISTS = 1_000_000, 100_000


def searched(window: Sealed, ids: np.ndarray) -> Iterator[Part]:
    """The lists that gain a neighbour when these sorted ids search the whole window."""
    for first in range(0, len(ids), LISTS):
        piece = ids[first : first + LISTS]
        lists, gained = _search(window, piece)
        yield stored(piece[gained], lists.take(np.flatnonzero(gained)))


def _search(window: Sealed, ids: np.ndarray) -> tuple[Lists, np.ndarray]:
    top_n, queries = window.shard.settings.top_n, Queries(window, window.take(ids), OFFERS)
    lists = known = lists_of(window.lists, ids)
    floors, gained = np.zeros(len(ids)), np.zeros(len(ids), bool)

    def offers() -> Iterator[Offers]:
        for segment in window.opened:
            visit, row = queries.visit(segment), 0
            while row < len(visit.rows):
                row, found = queries.offers(visit, row, floors, row_owns=False)
                yield found

    for some in _gathered(offers()):
        lists, more = best(window, lists, some.without(known, window.next_id), top_n)
        gained |= more
        full = np.flatnonzero(lists.lengths == top_n)
        floors[full] = lists.weight[lists.offsets[full + 1] - 1]
    return lists, gained


def offered(window: Sealed, arrivals: np.ndarray, searching: np.ndarray, returned: bool) -> Iterator[Part]:
    """The shard's lists, those that are `searching` aside, that gain one of the arrivals.

    A list can already have an arrival only if an expired record has `returned`.
    """
    if not len(arrivals):
        return
    top_n, queries = window.shard.settings.top_n, Queries(window, window.take(arrivals), OFFERS)

    def offers() -> Iterator[Offers]:
        for segment in window.opened:
            visit, row = queries.visit(segment, searching), 0
            floors = floors_of(window.lists, segment["ids"][visit.rows], top_n)
            while row < len(visit.rows):
                row, found = queries.offers(visit, row, floors, row_owns=True)
                yield found

    for some in _gathered(offers()):
        starts = np.flatnonzero(run_starts(some.owner))
        for first in range(0, len(starts), LISTS):
            piece = some[starts[first] : starts[first + LISTS] if first + LISTS < len(starts) else None]
            new = run_starts(piece.owner)
            ids, piece = piece.owner[new], replace(piece, owner=np.cumsum(new) - 1)
            known = lists_of(window.lists, ids)
            lists, gained = best(
                window, known, piece.without(known, window.next_id) if returned else piece, top_n
            )
            yield (
                stored(ids, lists)
                if gained.all()
                else stored(ids[gained], lists.take(np.flatnonzero(gained)))
            )


def _gathered(offers: Iterator[Offers]) -> Iterator[Offers]:
    waiting: list[Offers] = []
    for some in offers:
        waiting += [some] if len(some.owner) else []
        if sum(len(one.owner) for one in waiting) >= OFFERS:
            some, waiting = Offers.joined(waiting), []
            yield some
    if waiting:
        yield Offers.joined(waiting)
