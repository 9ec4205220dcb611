"""Ruling out a batch's hopeless pairs by their records' marks, without reading the records' fields again."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sparkstream_er.core.base.arrays import to_numpy
from sparkstream_er.core.base.arrow_bytes import from_bytes, to_bytes
from sparkstream_er.core.live.pairs import Pairs
from sparkstream_er.core.live.step import Tasks
from sparkstream_er.core.matching import live_scoring
from sparkstream_er.core.model.ceiling import Ceiling
from sparkstream_er.core.model.default import ByFields
from sparkstream_er.core.model.model import Sources
from sparkstream_er.core.store.memo import Memo
from sparkstream_er.core.store.relation import Relation

# Fewer are scored as soon as they would be screened.
LEAST_PAIRS = 5_000
# The driver marks this many at a time. More go to tasks, this many to each.
RECORDS_AT_ONCE = 25_000
PAIRS_AT_ONCE = 100_000
# The bound says little in a small table, or of free text. A screen that has passed this share of pairs is given up.
MOST_PASSED = 0.6
_ROUNDING = 1e-3


class Screen:
    """For one model. A record is marked when a pair first needs it. Marks are not stored: they follow the code."""

    def __init__(self, judge: ByFields, records: Relation, tasks: Tasks | None) -> None:
        self._least = judge.least_threshold - _ROUNDING
        self._ceiling = Ceiling(judge.model, judge.repeating, self._least)
        self._records, self._tasks = records, tasks
        self._marks: Memo | None = None
        self._seen = self._passed = 0

    def forget(self, keys: np.ndarray) -> None:
        """These records have other values now, or none."""
        if self._marks is not None:
            self._marks.forget(keys)

    def hopeful(self, pairs: Pairs, loss: float) -> Pairs:
        """At least the pairs that reach the model's least threshold, when their log odds lose this much."""
        if len(pairs) < LEAST_PAIRS or self._passed > MOST_PASSED * self._seen:
            return pairs
        # The loss changes a little with every batch, and a new ceiling must work out its tables again.
        if (least := self._least + math.floor(loss * 10) / 10) != self._ceiling.least:
            self._ceiling = replace(self._ceiling, least=least)
        marks, found = self._marked(pairs.records), []
        for start in range(0, len(pairs), PAIRS_AT_ONCE):
            part = pairs[np.arange(start, min(start + PAIRS_AT_ONCE, len(pairs)))]
            rows, left, right = live_scoring.with_rows(self._records, part, ["source"])
            keys = np.empty(len(rows), np.int64)
            keys[left], keys[right] = part.left, part.right
            own = marks.get(keys).reshape(len(keys), -1, 2)
            found.append(part[self._ceiling.hopeful(own, Sources.of(rows), left, right)])
        self._seen, self._passed = self._seen + len(pairs), self._passed + sum(map(len, found))
        return Pairs.joined(found)

    def _marked(self, keys: np.ndarray) -> Memo:
        """The marks, with those of these records."""
        new = keys if self._marks is None else keys[~self._marks.has(keys)]
        for some, marks in self._marks_of(new) if len(new) else ():
            self._marks = self._marks or Memo(marks[0].size)
            self._marks.put(some, marks.reshape(len(some), -1))
        assert self._marks is not None
        return self._marks

    def _marks_of(self, keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        parts = np.array_split(keys, -(-len(keys) // RECORDS_AT_ONCE))
        if self._tasks is not None and len(parts) > 1:
            packed = (one for part in parts for one in self._packed(part))
            return self._tasks(partial(_mark_packed, self._ceiling), ((one, len(one)) for one in packed))
        tables = (self._records.get(part, ["attributes"]).combine_chunks() for part in parts)
        return ((to_numpy(table["_key"]), self._ceiling.marks(table)) for table in tables)

    def _packed(self, keys: np.ndarray) -> Iterator[bytes]:
        """For one task or, if the records are long, for several."""
        table = self._records.get(keys, ["attributes"]).combine_chunks()
        rows = -(-len(table) // (table.nbytes // live_scoring.BYTES_A_TASK + 1))
        return (to_bytes(table.slice(start, rows)) for start in range(0, len(table), rows))


def _mark_packed(ceiling: Ceiling, packed: bytes) -> tuple[np.ndarray, np.ndarray]:
    table = from_bytes(packed)
    return to_numpy(table["_key"]), ceiling.marks(table)
