"""Clustering many links as tasks. An entity depends on its connected component alone, so each task gets whole ones."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from sparkstream_er.core.base.arrays import distinct, find, run_starts
from sparkstream_er.core.base.arrow_bytes import from_bytes, to_bytes
from sparkstream_er.core.base.connectivity import component_labels
from sparkstream_er.core.entities.constraints import Links
from sparkstream_er.core.live.step import Tasks
from sparkstream_er.core.matching import live_scoring

# Fewer stay on the driver, which spares a job.
DRIVER_LINKS = 50_000
LINKS_A_TASK = 25_000
# `entity_labels`, given its method and advice.
Label = Callable[[Links, np.ndarray, np.ndarray, Callable[[], pa.Table]], np.ndarray]
_Share = tuple[Links, np.ndarray, np.ndarray, bytes]


def labels_in_tasks(
    label: Label, links: Links, source: np.ndarray, repeating: np.ndarray, records: pa.Table, tasks: Tasks
) -> np.ndarray:
    """What `label` gives for all of them at once. `records` has no columns if it reads no values."""
    first, work, sent = np.arange(len(source)), partial(_labelled, label), []

    def shares() -> Iterator[tuple[_Share, int]]:
        for part in _parts(len(source), links):
            rows = distinct(np.append(links[0][part], links[1][part]))
            left, right = (find(end[part], rows).astype(np.int64) for end in links[:2])
            values = to_bytes(records.take(rows) if records.num_columns else records)
            share = (left, right, links[2][part]), source[rows], repeating[rows], values
            size = len(values) + 3 * left.nbytes + 2 * rows.nbytes
            if size > live_scoring.BYTES_A_TASK:
                first[rows] = rows[work(share)]
            else:
                sent.append(rows)
                yield share, size

    for number, found in enumerate(tasks(work, shares())):
        first[sent[number]] = sent[number][found]
    return first


def _labelled(label: Label, share: _Share) -> np.ndarray:
    links, source, repeating, values = share
    return label(links, source, repeating, partial(from_bytes, values))


def _parts(count: int, links: Links) -> list[np.ndarray]:
    """The positions of each task's links."""
    component = component_labels(count, links[0], links[1])[links[0]]
    order = np.argsort(component, kind="stable")
    starts = np.flatnonzero(run_starts(component[order]))
    return np.split(order, starts[run_starts(starts // LINKS_A_TASK)][1:])
