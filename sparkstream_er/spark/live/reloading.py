"""A new checkpoint for a table whose graph changes.

Its batch 0 is a query of its own, which gives the table's records to the new operator. That batch's offsets are then
replaced by those of the table's streams, so the table's own query finds its state there and goes on where it was.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkstream_er.core.base.options import listed
from sparkstream_er.core.live.batch import Graph
from sparkstream_er.core.revision.offsets import Offsets, Sources
from sparkstream_er.core.revision.plan import impossible
from sparkstream_er.core.store.files import Files
from sparkstream_er.core.store.manifest import Manifest, checkpoint_of
from sparkstream_er.spark.base.arrow import collect_arrow
from sparkstream_er.spark.base.locations import is_connect, unglobbed
from sparkstream_er.spark.base.metadata import settings_of, with_settings
from sparkstream_er.spark.base.partitions import started
from sparkstream_er.spark.graph.operator_output import operator_of
from sparkstream_er.spark.live.pipeline import Pipeline, has_inbox
from sparkstream_er.spark.live.reading import Snapshot
from sparkstream_er.spark.live.runs import RELOADING
from sparkstream_er.spark.live.sink import unpacked
from sparkstream_er.spark.records.profiles import streams_of
from sparkstream_er.spark.shards.segment_folders import in_checkpoint

_INBOX = "inbox"
_READS = 2  # The plan reads its sources once for the graph, and once for the values.


class Reload:
    """It refuses, with nothing written, what it cannot do."""

    def __init__(self, pipeline: Pipeline, files: Files, manifest: Manifest) -> None:
        self._pipeline, self._files, self._manifest = pipeline, files, manifest
        self._spark, self._notes = pipeline.graph.sparkSession, manifest["notes"]
        self._refusal = partial(impossible, f"The table {files.path()}")
        if pipeline.profiles is None:
            raise self._refusal("its graph would change, and it holds no values to make that from")
        self._profiles, operator = pipeline.profiles, operator_of(pipeline.graph, pipeline.profiles)
        if operator is None:
            raise self._refusal(
                "its graph would change, which needs the graph as the library gave it, and made from the same "
                "DataFrame of profiles that the later steps have"
            )
        if pipeline.loader is None and None in self._notes.get("loads", {}).values():
            raise self._refusal("it has yet to take in static data that is no longer given")
        self._operator = operator
        self._offsets = Offsets.after(files, checkpoint_of(self._notes), manifest["batch"])
        self._sources = self._planned_sources()

    def graph(self, checkpoint: str) -> Graph:
        """Run batch 0 of this new checkpoint. Gives every record's list."""
        files, spark, work = self._files, self._spark, f"{checkpoint}/load"
        # A stream of one row makes a batch of the records, and their values need not be copied.
        files.write(f"{work}/once/row", b"0")
        once = spark.readStream.text(unglobbed(files.path(f"{work}/once")))
        records = Snapshot(spark, files, self._manifest).versions().crossJoin(F.broadcast(once)).drop("value")
        try:
            chunks = self._operator(with_settings(records, settings_of(self._profiles)))
        except AnalysisException as error:
            cause = "its keys read a column that the table does not hold. Name attributes with er.attribute"
            raise self._refusal(cause) from error
        output = files.path(f"{work}/chunks")

        def write(rows: DataFrame, _: int) -> None:
            with in_checkpoint(rows.sparkSession, files, checkpoint):
                rows.write.parquet(output)

        writer = (
            chunks.writeStream.outputMode("update")
            .queryName(f"{RELOADING} {checkpoint}")
            .foreachBatch(write)
            .trigger(availableNow=True)
        )
        query = started(writer, spark, files, checkpoint, self._pipeline.shards())
        try:
            query.awaitTermination()
        finally:
            query.stop()
        if not files.exists(f"{checkpoint}/commits/0"):
            raise RuntimeError(f"The revision of the table {files.path()} was stopped. Nothing was changed.")
        rows = collect_arrow(spark.read.schema("chunk binary").parquet(unglobbed(output)))
        files.delete(work)
        return unpacked(rows)[0]

    def carry_offsets(self, checkpoint: str) -> None:
        """Let the checkpoint that `graph` has begun continue the table's streams."""
        self._offsets.carry(checkpoint, *self._sources)

    def _planned_sources(self) -> tuple[Sources, Sources]:
        """What the old query read, and what the new one will."""
        earlier, streams = set(self._notes["settings"]["streamed"]), streams_of(self._profiles)
        inboxes = has_inbox(self._notes), self._pipeline.loader is not None
        count = self._offsets.count
        if streams is None or is_connect(self._spark):
            if (
                earlier != {*(self._pipeline.settings.streamed or ())}
                or inboxes[0] != inboxes[1]
                or not count
            ):
                raise self._refusal("that needs classic Spark, and profiles as create_profiles gave them")
            # Nothing moves, so it does not matter which reads are of one source.
            return range(count), range(count)
        reads = _numbered(streams)
        before, now = (
            [number for source, number in reads if source in earlier],
            [number for _, number in reads],
        )
        if count and len(earlier) == 1:
            before = before[: count // _READS - inboxes[0]]
        old, new = (
            [*own, *[_INBOX] * inbox] * _READS for own, inbox in zip((before, now), inboxes, strict=True)
        )
        if self._offsets.of(old) is None:
            raise self._refusal(
                f"the sources {listed(sorted(earlier))} do not read the streams that its checkpoint has. "
                "Give a further stream a source name of its own"
            )
        if sum(number in before for number in now) > len(before):
            raise self._refusal(
                "a further stream comes from the same readStream as an earlier one, and would miss what that has "
                "read. Give it a readStream of its own"
            )
        return old, new


def has_further_streams(pipeline: Pipeline, files: Files, manifest: Manifest) -> bool:
    """Whether the sources read more streams than the checkpoint has offsets for. No setting shows that."""
    profiles, notes = pipeline.profiles, manifest["notes"]
    if profiles is None or is_connect(profiles.sparkSession) or operator_of(pipeline.graph, profiles) is None:
        return False
    count = Offsets.after(files, checkpoint_of(notes), manifest["batch"]).count
    reads = len(_numbered(streams_of(profiles) or ())) + has_inbox(notes)
    return count is not None and count < _READS * reads


def _numbered(streams: Sequence[tuple[str, DataFrame]]) -> list[tuple[str, int]]:
    """Each read of a streaming relation in these frames, with its source. As in Spark, equal relations are one."""
    distinct: list[Any] = []
    found = []
    for source, frame in streams:
        leaves = frame._jdf.queryExecution().analyzed().collectLeaves()
        for leaf in (leaves.apply(place) for place in range(leaves.size())):
            if leaf.isStreaming():
                number = next((n for n, other in enumerate(distinct) if other.equals(leaf)), len(distinct))
                distinct[number : number + 1] = [leaf]
                found.append((source, number))
    return found
