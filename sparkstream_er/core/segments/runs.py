"""A sorted map in sealed runs. A batch adds a run, and the newest run that has a key has its value."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from sparkstream_er.core.base.arrays import offsets_of, read_only, run_starts, take_runs
from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.segments.mapped import Arrays, size_of
from sparkstream_er.core.segments.shelf import Shelf

# A run is kept in parts of about this size. A batch merges as much, or `_PACE` times what it has added.
PART_BYTES, _PACE = 16 << 20, 8
_SAMPLES, _NEAR = 64, 8


@compiled
def _gallop(wanted: np.ndarray, among: np.ndarray, places: np.ndarray) -> None:
    low = 0
    for number in range(len(wanted)):
        key, less = wanted[number], _NEAR
        # Most keys are a few places on. Counting the lesser ones takes no branch.
        for _ in range(4):
            if less < _NEAR or low + _NEAR > len(among):
                break
            less = 0
            for place in range(_NEAR):
                less += among[np.uint64(low + place)] < key
            low += less
        high, step = low, 1
        while high < len(among) and among[high] < key:
            low, high, step = high + 1, high + step, 2 * step
        high = min(high, len(among))
        while low < high:
            middle = (low + high) >> 1
            if among[middle] < key:
                low = middle + 1
            else:
                high = middle
        places[number] = low if low < len(among) and among[low] == key else -1


def locate(wanted: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of two sorted arrays: the positions of the wanted keys that are in the other, and their first places there."""
    places = np.empty(len(wanted), np.int64)
    _gallop(read_only(wanted), read_only(among), places)
    found = np.flatnonzero(places >= 0)
    return found, places[found]


@dataclass(frozen=True)
class Part:
    """Sorted keys and columns of integers. With `offsets`, a key has a stretch of each column and not one value."""

    arrays: Arrays

    @property
    def keys(self) -> np.ndarray:
        """The keys."""
        return self.arrays["keys"]

    @property
    def columns(self) -> Arrays:
        """The values, by name."""
        return {name: values for name, values in self.arrays.items() if name not in ("keys", "offsets")}

    def take(self, rows: np.ndarray) -> "Part":
        """These rows."""
        if (offsets := self.arrays.get("offsets")) is None:
            return Part({name: values[rows] for name, values in self.arrays.items()})
        starts = offsets[rows]
        lengths = offsets[rows + 1] - starts
        columns = {name: take_runs(values, starts, lengths) for name, values in self.columns.items()}
        return Part({"keys": self.keys[rows], "offsets": offsets_of(lengths), **columns})

    def between(self, low: int | None, high: int | None) -> "Part":
        """The rows from one key up to another, not copied."""
        first = 0 if low is None else np.searchsorted(self.keys, low)
        end = len(self.keys) if high is None else np.searchsorted(self.keys, high)
        if (offsets := self.arrays.get("offsets")) is None:
            return Part({name: values[first:end] for name, values in self.arrays.items()})
        columns = {name: values[offsets[first] : offsets[end]] for name, values in self.columns.items()}
        offsets = offsets[first : end + 1] - offsets[first]
        return Part({"keys": self.keys[first:end], "offsets": offsets, **columns})

    @staticmethod
    def joined(parts: Sequence["Part"]) -> "Part":
        """The rows of all, in order. Their keys need not ascend."""
        arrays = {name: np.concatenate([part.arrays[name] for part in parts]) for name in parts[0].arrays}
        if "offsets" in arrays:
            arrays["offsets"] = offsets_of(
                np.concatenate([np.diff(part.arrays["offsets"]) for part in parts])
            )
        return Part(arrays)

    def narrowed(self) -> Arrays:
        """As it is stored: a column takes four bytes a value where that is enough."""
        narrow = (name for name, values in self.columns.items() if values.max(initial=0) < 2**32)
        return {**self.arrays, **{name: self.arrays[name].astype(np.uint32, copy=False) for name in narrow}}


# Which rows of a part are worth keeping, given whether no older run is left.
Keep = Callable[[Part, bool], np.ndarray]


@dataclass(frozen=True)
class Merge:
    """The runs from `first` up to `end` are being merged. The parts `done` hold the keys up to the first bound."""

    first: int
    end: int
    bounds: Sequence[int | None]
    part_bytes: int
    done: Sequence[str] = ()


