"""Some records as an index, through which the rows of one segment after another find them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.base.schema import FOREVER, MISSING
from sparkstream_er.core.blocking.inversion import invert
from sparkstream_er.core.graph import formulas
from sparkstream_er.core.graph.lists import SCALE
from sparkstream_er.core.graph.weights import DAMPED
from sparkstream_er.core.segments.lists import Offers
from sparkstream_er.core.segments.runs import locate
from sparkstream_er.core.segments.segment import Held, Segment
from sparkstream_er.core.segments.window import Sealed


@compiled
def _sources_sought(starts: np.ndarray, members: np.ndarray, sought: np.ndarray) -> np.ndarray:
    masks = np.zeros(len(starts) - 1, np.int64)
    for block in range(len(masks)):
        for member in members[starts[block] : starts[block + 1]]:
            masks[block] |= sought[member]
    return masks


@compiled
def _mark_members(
    blocks: np.ndarray, masks: np.ndarray, index: tuple, source: np.ndarray, found: np.ndarray
) -> None:
    starts, members = index
    for number, block in enumerate(blocks):
        for posting in range(np.uint64(starts[block]), np.uint64(starts[block + 1])):
            row = np.uint32(members[posting])
            found[row] |= masks[number] >> (source[row] & 63) & 1


@compiled
def _mark_keys(
    offsets: np.ndarray, key: np.ndarray, rows: np.ndarray, marks: np.ndarray, found: np.ndarray
) -> None:
    for number, row in enumerate(rows):
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            found[np.uint32(key[entry])] = marks[number]


@compiled
def _weigh(
    rows: np.ndarray,
    segment: tuple,
    queries: tuple,
    rules: tuple,
    floors: np.ndarray,
    scratch: tuple,
    found: tuple,
) -> tuple[int, int]:
    """Offer each pair that reaches its owner's floor. Gives how many rows fitted into `found`, and their offers."""
    offsets, key, repeats, ids, source, time, idf, slots = segment
    starts, members, values, their_ids, their_source, their_time, their_size = queries
    damped, compares, timeless, window, over_larger, row_owns = rules
    sums, met = scratch
    owner, target, weights = found
    used = 0
    for number, row in enumerate(rows):
        if used + len(their_ids) > len(owner):
            return number, used
        first, end, length, count = np.uint64(offsets[row]), np.uint64(offsets[row + 1]), 0.0, 0
        if len(idf):
            for entry in range(first, end):
                value = damped[repeats[entry]] * idf[np.uint32(key[entry])]
                length += value * value
            length = np.sqrt(length)
        # As in the kernel of a whole window, keys are summed in the order of their hashes.
        for entry in range(first, end):
            slot = slots[np.uint32(key[entry])]
            if slot < 0:
                continue
            mine = damped[repeats[entry]] * idf[np.uint32(key[entry])] / length if len(idf) else 1.0
            for posting in range(np.uint64(starts[slot]), np.uint64(starts[slot + 1])):
                query = np.uint32(members[posting])
                met[np.uint64(count)], before = query, sums[query]
                count += before == 0
                sums[query] = before + mine * values[posting]
        timed = window != FOREVER and not timeless[source[row]] and time[row] != MISSING
        for place in range(count):
            query = met[place]
            weight, sums[query] = sums[query], 0
            if over_larger:
                weight /= max(float(end - first), their_size[query])
            floor = floors[number] if row_owns else floors[query]
            if weight < floor - 1 / SCALE or not compares[source[row], their_source[query]]:
                continue
            if timed and their_time[query] != MISSING and abs(time[row] - their_time[query]) > window:
                continue
            weight = np.rint(weight * SCALE) / SCALE
            if weight >= floor and their_ids[query] != ids[row]:
                owner[used], target[used] = (
                    (ids[row], their_ids[query]) if row_owns else (np.int64(query), ids[row])
                )
                weights[used] = weight
                used += 1
    return len(rows), used


@dataclass(frozen=True)
class Visit:
    """Some rows of a segment, with the IDF of their keys and each key's block in the queries' index, or -1."""

    segment: Segment
    rows: np.ndarray
    idf: np.ndarray
    slots: np.ndarray


