"""Records as columns: what the kernel keeps of a profile."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkstream_er.core.base import codec
from sparkstream_er.core.base.arrays import (
    count_in_runs,
    distinct,
    find,
    look_up,
    offsets_of,
    take_runs,
    to_numpy,
)
from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.base.names import names_from_arrays, names_to_arrays
from sparkstream_er.core.base.schema import MISSING, STATUSES

# What an entry is: a key, one of its attribute's words, or one of its whole values.
KEY, WORD, VALUE = 1, 2, 4
ROLES = KEY | WORD | VALUE


@dataclass(frozen=True)
class Records:
    """One row for each version of a record.

    `keys` holds the distinct key hashes, sorted. A row's `size` entries are consecutive in `key` (a
    position in `keys`, ascending within the row) and `repeats` (how often the record has that key).
    Read by key instead of by row, these entries are the blocks.

    With `attribute`, which says where each entry came from and what it is, a row may hold a key more than
    once, and `attribute_selection.final_keys` must run before the kernel.

    Only a batch has `position`, which is `versions.POSITION`. `take` drops it, so no window holds it.
    """

    names: pa.Array
    status: np.ndarray
    arrival: np.ndarray
    time: np.ndarray
    sequence: np.ndarray
    revision: np.ndarray
    group: np.ndarray
    size: np.ndarray
    key: np.ndarray
    repeats: np.ndarray
    keys: np.ndarray
    attribute: np.ndarray | None = None
    position: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.names)

    def take(
        self, rows: np.ndarray, keyed: np.ndarray | None = None, offsets: np.ndarray | None = None
    ) -> "Records":
        """These rows. Where `keyed` is false, a row loses its keys. Known `offsets` of the entries save a pass."""
        size = self.size[rows] if keyed is None else self.size[rows] * keyed
        starts = (offsets_of(self.size) if offsets is None else offsets)[rows]
        key, repeats = take_runs(self.key, starts, size), take_runs(self.repeats, starts, size)
        columns = {name: getattr(self, name)[rows] for name in _PER_ROW} | {"size": size}
        if self.attribute is not None:
            columns["attribute"] = take_runs(self.attribute, starts, size)
        return Records(self.names.take(rows), key=key, repeats=repeats, keys=self.keys, **columns)

    def without_evidence(self) -> "Records":
        """The same records, without the entries that served only to judge their attributes."""
        if self.attribute is None:
            return self
        keep = self.attribute & KEY > 0
        size = count_in_runs(keep, self.size).astype(np.int32)
        return replace(
            self, size=size, key=self.key[keep], repeats=self.repeats[keep], attribute=self.attribute[keep]
        )

    def without_unused_keys(self) -> "Records":
        """The same records; a block that has become empty is gone."""
        if len(self.key) < len(self.keys) // 16:
            held = distinct(self.key)
            return replace(self, keys=self.keys[held], key=find(self.key, held))
        used = self.key_counts() > 0
        if used.all():
            return self
        key = look_up(np.cumsum(used, dtype=np.int32) - 1, self.key, np.empty_like(self.key))
        return replace(self, keys=self.keys[used], key=key)

    def key_counts(self) -> np.ndarray:
        """How many entries each key has."""
        return _count(self.key, np.zeros(len(self.keys), np.int32))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The form that the codec stores. Sorted hashes are stored as differences, which are smaller."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        arrays = {name: values for name, values in arrays.items() if values is not None}
        return names_to_arrays(self.names) | arrays | {"keys": np.diff(self.keys, prepend=0)}

    @staticmethod
    def from_arrays(arrays: dict[str, np.ndarray]) -> "Records":
        """The inverse of `to_arrays`."""
        columns: dict[str, Any] = {field.name: arrays.get(field.name) for field in fields(Records)[1:]}
        return Records(names_from_arrays(arrays), **columns | {"keys": np.cumsum(arrays["keys"])})

    def encode(self) -> bytes:
        """The records as a pack."""
        return codec.encode({}, self.to_arrays())

    @staticmethod
    def decode(pack: bytes) -> "Records":
        """The inverse of `encode`."""
        return Records.from_arrays(codec.decode(pack)[1])


@compiled
def _count(key: np.ndarray, counts: np.ndarray) -> np.ndarray:
    for position in key:
        counts[np.uint32(position)] += 1
    return counts


_PER_ROW = {
    "status": np.int8,
    "arrival": np.int8,
    "time": np.int64,
    "sequence": np.int64,
    "revision": np.int64,
    "group": np.int64,
    "size": np.int32,
}
NO_RECORDS = Records(
    pa.array([], pa.large_string()),
    key=np.empty(0, np.int32),
    repeats=np.empty(0, np.uint8),
    keys=np.empty(0, np.int64),
    **{name: np.empty(0, dtype) for name, dtype in _PER_ROW.items()},
)


def concatenate(parts: Sequence[Records]) -> Records:
    """The rows of all the parts, in order."""
    parts = [part for part in parts if len(part)] or [NO_RECORDS]
    if len(parts) == 1:
        return parts[0]
    keys = distinct(np.concatenate([part.keys for part in parts]))
    ends = np.cumsum([len(part.key) for part in parts])
    key = np.empty(ends[-1], np.int32)
    for part, piece in zip(parts, np.split(key, ends[:-1]), strict=True):
        look_up(np.searchsorted(keys, part.keys).astype(np.int32), part.key, piece)
    names = (*_PER_ROW, "repeats", *(() if parts[0].attribute is None else ("attribute",)))
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    if any(part.position is not None for part in parts):
        columns["position"] = np.concatenate(
            [np.full(len(part), MISSING) if part.position is None else part.position for part in parts]
        )
    return Records(pa.concat_arrays([part.names for part in parts]), key=key, keys=keys, **columns)


def status_codes(status: pa.Array) -> np.ndarray:
    """Statuses as their positions in `STATUSES`. One that a user made up counts as "invalid"."""
    return to_numpy(
        pc.index_in(status, value_set=pa.array(STATUSES, status.type)), STATUSES.index("invalid")
    ).astype(np.int8)