@dataclass(frozen=True)
class Runs:
    """`runs` has the names of each run's parts, the oldest run first. `added` counts this batch's bytes."""

    shelf: Shelf
    shared: bool
    runs: Sequence[Sequence[str]] = ()
    merge: Merge | None = None
    added: int = 0

    @staticmethod
    def from_json(shelf: Shelf, shared: bool, stored: dict[str, Any] | None) -> "Runs":
        """The inverse of `to_json`."""
        if stored is None:
            return Runs(shelf, shared)
        return Runs(shelf, shared, stored["runs"], stored["merge"] and Merge(**stored["merge"]))

    def to_json(self) -> dict[str, Any]:
        """What the state holds of it."""
        return {"runs": self.runs, "merge": self.merge and vars(self.merge)}

    @property
    def names(self) -> list[str]:
        """All that it needs from the shelf."""
        return [name for run in (*self.runs, self.merge.done if self.merge else ()) for name in run]

    @cached_property
    def parts(self) -> list[list[Part]]:
        """Each run's parts."""
        return [[Part(self.shelf.open(name)) for name in run] for run in self.runs]

    def find(self, keys: np.ndarray) -> Iterator[tuple[np.ndarray, Part, np.ndarray]]:
        """For sorted keys: the positions of some, the part that has their values, and their rows there."""
        left = np.arange(len(keys))
        for run in reversed(self.parts):
            missing = np.ones(len(keys), bool)
            for part in (part for part in run if len(part.keys)):
                low, high = keys.searchsorted(part.keys[0]), keys.searchsorted(part.keys[-1], "right")
                if low < high:
                    found, rows = locate(keys[low:high], part.keys)
                    missing[low + found] = False
                    yield left[low + found], part, rows
            left, keys = left[missing], keys[missing]

    def values(self, keys: np.ndarray, column: str) -> np.ndarray:
        """The one value of each of the sorted keys, or 0."""
        found = np.zeros(len(keys), np.int64)
        for places, part, rows in self.find(keys):
            found[places] = part.arrays[column][rows]
        return found

    def has(self, keys: np.ndarray) -> np.ndarray:
        """Which of the sorted keys are there."""
        found = np.zeros(len(keys), bool)
        for places, _, _ in self.find(keys):
            found[places] = True
        return found

    def plus(self, parts: Iterable[Part]) -> "Runs":
        """The map with one more run, whose parts follow each other."""
        names, added = [], self.added
        for part in (Part(part.narrowed()) for part in parts if len(part.keys)):
            added += size_of(part.arrays)
            for low, high in pairwise(_bounds([part])):
                names.append(self.shelf.add(part.between(low, high).arrays, self.shared))
        return replace(self, runs=(*self.runs, names), added=added) if names else self

    def merged(self, keep: Keep, wholly: bool = False) -> "Runs":
        """The map after this batch's share of merging. Only later batches can read it.

        A run is merged with the newer ones once it is no larger than they are together. One large merge may be under
        way, and small ones go on beside it.
        """
        sizes = [sum(size_of(part.arrays) for part in run) for run in self.parts]
        going = None if wholly else self.merge
        due = [
            first
            for first in range(going.end if going else 0, len(sizes))
            if wholly or (sizes[first] <= sum(sizes[first + 1 :]) and first + 1 < len(sizes))
            if going is None or sum(sizes[first:]) <= PART_BYTES
        ]
        merges = [going] if going else []
        if due:
            bounds = _bounds([part for run in self.parts[due[0] :] for part in run])
            merges.append(Merge(due[0], len(sizes), bounds, sum(sizes[due[0] :]) // (len(bounds) - 1)))
        runs, going = list(self.runs), None
        for merge in reversed(merges):
            count = len(merge.bounds) if wholly else max(_PACE * self.added // PART_BYTES, 1)
            merge = self._advanced(merge, count, keep)
            if len(merge.bounds) > 1:
                going = merge
            else:
                runs[merge.first : merge.end] = [merge.done]
        return Runs(self.shelf, self.shared, runs, going)

    def _advanced(self, merge: Merge, count: int, keep: Keep) -> Merge:
        def piece(low: int | None, high: int | None) -> Arrays:
            runs = reversed(self.parts[merge.first : merge.end])
            rows = Part.joined([part.between(low, high) for run in runs for part in run])
            order = np.argsort(rows.keys, kind="stable")
            rows = rows.take(order[run_starts(rows.keys[order])])
            kept = keep(rows, merge.first == 0)
            return (rows if kept.all() else rows.take(np.flatnonzero(kept))).narrowed()

        names = [
            self.shelf.order(partial(piece, low, high), merge.part_bytes, self.shared)
            for low, high in pairwise(merge.bounds[: count + 1])
        ]
        return replace(merge, bounds=merge.bounds[len(names) :], done=(*merge.done, *names))


def _bounds(parts: Sequence[Part]) -> list[int | None]:
    """Keys that cut these parts into pieces of about `PART_BYTES`, between two Nones."""
    if sum(size_of(part.arrays) for part in parts) <= PART_BYTES:
        return [None, None]
    samples = [part.keys[:: len(part.keys) // _SAMPLES + 1] for part in parts]
    sizes = [
        np.full(len(keys), size_of(part.arrays) // max(len(keys), 1))
        for part, keys in zip(parts, samples, strict=True)
    ]
    keys = np.concatenate(samples)
    order = np.argsort(keys, kind="stable")
    reached = np.cumsum(np.concatenate(sizes)[order]) // PART_BYTES
    return [None, *np.unique(keys[order][1:][np.diff(reached) > 0]).tolist(), None]
