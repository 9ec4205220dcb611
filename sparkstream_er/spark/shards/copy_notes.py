"""Whether a shard's task runs where a copy of its window is, so that its snapshot need not be touched.

That must be known in the task itself, before the operator. Python cannot be asked there: Spark shuffles again after
a Python function. So the operator leaves a note in a property of its executor's JVM, and the next batch reads it.
"""

import os
import time
from pathlib import Path

from pyspark import TaskContext
from pyspark.errors import AnalysisException
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from sparkstream_er.core.shards.local_copies import Copies, remove_abandoned

# A note lasts until the hour ends, so the copies of a query that has stopped can be removed safely.
_HOUR = 3600
_BATCH = "streaming.sql.batchId"


def can_take_notes(spark: SparkSession) -> bool:
    """A deployment may forbid `reflect`."""
    blank = F.lit("")
    try:
        return bool(spark.range(0).select(write_note(blank, blank, blank), _read_note(blank)).columns)
    except AnalysisException:
        return False


def note(run: str, batches_ago: int = 0) -> str:
    """In a task: what the operator notes after a batch. The job group changes whenever the query is started."""
    batch = int(_of_task(_BATCH) or 0) - batches_ago
    return f"{run} {_of_task('spark.jobGroup.id')} {batch} {time.time() // _HOUR}"


def label(run: str, is_local: bool) -> str:
    """In a task: its query, then the notes that make a shard warm.

    A batch without data leaves no note. On a cluster that looks the same as a batch that ran on another executor,
    after which the journal may be full or sealed. So there, only the last batch's note counts.
    """
    return "\n".join([query_id(), note(run, 1), note(run, 2 if is_local else 1)])


def name_of(label: Column, shard: Column) -> Column:
    """The name of a shard's note and copies."""
    return F.concat_ws("-", F.substring_index(label, "\n", 1), shard)


def is_warm(label: Column, name: Column) -> Column:
    """Whether this JVM holds one of the label's notes under that name."""
    return F.array_contains(F.slice(F.split(label, "\n"), 2, 2), _read_note(name))


def this_task() -> Column:
    """A text that tells the running task from the others."""
    return F.reflect(F.lit("org.apache.spark.TaskContext"), F.lit("get"))


def write_note(name: Column, note: Column, reader: Column) -> Column:
    """Leave a note in this JVM. The column's value is the note before.

    The note is blank unless its `reader` was this task. Spark shuffles between the two if the session's number of
    partitions is not the checkpoint's, and the note then says nothing about where the operator will run.
    """
    note = F.when(reader == this_task(), note).otherwise("")
    return F.reflect(F.lit("java.lang.System"), F.lit("setProperty"), _property(name), note)


def copies_for(name: str) -> Copies | None:
    """In a task: a shard's copies."""
    return Copies(swept_folder() / name) if query_id() else None


def swept_folder() -> Path:
    """In a task: the folder of all copies, which Spark removes when the executor ends."""
    folder = Path(os.environ["SPARK_LOCAL_DIRS"].split(",")[0], "sparkstream_er")
    remove_abandoned(folder)
    return folder


def _read_note(name: Column) -> Column:
    return F.reflect(F.lit("java.lang.System"), F.lit("getProperty"), _property(name), F.lit(""))


def _property(name: Column) -> Column:
    return F.concat(F.lit("sparkstream_er."), name)


def _of_task(name: str) -> str:
    task = TaskContext.get()
    return (task and task.getLocalProperty(name)) or ""


def query_id() -> str:
    """In a task: its query's id. It is empty in a `foreachBatch` under Spark Connect."""
    return _of_task("sql.streaming.queryId") if _of_task(_BATCH) else ""
