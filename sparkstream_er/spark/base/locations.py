"""A user's path as a folder that both Spark and the driver can reach."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from sparkstream_er.core.store.files import ArrowFiles, Files, unwritable


def is_connect(spark: SparkSession) -> bool:
    """Whether the session is Spark Connect's, which has no JVM in this process."""
    return ".connect." in type(spark).__module__


def is_local(spark: SparkSession) -> bool:
    """Whether all tasks run in the driver's JVM, so that there is no executor to lose or to move to."""
    return bool(re.match(r"local(\[|$)", spark.conf.get("spark.master", None) or ""))


def unglobbed(path: str) -> str:
    """The path for Spark's readers, which take every path for a pattern."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def files_at(spark: SparkSession, path: str | os.PathLike[str]) -> Files:
    """The folder. On classic Spark, a path with no scheme is on Hadoop's default file system."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path).strip():
        raise ValueError(f"path={path!r} must name a folder, such as 'out/entities'.")
    location = os.fspath(path)
    if is_connect(spark):
        return ArrowFiles(
            location if re.match(r"[a-zA-Z][\w+.-]+:/", location) else "file:" + os.path.abspath(location)
        )
    session: Any = spark
    root = session._jvm.org.apache.hadoop.fs.Path(location)
    system = root.getFileSystem(session._jsparkSession.sessionState().newHadoopConf())
    if system.getUri().getScheme() == "file":
        # The JVM keeps the working directory that it started in.
        return ArrowFiles("file:" + os.path.abspath(root.toUri().getPath()))
    return HadoopFiles(session._jvm.org.apache.hadoop.fs.Path, system, system.makeQualified(root).toString())


class HadoopFiles:
    """A folder on any file system that Hadoop knows. Content passes through local files, as py4j is slow."""

    def __init__(self, path_class: Any, system: Any, location: str) -> None:
        self._path_class, self._system, self._location = path_class, system, location

    def _at(self, name: str) -> Any:
        return self._path_class(self.path(name))

    def path(self, name: str = "") -> str:
        return f"{self._location}/{name}".rstrip("/")

    def read(self, name: str) -> bytes:
        from py4j.protocol import Py4JJavaError

        with tempfile.TemporaryDirectory() as folder:
            try:
                self._system.copyToLocalFile(
                    False, self._at(name), self._path_class(f"file:{folder}/copy"), True
                )
            except Py4JJavaError as error:
                missing = "FileNotFound" in error.java_exception.getClass().getName()
                raise (FileNotFoundError if missing else OSError)(
                    f"{self.path(name)}: {error.java_exception}"
                ) from error
            return Path(folder, "copy").read_bytes()

    def open(self, name: str) -> pa.NativeFile:
        return pa.BufferReader(self.read(name))

    def write(self, name: str, data: bytes) -> None:
        from py4j.protocol import Py4JJavaError

        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "copy").write_bytes(data)
            try:
                self._system.copyFromLocalFile(
                    False, True, self._path_class(f"file:{folder}/copy"), self._at(name)
                )
            except Py4JJavaError as error:
                raise unwritable(self.path(name), str(error.java_exception).splitlines()[0]) from error

    def sizes(self, folder: str) -> dict[str, int]:
        entries = self._system.listStatus(self._at(folder)) if self.exists(folder) else ()
        return {entry.getPath().getName(): entry.getLen() for entry in entries}

    def exists(self, name: str) -> bool:
        return self._system.exists(self._at(name))

    def is_folder(self, name: str = "") -> bool:
        return self.exists(name) and self._system.getFileStatus(self._at(name)).isDirectory()

    def delete(self, name: str) -> None:
        self._system.delete(self._at(name), True)
