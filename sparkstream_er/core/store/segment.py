"""An immutable run of a relation's rows, sorted by key, which answers look-ups without being read whole."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkstream_er.core.base.arrays import ranges, read_only, to_numpy, whole
from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.store.files import Files
from sparkstream_er.core.store.manifest import Entry, read_columns
from sparkstream_er.core.store.mapping import all_mapped, mapped, mapped_flags

Index = tuple[np.ndarray, np.ndarray]  # A column's values, ascending, and the row of each.
_HEAD = ("_key", "_commit", "_gone")


@compiled
def _common(own: np.ndarray, keys: np.ndarray, rows: np.ndarray, found: np.ndarray) -> int:
    """Walk two ascending arrays, and note the places of what they share. Long gaps in `own` are leapt."""
    row = count = 0
    for place in range(len(keys)):
        step = 1
        while row + step <= len(own) and own[row + step - 1] < keys[place]:
            row, step = row + step, 2 * step
        while step > 1:
            step //= 2
            if row + step <= len(own) and own[row + step - 1] < keys[place]:
                row += step
        if row < len(own) and own[row] == keys[place]:
            rows[count], found[count] = row, place
            row, count = row + 1, count + 1
    return count


def index_of(column: pa.Array) -> Index:
    """For a column of int64, or of lists of them."""
    nested = pa.types.is_list(column.type)
    held = to_numpy(column.flatten() if nested else column, 0)
    order = np.argsort(held)
    rows = to_numpy(pc.list_parent_indices(column))[order] if nested else order
    return held[order], rows.astype(np.int32)


class Segment:
    """`newest` marks the rows that no other segment has a later version of. `entry` is its file, once written."""

    def __init__(self, table: pa.Table, entry: Entry | None = None) -> None:
        self._table = mapped(table.combine_chunks())
        self._begin(self._table, entry, table.nbytes)

    def _begin(self, keys: pa.Table, entry: Entry | None, nbytes: int) -> None:
        self.entry, self.nbytes, self._keys = entry, nbytes, keys["_key"].to_numpy()
        self.newest, self.gone = mapped_flags(np.stack([np.ones(len(keys), bool), to_numpy(keys["_gone"])]))
        # How many rows are `newest`, and how many of those are not `gone`.
        self.standing, self.current = len(keys), len(keys) - int(np.count_nonzero(self.gone))
        self.has_dead_rows = False
        self._indexes: dict[str, Index] = {}

    def __len__(self) -> int:
        return len(self.gone)

    def outdate(self, rows: np.ndarray) -> None:
        """Note that these distinct rows, which were the newest, now have a later version."""
        self.newest[rows] = False
        self.standing -= len(rows)
        self.current -= len(rows) - int(np.count_nonzero(self.gone[rows]))

    def _select(self, columns: Sequence[str] | None) -> pa.Table:
        return self._table if columns is None else self._table.select(columns)

    def _index(self, name: str) -> Index:
        if name not in self._indexes:
            index = mapped(pa.table([*index_of(whole(self._select([name])[0]))], names=["value", "row"]))
            self._indexes[name] = index["value"].to_numpy(), index["row"].to_numpy()
        return self._indexes[name]

    def column(self, name: str) -> np.ndarray:
        """A column of numbers."""
        return self._keys if name == "_key" else self._select([name])[0].to_numpy()

    def rows(self, rows: np.ndarray, columns: Sequence[str] | None = None) -> pa.Table:
        """These rows, which are ascending."""
        table = self._select(columns)
        return table if len(rows) == len(table) else table.take(rows)

    def locate(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have these ascending keys, and which of the keys those are."""
        own = self.column("_key")
        # The segments of one large write divide the keys among them.
        start, stop = (keys.searchsorted(own[0]), keys.searchsorted(own[-1], "right")) if len(own) else (0, 0)
        rows, found = np.empty((2, min(len(own), stop - start)), np.int64)
        count = _common(read_only(own), read_only(keys[start:stop]), rows, found)
        return rows[:count], found[:count] + start

    def holding(self, name: str, values: np.ndarray) -> np.ndarray:
        """The rows whose column, of int64 or lists of them, holds one of these sorted values."""
        held, rows = self._index(name)
        starts = np.searchsorted(held, values)
        hit = held[np.minimum(starts, len(held) - 1)] == values if len(held) else np.zeros(len(values), bool)
        if not hit.any():
            return rows[:0]
        return rows[ranges(starts[hit], np.searchsorted(held, values[hit], "right") - starts[hit])]


class StoredSegment(Segment):
    """One that an earlier run wrote. Only its keys are read, until something else is asked of it."""

    def __init__(self, files: Files, entry: Entry, schema: pa.Schema) -> None:
        self._files, self._file, self._schema = files, entry, schema
        # The size only decides when it merges and is mapped, so a guess will do for a file of an earlier release.
        nbytes = entry.get("unpacked", 3 * entry["bytes"])
        self._head = self._read(_HEAD, nbytes)
        self._begin(pa.table(self._head), entry, nbytes)

    def _read(self, names: Sequence[str], nbytes: int) -> dict[str, pa.ChunkedArray]:
        columns = read_columns(self._files, self._file, map(self._schema.field, names))
        return {name: table[0] for name, table in zip(names, all_mapped(columns, nbytes), strict=True)}

    @cached_property
    def _table(self) -> pa.Table:  # type: ignore[override]
        rest = [name for name in self._schema.names if name not in _HEAD]
        columns = self._head | (self._read(rest, self.nbytes) if rest else {})
        return pa.Table.from_arrays([columns[name] for name in self._schema.names], schema=self._schema)

    def _select(self, columns: Sequence[str] | None) -> pa.Table:
        if columns is not None and set(columns) <= set(_HEAD):
            return pa.table({name: self._head[name] for name in columns})
        return super()._select(columns)
