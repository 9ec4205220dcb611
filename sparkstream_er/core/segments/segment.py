"""A sealed segment: the records of a range of ids, with their blocks and an index of their names.

Each version of a record gets the next **id** when it enters the window, and keeps it. Lists name records by their ids.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from sparkstream_er.core.base.arrays import offsets_of, ranges, string_bytes, strings_from
from sparkstream_er.core.base.hashing import hash_strings
from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.records.records import NO_RECORDS, Records, concatenate
from sparkstream_er.core.segments.mapped import Arrays
from sparkstream_er.core.segments.runs import locate

_OF_RECORDS = tuple(field.name for field in fields(Records)[1:] if field.default is not None)
_OWN = ("ids", "stamp", "age", "source")
# The bytes that a segment takes for each record and each entry, roughly.
_ROW_BYTES, _ENTRY_BYTES = 120, 12


def bytes_for(rows: int, entries: int) -> int:
    """About the size of a segment of that many records and entries."""
    return _ROW_BYTES * rows + _ENTRY_BYTES * entries


@dataclass(frozen=True)
class Held:
    """Records with their ids, their times as in `Window`, and the numbers of their sources.

    The `age` of a record that never expires is FOREVER.
    """

    records: Records
    ids: np.ndarray
    stamp: np.ndarray
    age: np.ndarray
    source: np.ndarray

    def take(
        self, rows: np.ndarray, keyed: np.ndarray | None = None, offsets: np.ndarray | None = None
    ) -> "Held":
        """These rows, as in `Records.take`, with only their own keys."""
        records = self.records.take(rows, keyed, offsets).without_unused_keys()
        return Held(records, *(getattr(self, name)[rows] for name in _OWN))

    @staticmethod
    def joined(parts: Sequence["Held"]) -> "Held":
        """The rows of all, in order."""
        none = np.empty(0, np.int64)
        parts = parts or [Held(NO_RECORDS, none, none, none, none.astype(np.int32))]
        columns = (np.concatenate([getattr(part, name) for part in parts]) for name in _OWN)
        return Held(concatenate([part.records for part in parts]), *columns)

    def sealed(self, catalogue: np.ndarray) -> Arrays:
        """The arrays of a segment. The ids must ascend, and `catalogue` says which sources others are linked to.

        A block has the catalogue's records first, and then each kind by the hashes of their names. So the records that
        it draws as representatives come first.
        """
        records, hashes = self.records, hash_strings(self.records.names)
        by_hash = np.argsort(hashes).astype(np.int32)
        by_luck = np.roll(by_hash, -np.count_nonzero(hashes < 0))
        first = catalogue[self.source[by_luck]]
        offsets, starts = offsets_of(records.size), offsets_of(records.key_counts())
        members = np.empty(len(records.key), np.int32)
        _fill(offsets, records.key, np.append(by_luck[first], by_luck[~first]), starts.copy(), members)
        name_offsets, name_bytes = string_bytes(records.names)
        return {
            **{name: getattr(records, name) for name in _OF_RECORDS},
            **{name: getattr(self, name) for name in _OWN},
            "name_offsets": name_offsets - name_offsets[0],
            "name_bytes": name_bytes[name_offsets[0] : name_offsets[-1]],
            "offsets": offsets,
            "starts": starts,
            "members": members,
            "hashes": hashes,
            "sorted_hashes": hashes[by_hash],
            "by_hash": by_hash,
            "sorted_ages": np.sort(self.age),
            "keyed": np.array([np.count_nonzero(records.size)]),
            "longest": np.array([records.size.max(initial=0)]),
            "grouped": np.array([records.group.any()]),
        }


@compiled
def _fill(
    offsets: np.ndarray, key: np.ndarray, rows: np.ndarray, ends: np.ndarray, members: np.ndarray
) -> None:
    for row in rows:
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            block = np.uint32(key[entry])
            members[np.uint64(ends[block])] = row
            ends[block] += 1


@dataclass(frozen=True)
class Segment:
    """The arrays of `Held.sealed`, and how many of its records have been `replaced` since."""

    arrays: Arrays
    replaced: int = 0

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __len__(self) -> int:
        return len(self["ids"])

    @cached_property
    def _held(self) -> Held:
        names = strings_from(self["name_offsets"], self["name_bytes"])
        records = Records(names, **{name: self[name] for name in _OF_RECORDS})
        return Held(records, *(self[name] for name in _OWN))

    @property
    def records(self) -> Records:
        """All its records, not copied."""
        return self._held.records

    def take(self, rows: np.ndarray, keyed: np.ndarray | None = None) -> Held:
        """A copy of these rows."""
        return self._held.take(rows, keyed, self["offsets"])

    def rows_of(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of those of the sorted ids that it has, and their rows."""
        own = self["ids"]
        if not len(own):
            return own, own
        low, high = ids.searchsorted(own[0]), ids.searchsorted(own[-1], "right")
        if own[-1] - own[0] == len(own) - 1:
            return np.arange(low, high), ids[low:high] - own[0]
        found, rows = locate(ids[low:high], own)
        return low + found, rows

    def named(self, hashes: np.ndarray) -> np.ndarray:
        """The ascending rows whose names have one of these sorted, distinct hashes."""
        found, starts = locate(hashes, self["sorted_hashes"])
        ends = self["sorted_hashes"].searchsorted(hashes[found], "right")
        return np.sort(self["by_hash"][ranges(starts, ends - starts)]).astype(np.int64)
