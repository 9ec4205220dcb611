"""The writer of a live table: it takes each batch, commits it, and looks after the table between batches."""

import contextlib
import hashlib
import json
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from sparkstream_er.core.base import progress
from sparkstream_er.core.base.arrays import whole
from sparkstream_er.core.base.heap import giving_back
from sparkstream_er.core.graph.list_pruning import Step as Pruning
from sparkstream_er.core.graph.rows import Rows
from sparkstream_er.core.live.batch import Graph
from sparkstream_er.core.live.step import Step
from sparkstream_er.core.live.table import Table
from sparkstream_er.core.revision.plan import require_unchanged
from sparkstream_er.core.store.checkpoint import (
    has_begun,
    other_checkpoints,
    require_whole_logs,
    require_whole_state,
)
from sparkstream_er.core.store.files import Files
from sparkstream_er.core.store.lease import Lease
from sparkstream_er.core.store.manifest import Manifest, checkpoint_of, newest_manifest
from sparkstream_er.core.store.requests import Request
from sparkstream_er.core.store.store import Store
from sparkstream_er.spark.base.arrow import collect_arrow
from sparkstream_er.spark.live import staging
from sparkstream_er.spark.live.loading import note_loads, remove_loads, wake
from sparkstream_er.spark.live.publisher import Publisher
from sparkstream_er.spark.live.reading import Snapshot
from sparkstream_er.spark.live.tasks import tasks_of
from sparkstream_er.spark.publishing.publication import Publication
from sparkstream_er.spark.records.forgetting import can_tell, telling
from sparkstream_er.spark.shards.segment_folders import in_checkpoint

_LOG = logging.getLogger(__name__)
_ASKING_SECONDS, _PAUSE_SECONDS = 0.5, 5


@dataclass(frozen=True)
class Job:
    """What a sink needs. It holds no DataFrame, so that Spark Connect can send it to the server."""

    files: Files
    retention: float
    steps: Sequence[Step]
    pruning: Sequence[Pruning]
    notes: dict[str, Any]
    on_change: Callable[[DataFrame, int], Any] | None
    requests: Sequence[Request] = ()
    publications: Sequence[Publication] = ()


