"""The searches of `graph.kernel` and `graph.representatives`, between a part's records and its visitors.

`who` has both sides' sources, times and sizes, which sources are compared, the window, and whether the two sides
are the same records.
"""

from typing import Any

import numpy as np

from sparkstream_er.core.base.constants import NEAR_COPY_SHARE, REPRESENTATIVES
from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.base.prefetch import prefetch
from sparkstream_er.core.base.schema import FOREVER, MISSING
from sparkstream_er.core.graph.lists import SCALE

_AHEAD = 8  # Entries between asking for a block and reading it.


@compiled
def _may_meet(who: tuple, row: int, other: Any) -> bool:
    source, time, _, other_source, other_time, _, compared, window, at_home = who
    if not compared[source[row], other_source[other]] or (at_home and row == other):
        return False
    if window == FOREVER or time[row] == MISSING or other_time[other] == MISSING:
        return True
    return abs(time[row] - other_time[other]) <= window


@compiled
def improve(entries: tuple, blocks: tuple, who: tuple, overlap: bool, first: int, lists: tuple) -> None:
    """Put the visitors, numbered from `first`, in the lists where they are among the heaviest."""
    offsets, key, value = entries
    starts, members, values = blocks
    lengths, targets, weights = lists
    size, other_size, top_n = who[2], who[5], targets.shape[1]
    sums, met, last = np.zeros(len(other_size)), np.empty(len(members), np.uint32), len(key) - 1
    for row in range(len(lengths)):
        count = 0
        # Keys are summed in the order of their hashes, so both ends of a pair get the very same weight.
        for entry in range(offsets[row], offsets[row + 1]):
            prefetch(starts, key[min(entry + 3 * _AHEAD, last)])
            mine, soon = value[entry], starts[key[min(entry + _AHEAD, last)]]
            prefetch(members, soon)
            prefetch(values, soon)
            for posting in range(np.uint64(starts[key[entry]]), np.uint64(starts[key[entry] + 1])):
                other = np.uint32(members[posting])
                # A visitor is noted once for each key, so that no address has to wait for its sum.
                met[np.uint64(count)] = other
                count += 1
                sums[other] += mine * values[posting]
        held = lengths[row]
        floor = max(weights[row, held - 1] - 1 / SCALE, 0.0) if held == top_n else 0.0
        for turn in range(count):
            other = met[turn]
            weight = sums[other]
            sums[other] = 0
            if overlap:
                weight /= max(size[row], other_size[other])
            if weight <= floor:
                continue
            if not _may_meet(who, row, np.int64(other)):
                continue
            weight, target, place = np.rint(weight * SCALE) / SCALE, first + other, held
            while place > 0 and (
                weights[row, place - 1] < weight
                or (weights[row, place - 1] == weight and targets[row, place - 1] > target)
            ):
                if place < top_n:
                    weights[row, place], targets[row, place] = (
                        weights[row, place - 1],
                        targets[row, place - 1],
                    )
                place -= 1
            if place < top_n:
                weights[row, place], targets[row, place] = weight, target
                held = min(held + 1, top_n)
                floor = max(weights[row, held - 1] - 1 / SCALE, 0.0) if held == top_n else 0.0
        lengths[row] = held


@compiled
def near_copies(
    looks: tuple, drawn: tuple, own: tuple, visitors: tuple, who: tuple, overlap: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`look << 32 | visitor` for the first near copies among those drawn in each look's block, and their weights."""
    rows, blocks = looks
    starts, members = drawn
    offsets, key, value, sketch = own
    other_offsets, other_key, other_value, other_sketch = visitors
    size, other_size = who[2], who[5]
    found, weights = [], []
    for look in range(len(rows)):
        row, listed = rows[look], 0
        for other in members[starts[blocks[look]] : starts[blocks[look] + 1]]:
            larger = max(size[row], other_size[other])
            at_most = min(sketch[row, 4], other_sketch[other, 4])
            for word in range(4):
                bits = sketch[row, word] & other_sketch[other, word]
                while bits:
                    bits, at_most = bits & bits - 1, at_most + 1
            if at_most < NEAR_COPY_SHARE * larger or not _may_meet(who, row, other):
                continue
            mine, theirs, shared, weight = offsets[row], other_offsets[other], 0, 0.0
            while mine < offsets[row + 1] and theirs < other_offsets[other + 1]:
                a, b = key[mine], other_key[theirs]
                if a == b:
                    shared, weight = shared + 1, weight + value[mine] * other_value[theirs]
                mine, theirs = mine + (a <= b), theirs + (b <= a)
            if shared >= NEAR_COPY_SHARE * larger:
                found.append(look << 32 | other)
                weights.append(np.rint((weight / larger if overlap else weight) * SCALE) / SCALE)
                listed += 1
                if listed == REPRESENTATIVES:
                    break
    return np.array(found, np.int64), np.array(weights, np.float64)
