"""The few file operations that a table needs. None of them is assumed to be atomic."""

import contextlib
import os
import posixpath
import uuid
from typing import Protocol

import pyarrow as pa
from pyarrow import fs


class Files(Protocol):
    """A folder. Names are relative to it."""

    def path(self, name: str = "") -> str:
        """The path as Spark spells it."""

    def read(self, name: str) -> bytes:
        """The file's content. Raises FileNotFoundError."""

    def open(self, name: str) -> pa.NativeFile:
        """The file, to read parts of. Raises FileNotFoundError."""

    def write(self, name: str, data: bytes) -> None:
        """Create or overwrite a file, and its folders."""

    def sizes(self, folder: str) -> dict[str, int]:
        """The name and size of each entry in a folder, which need not exist."""

    def exists(self, name: str) -> bool:
        """Whether there is such a file or folder."""

    def is_folder(self, name: str = "") -> bool:
        """Whether there is such a folder."""

    def delete(self, name: str) -> None:
        """Remove a file or a whole folder, if it exists."""


def unwritable(path: str, cause: object, number: int | None = None) -> OSError:
    """The error for a write that failed, as on a full disk."""
    message = (
        f"{path} cannot be written: {cause}. The table stays at its last committed batch. "
        "Make room or mend the fault, and start the query again."
    )
    return OSError(message) if number is None else OSError(number, message)


class ArrowFiles:
    """A local folder, or one at a URI that pyarrow knows."""

    def __init__(self, location: str) -> None:
        self._location = location.rstrip("/")
        if location.startswith("file:"):
            self._system, self._root = fs.LocalFileSystem(), "/" + location.removeprefix("file:").strip("/")
        else:
            self._system, self._root = fs.FileSystem.from_uri(location.replace("s3a://", "s3://", 1))

    def path(self, name: str = "") -> str:
        return f"{self._location}/{name}".rstrip("/")

    def _at(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root

    def read(self, name: str) -> bytes:
        with self._system.open_input_stream(self._at(name), compression=None) as stream:
            return stream.read()

    def open(self, name: str) -> pa.NativeFile:
        return self._system.open_input_file(self._at(name))

    def write(self, name: str, data: bytes) -> None:
        try:
            self._system.create_dir(posixpath.dirname(self._at(name)))
            with self._system.open_output_stream(self._at(name), compression=None) as stream:
                stream.write(data)
        except OSError as error:
            raise unwritable(
                self.path(name), os.strerror(error.errno) if error.errno else error, error.errno
            ) from error

    def replace(self, name: str, data: bytes) -> None:
        """As `write`, but a process that reads or maps the file meanwhile never sees a part of it."""
        unfinished = f"{name}.{uuid.uuid4().hex}"
        self.write(unfinished, data)
        self._system.move(self._at(unfinished), self._at(name))

    def sizes(self, folder: str) -> dict[str, int]:
        entries = self._system.get_file_info(fs.FileSelector(self._at(folder), allow_not_found=True))
        return {entry.base_name: entry.size or 0 for entry in entries}

    def exists(self, name: str) -> bool:
        return self._system.get_file_info(self._at(name)).type != fs.FileType.NotFound

    def is_folder(self, name: str = "") -> bool:
        return self._system.get_file_info(self._at(name)).type == fs.FileType.Directory

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            (self._system.delete_dir if self.is_folder(name) else self._system.delete_file)(self._at(name))
