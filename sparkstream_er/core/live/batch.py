"""A batch of graph rows as a table takes it: records by key instead of by name."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkstream_er.core.base.arrays import offsets_of, owners, to_numpy, whole
from sparkstream_er.core.base.hashing import hash_strings
from sparkstream_er.core.base.names import join_names
from sparkstream_er.core.base.schema import MISSING
from sparkstream_er.core.graph.lists import Lists
from sparkstream_er.core.graph.rows import Rows
from sparkstream_er.core.records.records import status_codes


def record_keys(table: pa.Table) -> np.ndarray:
    """The key of each row's record."""
    return hash_strings(join_names(table["source"], table["id"]))


@dataclass(frozen=True)
class Graph:
    """Rows, as in `Rows`. `after` says for each neighbour whether its name sorts after its list's owner."""

    rows: Rows
    keys: np.ndarray
    after: np.ndarray
    unfiltered: bool = False  # It has every row that the operator gave.

    @staticmethod
    def of_chunks(chunks: Sequence[Rows]) -> "Graph":
        """The operator's own output."""
        chunks = chunks or [Rows.decode(Graph.of_table(None).rows.encode())]
        starts = offsets_of(np.array([len(chunk.names) for chunk in chunks]))

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(chunk, name) for chunk in chunks])

        row = np.concatenate([chunk.row + start for chunk, start in zip(chunks, starts, strict=False)])
        target = np.concatenate(
            [chunk.lists.target + start for chunk, start in zip(chunks, starts, strict=False)]
        )
        offsets = offsets_of(np.concatenate([chunk.lists.lengths for chunk in chunks]))
        lists = Lists(offsets, target, np.concatenate([chunk.lists.weight for chunk in chunks]))
        names = pa.concat_arrays([chunk.names for chunk in chunks])
        rows = Rows(
            names,
            joined("revisions"),
            row,
            joined("status"),
            joined("time"),
            joined("sequence"),
            joined("usable_keys"),
            lists,
            0,
        )
        owner = row[owners(offsets)]
        if all(chunk.in_order for chunk in chunks):
            return Graph(rows, hash_strings(names), target > owner, True)
        return Graph(
            rows, hash_strings(names), to_numpy(pc.greater(names.take(target), names.take(owner))), True
        )

    @staticmethod
    def of_table(graph: pa.Table | None) -> "Graph":
        """Rows with the graph's columns and `sequence`, and `event_time` in microseconds."""
        if graph is None or not len(graph):
            none = np.empty(0, np.int64)
            rows = Rows(
                pa.array([], pa.large_string()),
                none,
                none,
                none.astype(np.int8),
                none,
                none,
                none,
                Lists.empty(0),
                0,
            )
            return Graph(rows, none, none.astype(bool))
        lists = whole(graph["neighbors"])
        others = pa.Table.from_struct_array(lists.flatten())
        names = pa.concat_arrays([join_names(part["source"], part["id"]) for part in (graph, others)])
        offsets = offsets_of(to_numpy(pc.list_value_length(lists), 0))
        rows = Rows(
            names=names,
            revisions=np.concatenate([to_numpy(part["revision"], 0) for part in (graph, others)]),
            row=np.arange(len(graph)),
            status=status_codes(graph["status"]),
            time=to_numpy(graph["event_time"], MISSING),
            sequence=to_numpy(graph["sequence"], MISSING),
            usable_keys=np.full(len(graph), -1),
            lists=Lists(offsets, len(graph) + np.arange(len(others)), to_numpy(others["weight"], 0.0)),
            version=0,
        )
        return Graph(
            rows, hash_strings(names), to_numpy(pc.greater(names[len(graph) :], names.take(owners(offsets))))
        )
