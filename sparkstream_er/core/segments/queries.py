"""Some records as an index, through which the rows of one segment after another find them."""

from dataclasses import dataclass

import numpy as np

from sparkstream_er.core.base.arrays import distinct, offsets_of
from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.base.schema import FOREVER, MISSING
from sparkstream_er.core.blocking.inversion import invert
from sparkstream_er.core.graph.kernel import first_at_least
from sparkstream_er.core.graph.lists import SCALE
from sparkstream_er.core.graph.weights import DAMPED
from sparkstream_er.core.segments.lists import Offers
from sparkstream_er.core.segments.runs import locate
from sparkstream_er.core.segments.segment import Held, Segment
from sparkstream_er.core.segments.window import Sealed


@compiled
def _sources_sought(starts: np.ndarray, sources: np.ndarray, sought: np.ndarray) -> np.ndarray:
    masks = np.zeros(len(starts) - 1, np.int64)
    for block in range(len(masks)):
        for source in sources[starts[block] : starts[block + 1]]:
            masks[block] |= sought[source]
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
) -> np.ndarray:
    """Give each key of the rows its row's mark, and say which keys those are."""
    used = np.zeros(len(found), np.bool_)
    for number, row in enumerate(rows):
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            used[np.uint32(key[entry])], found[np.uint32(key[entry])] = True, marks[number]
    return used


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
    starts, members, values, member_source, their_ids, their_time, their_size = queries
    damped, range_offsets, ranges, timeless, window, tfidf, over_larger, row_owns = rules
    sums, met, shared, lows, ends = scratch
    owner, target, weights = found
    used = 0
    for number, row in enumerate(rows):
        if used + len(their_ids) > len(owner):
            return number, used
        first, end, length, hits, count = np.uint64(offsets[row]), np.uint64(offsets[row + 1]), 0.0, 0, 0
        # Short loops without branches, so that their reads from memory overlap.
        for entry in range(first, end):
            value = damped[repeats[entry]] * idf[np.uint32(key[entry])]
            length += value * value
            shared[hits] = entry
            hits += value < 0
        for hit in range(hits):
            slot = np.uint32(slots[np.uint32(key[shared[hit]])])
            lows[hit], ends[hit] = starts[slot], starts[slot + 1]
        length = np.sqrt(length)
        # As in the kernel of a whole window, keys are summed in the order of their hashes.
        for hit in range(hits):
            entry, low = shared[hit], lows[hit]
            mine = damped[repeats[entry]] * -idf[np.uint32(key[entry])] / length if tfidf else 1.0
            for bound in range(range_offsets[source[row]], range_offsets[source[row] + 1], 2):
                low = first_at_least(member_source, low, ends[hit], ranges[bound])
                high = first_at_least(member_source, low, ends[hit], ranges[bound + 1])
                for posting in range(np.uint64(low), np.uint64(high)):
                    query = np.uint32(members[posting])
                    met[np.uint64(count)], before = query, sums[query]
                    count += before == 0
                    sums[query] = before + mine * values[posting]
                low = high
        for place in range(count):
            query = met[place]
            weight, sums[query] = sums[query], 0
            if over_larger:
                weight /= max(float(end - first), their_size[query])
            floor = floors[number] if row_owns else floors[query]
            if weight < floor - 1 / SCALE:
                continue
            timed = (
                window != FOREVER
                and not timeless[source[row]]
                and MISSING not in (time[row], their_time[query])
            )
            if timed and abs(time[row] - their_time[query]) > window:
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
    """Some rows of a segment, and the IDF of their keys. It is negative if the queries' index has a slot for it."""

    segment: Segment
    rows: np.ndarray
    idf: np.ndarray
    slots: np.ndarray


