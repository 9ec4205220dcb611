"""Python objects between numbered tasks, through Spark's shuffle.

A message is pickled and cut into small rows, so that neither a row nor an Arrow batch is ever large, and a task can
read its messages one at a time. See `core.parts.rounds` for the rest.
"""

import pickle
import secrets
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from sparkstream_er.core.base.arrays import run_starts, to_numpy
from sparkstream_er.core.parts.rounds import SELF, Mail, Round
from sparkstream_er.spark.base.routing import key_for
from sparkstream_er.spark.base.workers import freeze_libraries

_SCHEMA = "to int, sender long, piece int, bytes binary"
_PIECE_BYTES, _PIECES_A_BATCH = 8192, 1024


def _posted(to: int, sender: int, message: Any) -> Iterator[pa.RecordBatch]:
    data = pa.py_buffer(pickle.dumps(message, protocol=5))
    for start in range(0, len(data), _PIECE_BYTES * _PIECES_A_BATCH):
        some = data[start : start + _PIECE_BYTES * _PIECES_A_BATCH]
        offsets = np.append(np.arange(0, len(some), _PIECE_BYTES), len(some)).astype(np.int32)
        count = len(offsets) - 1
        yield pa.RecordBatch.from_pydict(
            {
                "to": np.full(count, key_for(to), np.int32),
                "sender": np.full(count, sender, np.int64),
                "piece": np.arange(count, dtype=np.int32) + start // _PIECE_BYTES,
                "bytes": pa.Array.from_buffers(pa.binary(), count, [None, pa.py_buffer(offsets), some]),
            }
        )


def _runs(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[tuple[int, int], pa.Buffer]]:
    for batch in batches:
        to, sender = to_numpy(batch["to"]), to_numpy(batch["sender"])
        pieces = batch["bytes"].cast(pa.large_binary())
        _, ends, data = pieces.buffers()
        offsets = np.frombuffer(ends, np.int64)[pieces.offset :]
        starts = np.flatnonzero(run_starts(to, sender))
        for first, end in zip(starts, np.append(starts, len(to))[1:], strict=True):
            yield (int(to[first]), int(sender[first])), data[offsets[first] : offsets[end]]


def _opened(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, int, Any]]:
    for (to, sender), runs in groupby(_runs(batches), lambda run: run[0]):
        yield to, sender, pickle.loads(b"".join([data for _, data in runs]))


def sent(frame: DataFrame, write: Callable[[pa.RecordBatch], Mail]) -> DataFrame:
    """The messages that `write` makes of each batch of rows. They arrive in no particular order."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for to, message in write(batch):
                yield from _posted(to, secrets.randbits(63), message)
        freeze_libraries()

    return frame.mapInArrow(run, _SCHEMA)


def delivered(mail: DataFrame, parts: int) -> DataFrame:
    """Each part's messages in a partition of their own, by sender."""
    return mail.repartition(parts, "to").sortWithinPartitions("sender", "piece")


def read(
    mail: DataFrame, parts: int, work: Callable[[int, Mail], Iterable[pa.RecordBatch]], schema: str
) -> DataFrame:
    """The rows that `work` makes of each part's number and mail. That is `delivered`, or else only kept messages."""
    numbers = {key_for(number): number for number in range(parts)}

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for to, messages in groupby(_opened(batches), lambda message: message[0]):
            yield from work(numbers[to], ((sender, message) for _, sender, message in messages))

    return mail.mapInArrow(run, schema)


def answered(mail: DataFrame, parts: int, round: Round) -> DataFrame:
    """Deliver the mail, and give the messages of one round. A part sends each other part at most one."""

    def work(number: int, messages: Mail) -> Iterator[pa.RecordBatch]:
        for to, message in round(number, messages):
            yield from _posted(*((number, SELF) if to == SELF else (to, number)), message)

    return read(delivered(mail, parts), parts, work, _SCHEMA)
