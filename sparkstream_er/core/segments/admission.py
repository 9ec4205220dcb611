"""How a batch enters a window of segments. Every record that it changes gets a new id, in a new segment."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkstream_er.core.base.arrays import count_in_runs, distinct, find, is_in, to_numpy
from sparkstream_er.core.base.hashing import hash_strings
from sparkstream_er.core.base.names import search_names, source_runs
from sparkstream_er.core.base.schema import DELETED, FOREVER, MISSING, OK
from sparkstream_er.core.graph.clock import Clock
from sparkstream_er.core.graph.lists import Lists
from sparkstream_er.core.graph.window import Window, admit, ageing, in_sources
from sparkstream_er.core.records.records import Records
from sparkstream_er.core.segments import compaction, neighbors
from sparkstream_er.core.segments.lists import lists_of, naming, stored
from sparkstream_er.core.segments.runs import Part
from sparkstream_er.core.segments.segment import Held, bytes_for
from sparkstream_er.core.segments.window import Sealed


@dataclass(frozen=True)
class Admitted:
    """As `Admission`, with sorted ids in place of masks. All but `arrivals` are the shard's own."""

    window: Sealed
    arrivals: np.ndarray  # Those with new content.
    searching: np.ndarray  # Those that search the whole window.
    touched: np.ndarray
    deleted: np.ndarray
    returned: bool  # Whether an expired record has come again as it was, so that lists may have it already.
    set_aside: Records


@dataclass(frozen=True)
class _Moves:
    """The id that takes the place of each `old` one in the lists, or -1."""

    old: np.ndarray
    new: np.ndarray

    def of(self, ids: np.ndarray) -> np.ndarray:
        places = find(ids, self.old)
        return np.where(places < 0, ids, self.new[places])


def admitted(window: Sealed, batch: Records, clock: Clock) -> Admitted:
    """The window with the batch's winning versions, and with lists that no longer have what they replace."""
    settings = window.shard.settings
    old, ghosts = _named(window, batch)
    before = Window(old.records, old.stamp, window.ages(old.age), Lists.empty(len(old.ids)), window.clock)
    admission = admit(before, batch, settings)
    after, arrived = admission.window, admission.arrived
    records, rows = after.records, search_names(after.records.names, old.records.names)[0]
    changed = admission.touched.copy()
    changed[rows] |= (after.stamp[rows] != before.stamp) | (after.age[rows] != before.age)
    ids, live = window.next_id + np.cumsum(changed) - 1, records.status == OK

    reference = in_sources(records, settings.reference)
    age = np.where(
        live & reference, FOREVER, ageing(records.status, after.age, arrived, reference, clock, settings)[0]
    )
    names, runs = source_runs(records.names)
    sources = [*window.sources, *sorted(set(names) - set(window.sources))]
    source = np.repeat(np.array([sources.index(name) for name in names], np.int32), np.diff(runs))
    new = Held(records, ids, after.stamp, age, source).take(np.flatnonzero(changed))
    first_age = clock.newest if window.first_age == MISSING else window.first_age
    window = replace(window, sources=sources, first_age=first_age)
    window = _with(_without(window, old.take(np.flatnonzero(changed[rows]))), new)

    places, found = search_names(records.names, ghosts.records.names)
    found[found] = arrived[places[found]]
    places, same = places[found], ghosts.records.revision[found] == records.revision[places[found]]
    same &= live[places]
    moves = _Moves(
        np.append(old.ids[changed[rows]], ghosts.ids[found]),
        np.append(np.where(arrived, -1, ids)[rows[changed[rows]]], np.where(same, ids[places], -1)),
    )
    own = window.shard.owns(records)
    moved = np.sort(old.ids[(changed & ~arrived & own & live)[rows]])
    window, damaged, reopened = _repaired(window, moves, moved)
    return Admitted(
        window,
        ids[arrived & live],
        distinct(np.append(ids[own & arrived & live], reopened)),
        distinct(np.append(ids[own & admission.touched], damaged)),
        ids[own & arrived & (records.status == DELETED)],
        bool(same.any()),
        admission.set_aside,
    )


def _named(window: Sealed, batch: Records) -> tuple[Held, Held]:
    """The window's records with one of the batch's names, sorted by name; and the expired ones, without keys."""
    hashes, present, ghosts = distinct(hash_strings(batch.names)), [], []
    for segment in window.with_ghosts:
        rows = window.standing(segment, segment.named(hashes))
        held = window.present(segment, rows)
        if len(held):
            present.append(segment.take(held))
        if len(held) < len(rows):
            ghosts.append(segment.take(rows[~is_in(rows, held)], np.zeros(len(rows) - len(held), bool)))
    found = Held.joined(present)
    return found.take(_order(found.records.names)), Held.joined(ghosts)


def _order(names: pa.Array) -> np.ndarray:
    return to_numpy(pc.sort_indices(names)).astype(np.int64)


def _without(window: Sealed, gone: Held) -> Sealed:
    ids = np.sort(gone.ids)
    segments = [
        (name, replaced + len(segment.rows_of(ids)[0]))
        for (name, replaced), segment in zip(window.segments, window.opened, strict=True)
    ]
    return replace(
        window.counting(gone, -1), segments=segments, replaced=window.replaced.plus([Part({"keys": ids})])
    )


def _with(window: Sealed, new: Held) -> Sealed:
    count = -(-bytes_for(len(new.ids), len(new.records.key)) // compaction.SEGMENT_BYTES)
    pieces = [new] * count if count < 2 else map(new.take, np.array_split(np.arange(len(new.ids)), count))
    names = [window.shelf.add(piece.sealed(window.catalogue), shared=True) for piece in pieces]
    segments = [*window.segments, *((name, 0) for name in names)]
    return replace(window.counting(new, 1), segments=segments, next_id=window.next_id + len(new.ids))


def _repaired(window: Sealed, moves: _Moves, moved: np.ndarray) -> tuple[Sealed, np.ndarray, np.ndarray]:
    """The window with the moves made in its lists, the ids whose lists lost an entry, and those that must refill."""
    if not len(moves.old):
        return window, moves.old, moves.old
    owners = naming(window, moves.old)
    owners = distinct(np.append(owners[window.are_present(owners)], moved))
    damaged, reopened, repaired = [owners[:0]], [owners[:0]], {}
    for kind in ("lists", "representatives"):
        runs = getattr(window, kind)
        for old in np.split(owners, range(neighbors.LISTS, len(owners), neighbors.LISTS)):
            new = moves.of(old)
            order = np.argsort(new)
            ids, lists = new[order], lists_of(getattr(window, kind), old).take(order)
            target = moves.of(lists.target)
            lost = count_in_runs(target < 0, lists.lengths) > 0
            damaged.append(ids[lost])
            reopened.append(ids[lost & ((lists.lengths == window.shard.settings.top_n) | (kind != "lists"))])
            rows = np.flatnonzero(lists.lengths)
            runs = runs.plus([stored(ids[rows], replace(lists, target=target).where(target >= 0).take(rows))])
        repaired[kind] = runs
    return replace(window, **repaired), np.concatenate(damaged), np.concatenate(reopened)
