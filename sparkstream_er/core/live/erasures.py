"""What a table keeps of its erasures: which versions stay out, and which records its stream has yet to forget."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparkstream_er.core.base.arrays import distinct, is_in, to_numpy
from sparkstream_er.core.base.hashing import combine
from sparkstream_er.core.base.schema import DELETED, FOREVER, MISSING, OK
from sparkstream_er.core.live.batch import record_keys
from sparkstream_er.core.records.forgetting import Delete
from sparkstream_er.core.store import old_state, segment_files
from sparkstream_er.core.store.relation import Relation
from sparkstream_er.core.store.requests import Request
from sparkstream_er.core.store.store import Store

ERASE = "erase"  # The kind of request. Its `records` are pairs of a source and an id.
_NAME = {"source": pa.string(), "id": pa.string()}
# A row for each erasure of a `record`. `revision` is that of its values, or null if it was not current.
ERASED = _NAME | dict.fromkeys(("record", "revision", "batch_id"), pa.int64())
# The `batch` that is to forget a `record`. It takes a delete with this `time`, unless that is null.
FORGETTING = _NAME | dict.fromkeys(("record", "sequence", "time", "batch"), pa.int64())


def named_in(requests: Sequence[Request]) -> pa.Table:
    """`_key, source, id` of the records that these requests erase, each once."""
    names = sorted({tuple(name) for one in requests if one["kind"] == ERASE for name in one["records"]})
    table = pa.Table.from_pylist([dict(zip(_NAME, name, strict=True)) for name in names], pa.schema(_NAME))
    return table.add_column(0, "_key", pa.array(record_keys(table)))


def start_afresh(store: Store) -> None:
    """For a new checkpoint, made from the table's records. It has nothing to forget."""
    store.drop("forgetting")
    for note in ("renewed", "uncleared"):
        store.notes.pop(note, None)


class Erasures:
    """`batch` is always Spark's number here, and `batch_id` the id in the logs.

    A record leaves the checkpoint in two steps. A batch takes its delete and writes the whole state anew, and the
    table notes that batch as `renewed`. Once Spark has committed it, the older versions of the state are emptied.
    Where they cannot be, the note `uncleared` has the id of the last batch whose erasures they may still show.
    """

    def __init__(self, store: Store, records: Relation) -> None:
        self._store, self._records = store, records
        self._erased = store.relation("erased", ERASED)
        self._forgetting = store.relation("forgetting", FORGETTING)

    def note(self, batch_id: int, names: pa.Table, revisions: pa.Array) -> None:
        """Note that these records are erased."""
        keys, batches = to_numpy(names["_key"]), np.full(len(names), batch_id)
        columns = {"record": keys, "revision": revisions, "batch_id": batches}
        self._erased.put(combine(keys, batches), {name: names[name] for name in _NAME} | columns)

    def among(self, rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are of a record that was ever erased, and which are the very version that was."""
        keys = to_numpy(rows["_key"])
        if not len(self._erased):
            return np.zeros(len(keys), bool), np.zeros(len(keys), bool)
        found = self._erased.holding(["record"], keys, ["record", "revision"])
        held = found.drop_null()
        versions = combine(to_numpy(held["record"]), to_numpy(held["revision"]))
        given = combine(keys, to_numpy(rows["revision"]))
        return is_in(keys, to_numpy(found["record"])), is_in(given, versions)

    def forget(self, keys: np.ndarray) -> None:
        """Have the first batch that Spark has yet to begin forget these records."""
        if len(keys):
            batch = self._store.batch + 1
            self._assign(keys, batch + self._store.files.exists(f"{self._store.checkpoint}/offsets/{batch}"))

    def _assign(self, keys: np.ndarray, batch: int) -> None:
        if not len(keys) or not self._store.files.sizes(f"{self._store.checkpoint}/offsets"):
            return
        rows = self._records.aligned(keys, [*_NAME, "status", "sequence", "stamp", "event_time"])
        stamp, batches = to_numpy(rows["stamp"], MISSING), np.full(len(keys), batch)
        # A delete without a time would take that of a newer version in its batch, and win.
        time = np.maximum(np.where(stamp == FOREVER, to_numpy(rows["event_time"], 0), stamp), MISSING + 1)
        columns = {"record": keys, "time": pa.array(time, mask=to_numpy(rows["status"], OK) != DELETED)}
        columns |= {name: rows[name] for name in (*_NAME, "sequence")}
        self._forgetting.put(combine(keys, batches), columns | {"batch": batches})

    def deletes(self, batch: int) -> list[Delete] | None:
        """Those of this batch, or None if it forgets nothing. Every attempt at the batch gets the same."""
        rows = self._forgetting.holding(["batch"], np.array([batch]))
        if not len(rows):
            return None
        rows = rows.drop_null().sort_by("_key")
        return list(zip(*(rows[name].to_pylist() for name in (*_NAME, "sequence", "time")), strict=True))

    def end(self, batch: int, reached_operator: bool, seen: pa.Table) -> None:
        """Leave to the next batch what still waits, and the erased versions among those that this one has `seen`."""
        if not len(self._erased):
            return
        rows = self._forgetting.scan(["record", "batch"])
        own = to_numpy(rows["batch"])
        if reached_operator and (own == batch).any():
            self._store.notes["renewed"] = batch
        self._forgetting.delete(to_numpy(rows["_key"])[own != batch])
        waiting = to_numpy(rows["record"])[own >= batch + reached_operator]
        self._assign(
            distinct(np.concatenate([waiting, to_numpy(seen["_key"])[self.among(seen)[1]]])), batch + 1
        )

    @property
    def await_a_batch(self) -> bool:
        """Whether the stream has yet to forget a record."""
        return len(self._forgetting) > 0 and bool(
            (to_numpy(self._forgetting.scan(["batch"])["batch"]) > self._store.batch).any()
        )

    def clear_checkpoint(self, now: float, was_told: bool = True) -> None:
        """The second step. Call it once Spark has committed the table's last batch, and before it runs another."""
        store = self._store
        if "renewed" not in store.notes:
            return
        store.require_lease()
        # A shard has two state keys, or one with segments. A sorted order has one.
        sealed = store.notes["fingerprint"].get("segments")
        keys = (1 if sealed else 2) * store.notes["fingerprint"].get("shards", 0) or 1
        version = store.notes.pop("renewed") + 1
        in_files = was_told and (not sealed or segment_files.clear(store.files, store.checkpoint))
        if was_told and old_state.clear(store.files, store.checkpoint, version, keys) and in_files:
            store.notes.pop("uncleared", None)
        else:
            store.notes["uncleared"] = store.id_of(store.batch)
        store.commit(store.batch, now)
