"""Where a stream's segments are: in the folder that the user names, or in a live table's checkpoint."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from pyspark import TaskContext
from pyspark.sql import SparkSession

from sparkstream_er.core.segments.shelf import Folder
from sparkstream_er.core.store.files import ArrowFiles, Files
from sparkstream_er.core.store.segment_files import FOLDER
from sparkstream_er.spark.base.locations import is_connect
from sparkstream_er.spark.shards.copy_notes import swept_folder

# Spark gives a job's tasks the settings of its session as local properties.
_SETTING = "spark.sparkstream_er.segments"


def checked(spark: SparkSession, segments: Any) -> str | None:
    """The folder that a true option `segments` names. None leaves it to a live table."""
    if segments is True:
        if is_connect(spark):
            raise ValueError(
                "segments=True needs classic Spark. Under Spark Connect, leave it unset for a live table. For "
                "writeStream, name a folder that every executor can reach, as in segments='s3://bucket/segments'."
            )
        return None
    if not isinstance(segments, str | os.PathLike) or not os.fspath(segments).strip():
        raise ValueError(f"segments={segments!r} must be True, False, or a folder such as 'out/segments'.")
    location = os.fspath(segments)
    return location if re.match(r"[a-zA-Z][\w+.-]+:/", location) else "file:" + os.path.abspath(location)


@contextlib.contextmanager
def in_checkpoint(spark: SparkSession, files: Files, checkpoint: str) -> Iterator[None]:
    """Around the action that runs a batch of a live table, in the query's own copy of the session."""
    if is_connect(spark):
        yield
        return
    spark.conf.set(_SETTING, files.path(f"{checkpoint}/{FOLDER}"))
    try:
        yield
    finally:
        spark.conf.unset(_SETTING)


def folder_of(location: str | None, stream: str) -> Folder:
    """In a task: a stream's own folder. Files that are not local are mapped from copies in Spark's local directory."""
    task = TaskContext.get()
    location = location or (task.getLocalProperty(_SETTING) if task else None)
    if not location:
        raise ValueError(
            "segments=True is for a live table, which keeps them in its checkpoint. For writeStream, name a folder "
            "that every executor can reach, as in segments='out/segments'."
        )
    try:
        files = ArrowFiles(f"{_escaped(location.rstrip('/'))}/{stream}")
    except (OSError, ValueError) as error:
        raise ValueError(
            f"The executors' Python cannot open {location} for the segments: {error}. Set up pyarrow for that file "
            "system, or use a folder that is mounted on every executor."
        ) from error
    copies = swept_folder().absolute() / f"segments-{stream}"
    if location.startswith("file:"):
        return Folder(files)
    copies.mkdir(parents=True, exist_ok=True)
    os.utime(copies)
    return Folder(files, ArrowFiles(f"file:{copies}"))


def _escaped(location: str) -> str:
    """Spark takes a path as it is written, but pyarrow reads a remote one as a URI."""
    remote = re.match(r"(?!file:)([^/]+//[^/]*)(.*)", location, re.DOTALL)
    return remote[1] + quote(remote[2]) if remote else location