class Queries:
    """`held` must be records that stand."""

    def __init__(self, window: Sealed, held: Held, room: int) -> None:
        """One call of `offers` makes about `room` offers."""
        settings, blocks, count = window.shard.settings, window.blocks(held), len(held.ids)
        weighting, self._window, self.ids = blocks.weighting, window, held.ids
        index = invert(weighting.offsets, weighting.key, weighting.value, np.arange(count), blocks.kept)
        self._index, self._keys = index, held.records.keys
        sources, self._source = np.unique(held.source, return_inverse=True)
        self._compares = np.array(
            [
                [settings.blocking.compares(name, window.sources[other]) for other in sources]
                for name in window.sources
            ]
        )
        timeless = np.array([name in settings.reference for name in window.sources])
        time = np.where(timeless[held.source], MISSING, held.records.time)
        self._queries = (*index, np.array(held.ids), self._source, time, weighting.size)
        span = FOREVER if settings.window is None else settings.window
        self._rules = (DAMPED, self._compares, timeless, span, weighting.finish == formulas.OVER_LARGER)
        self._scratch = (np.zeros(count), np.empty(count + 1, np.uint32))
        self._found = (
            np.empty(room + count, np.int64),
            np.empty(room + count, np.int64),
            np.empty(room + count),
        )

    @cached_property
    def _sought(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The blocks that have a partner to find, their keys, and a bit for each source that it may be of."""
        bits = np.left_shift(1, np.arange(len(self._compares)) & 63)
        sought = np.bitwise_or.reduce(self._compares * bits[:, None], axis=0)[self._source]
        masks = _sources_sought(self._index[0][:-1], self._index[1], sought)
        blocks = np.flatnonzero(masks)
        return blocks, self._keys[blocks], masks[blocks]

    def visit(self, segment: Segment, older: np.ndarray | None = None) -> Visit:
        """The segment's records that share a block with a query. With `older`, the shard's own except those ids."""
        window, (blocks, keys, masks) = self._window, self._sought
        found, places = locate(keys, segment["keys"])
        marked = np.zeros(len(segment), np.uint8)
        _mark_members(
            places, masks[found], (segment["starts"], segment["members"]), segment["source"], marked
        )
        if older is not None:
            marked[segment.rows_of(older)[1]] = 0
        rows = np.flatnonzero(marked.view(bool))
        rows = window.present(segment, rows if older is None else window.own(segment, rows))
        slots = np.full(len(segment["keys"]) if len(rows) else 0, -1, np.int32)
        if len(rows):
            slots[places] = blocks[found]
        return Visit(segment, rows, self._idf(segment, rows), slots)

    def _idf(self, segment: Segment, rows: np.ndarray) -> np.ndarray:
        window = self._window
        if window.shard.settings.weight != "tfidf" or not len(rows):
            return np.empty(0)
        idf = np.zeros(len(segment["keys"]))
        _mark_keys(segment["offsets"], segment["key"], rows, window.group_sizes(segment["group"][rows]), idf)
        used = np.flatnonzero(idf > 0)
        idf[used] = np.log1p(idf[used] / np.maximum(window.block_sizes(segment["keys"][used]), 1))
        return idf

    def offers(self, visit: Visit, first: int, floors: np.ndarray, row_owns: bool) -> tuple[int, Offers]:
        """The offers of the visit's rows from `first` on, and the first row that is left.

        If the `row_owns`, they are for the rows' lists, named by id, and `floors` has one for each row. Otherwise they
        are for the queries' lists, named by position, and `floors` has one for each query.
        """
        columns = (visit.segment[name] for name in ("offsets", "key", "repeats", "ids", "source", "time"))
        done, used = _weigh(
            visit.rows[first:],
            (*columns, visit.idf, visit.slots),
            self._queries,
            (*self._rules, row_owns),
            floors[first:] if row_owns else floors,
            self._scratch,
            self._found,
        )
        return first + done, Offers(*(values[:used].copy() for values in self._found))
