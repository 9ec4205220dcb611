"""The kernel: each record's heaviest neighbours, through an inverted index of the blocks."""

from typing import Any

import numpy as np

from sparkstream_er.core.base.arrays import offsets_of
from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.base.schema import FOREVER, MISSING, TOLERANCE
from sparkstream_er.core.blocking.eligibility import Eligibility
from sparkstream_er.core.blocking.inversion import invert
from sparkstream_er.core.graph import formulas
from sparkstream_er.core.graph.formulas import features, formula, shared_sums
from sparkstream_er.core.graph.list_pruning import THRESHOLDS
from sparkstream_er.core.graph.lists import SCALE, Lists
from sparkstream_er.core.graph.weights import Weighting

# The thresholds that the kernel applies itself, which spares it from sorting what they drop.
CUTS = (None, *THRESHOLDS)


@compiled
def first_at_least(members: np.ndarray, low: int, high: int, row: int) -> int:
    """The first place from `low` to `high` with at least that row. With two sources it is mostly an end."""
    if low == high or members[low] >= row:
        return low
    if members[high - 1] < row:
        return high
    while low < high:
        middle = (low + high) // 2
        if members[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def _sink(weights: np.ndarray, rows: np.ndarray, size: int, place: Any, weight: float, row: Any) -> None:
    """Put a neighbour in a heap whose root is the worst: the lightest and, of those, the last by name."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        other = child + 1
        if other < size and (
            weights[other] < weights[child]
            or (weights[other] == weights[child] and rows[other] > rows[child])
        ):
            child = other
        if weights[child] > weight or (weights[child] == weight and rows[child] < row):
            break
        weights[place], rows[place] = weights[child], rows[child]
        place = child
    weights[place], rows[place] = weight, row


@compiled
def _finish(query: int, met: np.ndarray, sums: np.ndarray, weighting: tuple, scheme: tuple) -> None:
    """Turn the sums into weights. A pair that weighs nothing is still a pair, so it gets the least float."""
    offsets, key, _, size, finish = weighting
    factor, constants, more = scheme
    for other in met:
        shared, scale = sums[other], factor[query] * factor[other]
        if shared == 0:
            continue
        if finish == formulas.SCALED:
            weight = shared * scale
        elif finish == formulas.LEARNED:
            arcs, cosine = shared_sums(offsets, key, more, query, np.int64(other))
            found, score = features(shared, size[query], size[other], constants[0], scale, arcs, cosine), 0.0
            for place in range(len(found)):
                score += constants[place + 1] * found[place]
            weight = 1 / (1 + np.exp(-score))
        else:
            weight = formula(finish, shared, size[query], size[other], constants[0])
            if finish == formulas.JACCARD:
                weight *= scale
            elif finish == formulas.BLAST:
                weight *= shared_sums(offsets, key, more, query, np.int64(other))[0]
        sums[other] = weight if weight > 1e-300 else 1e-300


@compiled
def _cut(weights: np.ndarray, rows: np.ndarray, size: int, cut: int) -> int:
    """Move the neighbours at or above the threshold to the front, and count them."""
    total = heaviest = 0.0
    for place in range(size):
        total += weights[place]
        heaviest = max(heaviest, weights[place])
    floor, kept = (total / size if cut == 1 else heaviest / 2) - TOLERANCE, 0
    for place in range(size):
        if weights[place] >= floor:
            weights[kept], rows[kept] = weights[place], rows[place]
            kept += 1
    return kept


@compiled
def _search(
    queries: np.ndarray,
    top_n: int,
    cut: int,
    weighting: tuple,
    scheme: tuple | None,
    blocks: tuple[np.ndarray, np.ndarray, np.ndarray],
    eligibility: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int],
    known: tuple[np.ndarray, np.ndarray, np.ndarray],
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    found: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> int:
    """Fill `found` with the lists that gain a neighbour, and return how many queries fitted."""
    offsets, key, value, size, finish = weighting
    starts, members, values = blocks
    source, range_offsets, ranges, time, window = eligibility
    known_offsets, known_target, known_weight = known
    sums, met, weights, rows = scratch
    lengths, found_target, found_weight = found
    used = 0
    for number in range(len(queries)):
        if used + top_n > len(found_target):
            return number
        query = queries[number]
        count = 0
        # Keys are summed in the order of their hashes, so both ends of a pair get the very same weight.
        for entry in range(offsets[query], offsets[query + 1]):
            low, end, mine = starts[key[entry]], starts[key[entry] + 1], value[entry]
            if low == end or mine == 0:
                continue
            for bound in range(range_offsets[source[query]], range_offsets[source[query] + 1], 2):
                low = first_at_least(members, low, end, ranges[bound])
                high = first_at_least(members, low, end, ranges[bound + 1])
                # Unsigned positions spare the check for a negative index.
                for posting in range(np.uint64(low), np.uint64(high)):
                    other = np.uint32(members[posting])
                    met[np.uint64(count)], before = other, sums[other]
                    count += before == 0
                    sums[other] = before + mine * values[posting]
                low = high
        if count == 0:
            continue

        # The known list, from its worst entry to its best, is already a heap. Its pairs keep their weights.
        held = known_offsets[query + 1] - known_offsets[query]
        for place in range(held):
            rows[place] = known_target[known_offsets[query + 1] - 1 - place]
            weights[place] = known_weight[known_offsets[query + 1] - 1 - place]
            sums[rows[place]] = 0
        sums[query] = 0
        # With None, numba leaves this out, so the default weight need not wait for the others to compile.
        if scheme is not None:
            _finish(query, met[:count], sums, weighting, scheme)
        floor = weights[0] - 1 / SCALE if held == top_n else 0.0
        timed = window != FOREVER and time[query] != MISSING
        gained = False
        for other in met[:count]:
            weight = sums[other]
            sums[other] = 0
            if finish == formulas.OVER_LARGER:
                weight /= max(size[query], size[other])
            if weight <= floor or weight == 0:
                continue
            if timed and time[other] != MISSING and abs(time[other] - time[query]) > window:
                continue
            weight = np.rint(weight * SCALE) / SCALE
            if held < top_n:
                weights[held], rows[held] = weight, other
                held += 1
                gained = True
                if held == top_n:
                    for parent in range(held // 2 - 1, -1, -1):
                        _sink(weights, rows, held, parent, weights[parent], rows[parent])
            elif weight > weights[0] or (weight == weights[0] and other < rows[0]):
                _sink(weights, rows, held, np.int64(0), weight, np.int64(other))
                floor = weights[0] - 1 / SCALE
                gained = True
        if not gained:
            continue
        if cut:
            held = _cut(weights, rows, held, cut)
        if held < top_n:
            for parent in range(held // 2 - 1, -1, -1):
                _sink(weights, rows, held, parent, weights[parent], rows[parent])
        for place in range(held - 1, -1, -1):
            found_weight[used + place], found_target[used + place] = weights[0], rows[0]
            _sink(weights, rows, place, np.int64(0), weights[place], rows[place])
        lengths[number] = held
        used += held
    return len(queries)


class Index:
    """The blocks of some records, the targets, ready to be searched."""

    def __init__(
        self,
        weighting: Weighting,
        eligibility: Eligibility,
        targets: np.ndarray,
        wanted: np.ndarray,
        top_n: int | None,
        threshold: str | None = None,
    ) -> None:
        """Only the blocks of the `wanted` keys are built. With a `threshold`, lists come pruned by it."""
        self._cut = CUTS.index(threshold)
        count = len(eligibility.source)
        self._top_n = max(min(top_n or count, count), 1)
        self._weighting = (
            weighting.offsets,
            weighting.key,
            weighting.value,
            weighting.size,
            weighting.finish,
        )
        plain = weighting.finish <= formulas.OVER_LARGER
        self._scheme = None if plain else (weighting.factor, weighting.constants, weighting.more)
        self._blocks = invert(weighting.offsets, weighting.key, weighting.value, targets, wanted)
        self._eligibility = (
            eligibility.source,
            eligibility.range_offsets,
            eligibility.ranges,
            eligibility.time,
            eligibility.window,
        )
        self._scratch = (
            np.zeros(count),
            np.empty(count + 1, np.uint32),
            np.empty(self._top_n),
            np.empty(self._top_n, np.int64),
        )

    def search(self, queries: np.ndarray, known: Lists, room: int) -> tuple[int, Lists]:
        """The new lists of the first queries, about `room` entries in all, and the number of those queries.

        A query's list is the best of its `known` list and the targets. It is empty if it gained nothing.
        """
        room = min(room + self._top_n, len(queries) * self._top_n)
        lengths, target, weight = np.zeros(len(queries), np.int64), np.empty(room, np.int32), np.empty(room)
        lists = (known.offsets, known.target, known.weight)
        done = _search(
            queries,
            self._top_n,
            self._cut,
            self._weighting,
            self._scheme,
            self._blocks,
            self._eligibility,
            lists,
            self._scratch,
            (lengths, target, weight),
        )
        offsets = offsets_of(lengths[:done])
        return done, Lists(offsets, target[: offsets[-1]], weight[: offsets[-1]])