class Queries:
    """`held` must be records that stand."""

    def __init__(self, window: Sealed, held: Held, room: int) -> None:
        """One call of `offers` makes about `room` offers."""
        settings, blocks, count = window.shard.settings, window.blocks(held), len(held.ids)
        weighting, by_source, self._window = blocks.weighting, np.argsort(held.source, kind="stable"), window
        starts, members, values = invert(
            weighting.offsets, weighting.key, weighting.value, by_source, blocks.kept
        )
        timeless = np.array([name in settings.reference for name in window.sources])
        time, source = np.where(timeless[held.source], MISSING, held.records.time), held.source[members]
        self._queries = (starts, members, values, source, np.array(held.ids), time, weighting.size)

        compares = np.zeros((len(timeless), len(timeless) + 2), bool)
        for other in distinct(held.source):
            compares[:, other + 1] = [
                settings.blocking.compares(name, window.sources[other]) for name in window.sources
            ]
        own, bounds = np.nonzero(compares[:, 1:] != compares[:, :-1])
        partners = offsets_of(np.bincount(own, minlength=len(timeless))), np.array(bounds)
        span = FOREVER if settings.window is None else settings.window
        self._rules = (
            DAMPED,
            *partners,
            timeless,
            span,
            settings.weight == "tfidf",
            settings.weight == "overlap",
        )

        # For each block that has a partner to find, a bit for each source that this may be of.
        bits = np.left_shift(1, np.arange(len(timeless)) & 63)
        masks = _sources_sought(
            starts[:-1], source, np.bitwise_or.reduce(compares[:, 1:-1] * bits[:, None], axis=0)
        )
        self._blocks = np.flatnonzero(masks)
        self._keys, self._masks = held.records.keys[self._blocks], masks[self._blocks]
        self._scratch = (np.zeros(count), np.empty(count + 1, np.uint32))
        self._found = (
            np.empty(room + count, np.int64),
            np.empty(room + count, np.int64),
            np.empty(room + count),
        )

    def visit(self, segment: Segment, searching: np.ndarray | None = None) -> Visit:
        """The segment's records that share a block with a query. With `searching`, the shard's own except those ids."""
        window, (found, places) = self._window, locate(self._keys, segment["keys"])
        marked, index = np.zeros(len(segment), np.uint8), (segment["starts"], segment["members"])
        _mark_members(places, self._masks[found], index, segment["source"], marked)
        if searching is not None:
            marked[segment.rows_of(searching)[1]] = 0
        rows = np.flatnonzero(marked.view(bool))
        rows = window.present(segment, rows if searching is None else window.own(segment, rows))
        if not len(rows):
            return Visit(segment, rows, np.empty(0), np.empty(0, np.int32))
        idf, slots = self._idf(segment, rows), np.empty(len(segment["keys"]), np.int32)
        idf[places], slots[places] = -idf[places], self._blocks[found]
        return Visit(segment, rows, idf, slots)

    def _idf(self, segment: Segment, rows: np.ndarray) -> np.ndarray:
        window = self._window
        if window.shard.settings.weight != "tfidf":
            return np.ones(len(segment["keys"]))
        groups = segment["group"][rows] if segment["grouped"][0] else np.zeros(len(rows), np.int64)
        idf, sizes = np.empty(len(segment["keys"])), window.group_sizes(groups)
        used = np.flatnonzero(_mark_keys(segment["offsets"], segment["key"], rows, sizes, idf))
        idf[used] = np.log1p(idf[used] / np.maximum(window.block_sizes(segment["keys"][used]), 1))
        return idf

    def offers(self, visit: Visit, first: int, floors: np.ndarray, row_owns: bool) -> tuple[int, Offers]:
        """The offers of the visit's rows from `first` on, and the first row that is left.

        If the `row_owns`, they are for the rows' lists, named by id, and `floors` has one for each row. Otherwise they
        are for the queries' lists, named by position, and `floors` has one for each query.
        """
        columns = (visit.segment[name] for name in ("offsets", "key", "repeats", "ids", "source", "time"))
        longest = visit.segment["longest"][0] + 1
        done, used = _weigh(
            visit.rows[first:],
            (*columns, visit.idf, visit.slots),
            self._queries,
            (*self._rules, row_owns),
            floors[first:] if row_owns else floors,
            (
                *self._scratch,
                np.empty(longest, np.uint64),
                np.empty(longest, np.int64),
                np.empty(longest, np.int64),
            ),
            self._found,
        )
        return first + done, Offers(*(values[:used].copy() for values in self._found))