class Sink:
    """The function for `foreachBatch`. Batches and the upkeep take turns at the table, through `_turn`."""

    # This process's open sinks, so that a restart need not wait for the last one to notice that it has ended.
    _open: ClassVar[dict[str, "Sink"]] = {}

    def __init__(self, job: Job) -> None:
        """Until it is opened it can be pickled, as Spark Connect needs."""
        self.job = job
        self._is_opened = False

    @property
    def store(self) -> Store:
        return self._table.store

    def open(self, spark: SparkSession, revise: Callable[[Store], None] | None = None) -> None:
        """Check the table against the job, take the lease, let `revise` bring it in line with the job, and load it."""
        job, self._spark = self.job, spark
        earlier = Sink._open.get(job.files.path())
        if earlier is not None and not earlier._is_active():
            earlier.close()
        _check(job, found := newest_manifest(job.files), revise is not None)
        self._publishers = [Publisher(one, spark, job.files, found) for one in job.publications]
        self._lease, self._busy, self._closed = Lease(job.files), threading.RLock(), threading.Event()
        # Held from a commit until `on_change` has had it, so that it gets batches in order.
        self._telling = threading.RLock()
        self._is_active: Callable[[], bool] = lambda: True
        self._is_opened, self._is_spoiled = True, False
        Sink._open[job.files.path()] = self
        self._lease.renew_until(self._closed)
        try:
            if revise is not None:
                revise(self._delivered(Store(job.files, job.retention, self._lease)))
            self._load()
            staged = [staging.FOLDER] if job.files.exists(staging.FOLDER) else []
            for name in [*other_checkpoints(job.files, self.store.checkpoint), *staged]:
                self._lease.check()  # It may be a later writer's.
                job.files.delete(name)
            # Until Spark has committed the last batch, it may replay it, and `on_change` must then get that one.
            self._awaits_replay = not self._is_settled(self.store)
            self._tidy()
        except BaseException:
            self.close()
            raise

    def _delivered(self, store: Store) -> Store:
        """`on_change` only ever gets the last batch, so one that it may have missed comes before a revision."""
        if "undelivered" in store.notes or not self._is_settled(store):
            self._deliver(store.manifest)
        return store

    def _load(self) -> None:
        job = self.job
        store = Store(job.files, job.retention, self._lease)
        store.notes |= job.notes
        self._table = Table(store, job.pruning, job.steps, lambda: self._spark, tasks_of(self._spark))

    @contextlib.contextmanager
    def _turn(self) -> Iterator[Table]:
        """The table, for this thread alone. After a turn that failed, it is loaded again from its last commit."""
        with self._busy:
            if self._closed.is_set():
                raise RuntimeError(
                    f"The query of the table {self.job.files.path()} has stopped. "
                    "The table stays at its last committed batch. Start the query again to go on."
                )
            if self._is_spoiled:
                self._lease.recover()
                self._load()
            self._is_spoiled = True
            yield self._table
            self._is_spoiled = False

    def seed(self, number: int, rows: pa.Table) -> None:
        """Give a stage of a new table the rows that it starts from."""
        with self._turn() as table:
            stage: Any = table.stages[number]
            stage.seed(rows)
            table.store.commit(table.store.batch, time.time())

    def serve(self) -> None:
        """Apply what other processes have asked for, and the job's own requests, as a batch of its own."""
        with self._telling:
            if self._awaits_replay:
                return
            self._deliver_own()
            with self._turn() as table:
                self._settle(table)
                table.serve(time.time(), self._own_requests(table.store))
                if table.store.notes.get("inbox") and table.erasures.await_a_batch:
                    wake(self._spark, table.store)
            self._deliver_own()
            self._publish()

    def _publish(self) -> None:
        """No file is removed meanwhile. A target's fault does not spoil the table, so this is not a turn."""
        with self._busy:
            for publisher in () if self._closed.is_set() else self._publishers:
                publisher.publish(self._spark, self.store.manifest, self._lease.check)

    def _settle(self, table: Table) -> None:
        """Remove what only a replay of the last batch could need, if Spark has committed it. Erasures wait for this."""
        store = table.store
        if (store.notes.get("loads") or "renewed" in store.notes) and self._is_settled(store):
            remove_loads(store, store.batch)
            table.erasures.clear_checkpoint(time.time(), can_tell(self._spark))

    def _own_requests(self, store: Store) -> list[Request]:
        """They are served once, though every start brings them."""
        if not self.job.requests or store.notes.get("given") == self._digest:
            return []
        store.notes["given"] = self._digest
        return list(self.job.requests)

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(json.dumps(self.job.requests).encode()).hexdigest()[:32]

    def _deliver_own(self) -> None:
        """Spark does not replay a batch of the table's own, so the table notes that `on_change` has yet to get it."""
        with self._turn() as table:
            manifest = table.store.manifest
        if "undelivered" in manifest["notes"]:
            self._deliver(manifest)
            with self._turn() as table:
                del table.store.notes["undelivered"]
                table.store.commit(table.store.batch, time.time())

    def _deliver(self, manifest: Manifest) -> None:
        if self.job.on_change is not None:
            snapshot = Snapshot(self._spark, self.job.files, manifest)
            if snapshot.has_changes(snapshot.batch_id):
                self.job.on_change(snapshot.changes(None, snapshot.batch_id - 1), snapshot.batch_id)

    def attend(self, is_active: Callable[[], bool]) -> None:
        """Serve requests and enforce the retention while the query runs, even if no batch comes. Close when it ends."""
        self._is_active = is_active

        def run() -> None:
            period, last = min(max(self.job.retention / 20, 0.2), 60), time.monotonic()
            asked = last
            # Asking fails once the session has stopped.
            with contextlib.suppress(Exception):
                while not self._closed.wait(0.2) and is_active():
                    if time.monotonic() > asked + _ASKING_SECONDS:
                        self._keep_serving()
                        asked = time.monotonic()
                    if time.monotonic() - last > period:
                        self._keep_up()
                        last = time.monotonic()
                with self._turn() as table:
                    self._settle(table)
            self.close()

        threading.Thread(target=run, name="sparkstream_er upkeep", daemon=True).start()

    def _keep_serving(self) -> None:
        """A fault that lasts stops the query at its next batch."""
        try:
            self.serve()
        except Exception as error:
            if not self._closed.wait(_PAUSE_SECONDS):
                _LOG.warning("Requests to %s could not be applied yet: %s", self.job.files.path(), error)

    def _keep_up(self) -> None:
        try:
            self._tidy()
        except Exception as error:
            if not self._closed.is_set():
                _LOG.warning("Expired files of %s could not be removed yet: %s", self.job.files.path(), error)

    def _tidy(self) -> None:
        with self._turn() as table:
            store = table.store
            # Until Spark has committed the last batch, it may replay it, and needs its input and its log.
            if self._is_settled(store):
                remove_loads(store, store.batch)
                store.commit(store.batch, time.time())

    def _is_settled(self, store: Store) -> bool:
        return store.batch < 0 or self.job.files.exists(f"{store.checkpoint}/commits/{store.batch}")

    def close(self) -> None:
        """Let go of the table, for good."""
        with self._busy:
            if not self._closed.is_set():
                self._closed.set()
                vars(self).pop("_table", None)  # The query may be kept for long, and must not hold the rows.
                self._publishers = []
                if Sink._open.get(self.job.files.path()) is self:
                    del Sink._open[self.job.files.path()]
                with contextlib.suppress(Exception):
                    self._lease.release()

    def __call__(self, batch: DataFrame, batch_id: int) -> None:
        if not self._is_opened:
            self.open(batch.sparkSession)
            self.attend(lambda: True)
        with self._turn() as table:
            self._lease.check()  # The batch's tasks write to the checkpoint.
            checkpoint = table.store.checkpoint
            self._settle(table)
            deletes = table.erasures.deletes(batch_id)
            is_new = batch_id > table.store.batch
            staged = staging.Staged(batch, self.job.files) if staging.is_large_load(table, batch) else None
        try:
            with giving_back():
                self._commit(batch, batch_id, self._computed(batch, deletes, checkpoint, is_new, staged))
        finally:
            if staged is not None:
                staged.remove()

    def _computed(
        self, batch: DataFrame, deletes: Any, checkpoint: str, is_new: bool, staged: staging.Staged | None
    ) -> pa.Table | staging.Staged | None:
        """One action, and also for a batch that is already in the table: Spark commits state as it is consumed."""
        try:
            segments = in_checkpoint(batch.sparkSession, self.job.files, checkpoint)
            with telling(batch.sparkSession, deletes), segments, progress.part("finding candidate pairs"):
                if not is_new:
                    batch.write.format("noop").mode("overwrite").save()
                    return None
                if staged is None:
                    return collect_arrow(batch)
                staged.write()
                return staged
        except Exception as error:
            if "CANNOT_LOAD_STATE_STORE" in str(error):
                require_whole_state(self.job.files, checkpoint)
            raise

    def _commit(self, batch: DataFrame, batch_id: int, rows: pa.Table | staging.Staged | None) -> None:
        with self._telling:
            self._spark = batch.sparkSession
            self.serve()
            self._awaits_replay = True
            with self._turn() as table:
                if rows is not None and batch_id > table.store.batch:
                    _write(table, rows, batch_id)
                manifest = table.store.manifest
            self._deliver(manifest)
            self._awaits_replay = False
            self.serve()


