"""Neighbour lists in sealed runs. Owners and targets are ids, so equal weights are put in order by looking up names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from sparkstream_er.core.base.arrays import (
    count_in_runs,
    distinct,
    find,
    is_in,
    offsets_of,
    owners,
    run_starts,
    to_numpy,
)
from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.graph.lists import SCALE, Lists
from sparkstream_er.core.segments.runs import Part, Runs
from sparkstream_er.core.segments.window import Sealed

# Offers are sorted by weight first if lists may be longer than this.
_SHORT = 64
_SIEVE_BITS = 18


@dataclass(frozen=True)
class Offers:
    """Possible entries: the position of each one's list, its target and its weight."""

    owner: np.ndarray
    target: np.ndarray
    weight: np.ndarray

    def __getitem__(self, chosen: np.ndarray | slice) -> "Offers":
        return Offers(self.owner[chosen], self.target[chosen], self.weight[chosen])

    @staticmethod
    def joined(parts: Sequence["Offers"]) -> "Offers":
        """All of them."""
        return Offers(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])))

    def without(self, known: Lists, ids: int) -> "Offers":
        """Those whose lists do not have their targets yet. All targets are below `ids`."""
        held = owners(known.offsets).astype(np.int64) * ids + known.target
        return self[~is_in(self.owner * ids + self.target, held)] if len(held) else self


def stored(ids: np.ndarray, lists: Lists) -> Part:
    """The lists of these sorted ids, as a part of a run."""
    weight = np.rint(lists.weight * SCALE).astype(np.int64)
    return Part({"keys": ids, "offsets": lists.offsets, "target": lists.target, "weight": weight})


def lists_of(runs: Runs, ids: np.ndarray) -> Lists:
    """The lists of sorted ids."""
    found = [(places, part.take(rows)) for places, part, rows in runs.find(ids) if len(rows)]
    if not found:
        return Lists(np.zeros(len(ids) + 1, np.int64), np.empty(0, np.int64), np.empty(0))
    places, part = np.concatenate([one[0] for one in found]), Part.joined([one[1] for one in found])
    arrays = part.take(np.argsort(places, kind="stable")).arrays
    lengths = np.zeros(len(ids), np.int64)
    lengths[places] = np.diff(part.arrays["offsets"])
    return Lists(offsets_of(lengths), arrays["target"].astype(np.int64), arrays["weight"] / SCALE)


def floors_of(runs: Runs, ids: np.ndarray, top_n: int | None) -> np.ndarray:
    """The weight that a neighbour needs to enter the list of each of the sorted ids."""
    floors = np.zeros(len(ids))
    for places, part, rows in runs.find(ids) if top_n else ():
        ends = part.arrays["offsets"][rows + 1]
        full = ends - part.arrays["offsets"][rows] == top_n
        floors[places[full]] = part.arrays["weight"][ends[full] - 1] / SCALE
    return floors


@compiled
def _sift(target: np.ndarray, sieve: np.ndarray) -> np.ndarray:
    found = []
    for entry in range(len(target)):
        if sieve[np.uint64(target[entry]) & np.uint64(len(sieve) - 1)]:
            found.append(entry)
    return np.array(found, np.int64)


def naming(window: Sealed, targets: np.ndarray) -> np.ndarray:
    """The ids whose lists of either kind have, or once had, one of the targets. This reads all the shard's lists."""
    sieve, found = np.zeros(1 << max(_SIEVE_BITS, len(targets).bit_length() + 3), bool), [targets[:0]]
    sieve[targets & len(sieve) - 1] = True
    for run in (*window.lists.parts, *window.representatives.parts) if len(targets) else ():
        for part in run:
            entries = _sift(part.arrays["target"], sieve)
            entries = entries[is_in(part.arrays["target"][entries], targets)]
            found.append(distinct(part.keys[part.arrays["offsets"].searchsorted(entries, "right") - 1]))
    return distinct(np.concatenate(found))


@compiled
def _insert(known: tuple, offers: tuple, top_n: int, found: tuple) -> None:
    """Each list's best `top_n` by weight, and all that tie with the last of them."""
    offsets, known_target, known_weight = known
    owner, offered_target, offered_weight = offers
    ends, target, weight, new = found
    starts, others, heavies = np.zeros(len(offsets) + 1, np.int64), np.empty_like(owner), np.empty(len(owner))
    for row in owner:
        starts[row + 2] += 1
    for row in range(len(offsets) - 1):
        starts[row + 2] += starts[row + 1]
    for offer in range(len(owner)):
        slot = starts[owner[offer] + 1]
        others[slot], heavies[slot], starts[owner[offer] + 1] = (
            offered_target[offer],
            offered_weight[offer],
            slot + 1,
        )
    used = 0
    for row in range(len(offsets) - 1):
        first = used
        for entry in range(offsets[row], offsets[row + 1]):
            target[used], weight[used], new[used] = known_target[entry], known_weight[entry], False
            used += 1
        for offer in range(starts[row], starts[row + 1]):
            heavy, place = heavies[offer], used
            if used - first >= top_n and heavy < weight[first + top_n - 1]:
                continue
            while place > first and weight[place - 1] < heavy:
                target[place], weight[place], new[place] = (
                    target[place - 1],
                    weight[place - 1],
                    new[place - 1],
                )
                place -= 1
            target[place], weight[place], new[place] = others[offer], heavy, True
            used += 1
            while used - first > top_n and weight[used - 1] < weight[first + top_n - 1]:
                used -= 1
        ends[row + 1] = used


def best(window: Sealed, known: Lists, offers: Offers, top_n: int | None) -> tuple[Lists, np.ndarray]:
    """The known lists with the offers that rank among their `top_n`, and which of them have gained one."""
    room = len(known.target) + len(offers.owner)
    if top_n is None or top_n > _SHORT:
        offers = offers[np.argsort(-offers.weight)]
    offsets, top_n = np.zeros(len(known.offsets), np.int64), min(top_n or room, room)
    found = (offsets, np.empty(room, np.int64), np.empty(room), np.empty(room, bool))
    _insert((known.offsets, known.target, known.weight), tuple(vars(offers).values()), top_n, found)
    target, weight, new = (values[: offsets[-1]] for values in found[1:])
    _order_ties(window, offsets, target, weight, new)
    lists = Lists(offsets, target, weight)
    if (lists.lengths > top_n).any():
        kept = np.arange(len(target)) - np.repeat(offsets[:-1], lists.lengths) < top_n
        lists, new = lists.where(kept), new[kept]
    return lists, count_in_runs(new, lists.lengths) > 0


def _order_ties(
    window: Sealed, offsets: np.ndarray, target: np.ndarray, weight: np.ndarray, new: np.ndarray
) -> None:
    """Sort by name, in place, each stretch of equal weights that has a new entry."""
    first = np.append(run_starts(weight), True)
    first[offsets] = True
    tied = np.flatnonzero(~(first[:-1] & first[1:]))
    stretch = np.cumsum(first[tied])
    mixed = np.bincount(stretch, new[tied])[stretch] > 0
    tied, stretch = tied[mixed], stretch[mixed]
    if len(tied):
        ids = distinct(target[tied])
        rank = to_numpy(pc.rank(window.names(ids)[0])).astype(np.int64)[find(target[tied], ids)]
        order = tied[np.argsort(stretch << 32 | rank)]
        target[tied], new[tied] = target[order], new[order]
