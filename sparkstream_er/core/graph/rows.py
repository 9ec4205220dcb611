"""Rows of the graph, packed to travel and unpacked into Arrow."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparkstream_er.core.base import codec
from sparkstream_er.core.base.names import names_from_arrays, names_to_arrays, split_names
from sparkstream_er.core.base.schema import MISSING, NEIGHBOR, STATUSES
from sparkstream_er.core.graph.lists import Lists
from sparkstream_er.core.records.records import Records

# About this many neighbours make one chunk, or one Arrow batch.
CHUNK_ENTRIES = 500_000


@dataclass(frozen=True)
class Rows:
    """`row` and the lists' targets are positions in `names` and `revisions`, which hold each record once."""

    names: pa.Array
    revisions: np.ndarray
    row: np.ndarray
    status: np.ndarray
    time: np.ndarray
    sequence: np.ndarray
    usable_keys: np.ndarray
    lists: Lists
    version: int
    in_order: bool = True  # Whether `names` is sorted, in a chunk that has lists.

    @staticmethod
    def of(records: Records, rows: np.ndarray, lists: Lists, usable_keys: np.ndarray, version: int) -> "Rows":
        """The graph rows of these records, given their lists."""
        named = np.zeros(len(records), bool)
        named[rows] = named[lists.target] = True
        numbers = np.cumsum(named, dtype=np.int32) - 1
        columns = (records.status[rows], records.time[rows], records.sequence[rows], usable_keys)
        return Rows(
            records.names.filter(named),
            records.revision[named],
            numbers[rows],
            *columns,
            lists.renumbered(numbers),
            version,
        )

    def encode(self) -> bytes:
        """The rows as a chunk."""
        arrays = {name: getattr(self, name) for name in _COLUMNS}
        return codec.encode(
            {"version": self.version, "in_order": self.in_order},
            names_to_arrays(self.names) | arrays | self.lists.to_arrays(),
        )

    @staticmethod
    def decode(chunk: bytes) -> "Rows":
        """The inverse of `encode`."""
        header, arrays = codec.decode(chunk)
        columns: dict[str, Any] = header | {name: arrays[name] for name in _COLUMNS}
        return Rows(names_from_arrays(arrays), lists=Lists.from_arrays(arrays), **columns)

    def to_arrow(self) -> pa.RecordBatch:
        """The graph's columns, with `event_time` in microseconds, then `sequence`."""
        source, id = split_names(self.names)
        target = self.lists.target
        parts = [
            source.take(target),
            id.take(target),
            pa.array(self.lists.weight),
            pa.array(self.revisions[target]),
        ]
        neighbors = pa.StructArray.from_arrays(parts, fields=list(NEIGHBOR))
        columns = {
            "source": source.take(self.row),
            "id": id.take(self.row),
            "event_time": pa.array(self.time, mask=self.time == MISSING),
            "neighbors": pa.ListArray.from_arrays(self.lists.offsets.astype(np.int32), neighbors),
            "revision": pa.array(self.revisions[self.row]),
            "version": pa.array(np.full(len(self.row), self.version, np.int64)),
            "status": pa.array(STATUSES).take(self.status),
            "sequence": pa.array(self.sequence, mask=self.sequence == MISSING),
        }
        return pa.RecordBatch.from_pydict(columns)


_COLUMNS = ("revisions", "row", "status", "time", "sequence", "usable_keys")


def pieces(rows: np.ndarray, lengths: np.ndarray) -> Iterator[np.ndarray]:
    """The rows in runs of about `CHUNK_ENTRIES` neighbours, a row counting as a few."""
    piece = np.cumsum(lengths + 4) // CHUNK_ENTRIES
    return iter(np.split(rows, np.flatnonzero(np.diff(piece)) + 1) if len(rows) else ())