def unpacked(rows: pa.Table) -> tuple[Graph, pa.Table | None]:
    """The graph and the profiles in a batch of the table's one stream."""
    parts = {name: rows[name].drop_null() for name in rows.column_names}
    if "chunk" in parts:
        graph = Graph.of_chunks([Rows.decode(chunk.as_py()) for chunk in parts["chunk"]])
    else:
        graph = Graph.of_table(pa.Table.from_struct_array(whole(parts["row"])))
    return graph, pa.Table.from_struct_array(whole(parts["profile"])) if "profile" in parts else None


def _write(table: Table, rows: pa.Table | staging.Staged, batch_id: int) -> None:
    if isinstance(rows, staging.Staged):
        profiles: pa.Table | None = rows.load(table, batch_id)
    else:
        graph, profiles = unpacked(rows)
        table.apply(batch_id, graph, profiles)
    note_loads(table.store, profiles, batch_id)
    remove_loads(table.store, batch_id - 1)
    table.store.commit(batch_id, time.time())


def _check(job: Job, manifest: Manifest | None, revises: bool) -> None:
    """Refuse a folder that this job cannot continue."""
    files, batch = job.files, -1 if manifest is None else manifest["batch"]
    if manifest is None and (
        found := [name for name in ("data", "checkpoint", "inbox") if files.sizes(name)]
    ):
        raise ValueError(
            f"{files.path(found[0])} has files, but {files.path()} is not a live table. Use an empty folder."
        )
    if manifest is not None and manifest["notes"].get("kept"):
        raise ValueError(
            f"{files.path()} holds a static result, which no stream can continue. Start at a new path, with the "
            "static data as history and previous=read_table(spark, ...) to keep the entity ids."
        )
    checkpoint = checkpoint_of({} if manifest is None else manifest["notes"])
    require_whole_logs(files, checkpoint)
    committed = max(
        (int(name) for name in files.sizes(f"{checkpoint}/commits") if name.isdigit()), default=-1
    )
    if committed > batch or (batch >= 0 and not files.exists(f"{checkpoint}/offsets/{batch}")):
        raise ValueError(
            f"The table {files.path()} is at batch {batch}, but its checkpoint is at batch {committed}, so records "
            "would be lost. Restore the two together, or start afresh at a new path, with previous= to keep entity ids."
        )
    if manifest is not None and has_begun(files, manifest) and not revises:
        require_unchanged(manifest["notes"], job.notes, f"The table {files.path()}")
