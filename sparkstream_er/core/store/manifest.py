"""Manifests, and the data files that they name. The layout is in docs/formats.md.

A commit writes its data files and then one manifest. A manifest that does not parse was never committed.
"""

import contextlib
import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sparkstream_er.core.base.codec import check_version
from sparkstream_er.core.store.files import Files

FORMAT = 1
Manifest = dict[str, Any]
Entry = dict[str, Any]  # A data file: its name, its size, and what its relation or log notes about it.


def manifest_name(number: int) -> str:
    """The file of that commit."""
    return f"manifests/{number:012}.json"


def manifest_numbers(files: Files) -> list[int]:
    """The manifests present, whole or not, newest first."""
    stems = (name.removesuffix(".json") for name in files.sizes("manifests"))
    return sorted((int(stem) for stem in stems if stem.isdigit()), reverse=True)


def read_manifest(files: Files, number: int) -> Manifest | None:
    """That manifest, or None if it is incomplete or gone."""
    try:
        manifest = json.loads(files.read(manifest_name(number)))
    except (FileNotFoundError, ValueError):
        return None
    check_version(manifest["format"], FORMAT, f"The table {files.path()}")
    return manifest


def newest_manifest(files: Files) -> Manifest | None:
    """The last commit, or None if there is no table."""
    for _ in range(3):  # A running writer may finish or remove a manifest between two looks.
        numbers = manifest_numbers(files)
        manifest = next(filter(None, (read_manifest(files, number) for number in numbers)), None)
        if not numbers or (manifest is not None and manifest["number"] == numbers[0]):
            return manifest
        # Spark commits a batch after we do. If it has not, the incomplete manifest is a write in progress.
        after = -1 if manifest is None else manifest["batch"]
        commits = files.sizes(f"{checkpoint_of({} if manifest is None else manifest['notes'])}/commits")
        if not any(name.isdigit() and int(name) > after for name in commits):
            return manifest
    raise damaged(files, manifest_name(numbers[0]), "is incomplete")


def last_batch_id(manifest: Manifest) -> int:
    """The id that users see. It counts Spark's batches, and those that the table has made `between` them."""
    return manifest["batch"] + manifest["notes"].get("between", 0)


def checkpoint_of(notes: Mapping[str, Any]) -> str:
    """The folder of Spark's checkpoint. A revision of the graph makes a new one."""
    return notes.get("checkpoint", "checkpoint")


def damaged(files: Files, name: str, fault: str) -> OSError:
    """The error for a committed file that is not as it was written."""
    return OSError(
        f"The table's file {files.path(name)} {fault}. Restore it from a backup, or rebuild the table at a "
        "new path, with previous= to keep its entity ids. Nothing was changed."
    )


def entries_of(manifest: Manifest) -> Iterator[Entry]:
    """Every data file of a commit."""
    for entries in manifest["relations"].values():
        yield from entries
    for log in manifest["logs"].values():
        yield from log["files"]


def require_whole(files: Files, entries: Iterable[Entry]) -> None:
    """Name the first data file that is missing or truncated."""
    sizes = files.sizes("data")
    for entry in entries:
        size = sizes.get(entry["file"].removeprefix("data/"))
        if size != entry["bytes"]:
            fault = (
                "is missing"
                if size is None
                else f"has {size:,} bytes, but was written with {entry['bytes']:,}"
            )
            raise damaged(files, entry["file"], fault)


def write_data(files: Files, owner: str, table: pa.Table) -> Entry:
    """Write a new data file. Its name is never used again, so an attempt that fails harms nothing."""
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        compression="zstd",
        compression_level=1,
        use_dictionary=False,
        write_statistics=["batch_id"],
        row_group_size=250_000,
    )
    name, data = f"data/{owner}-{uuid.uuid4().hex[:16]}.parquet", sink.getvalue()
    files.write(name, memoryview(data)[: data.size])  # type: ignore[arg-type]
    return {"file": name, "bytes": data.size}


@contextlib.contextmanager
def _opened(files: Files, entry: Entry) -> Iterator[pq.ParquetFile]:
    try:
        with files.open(entry["file"]) as file:
            yield pq.ParquetFile(file)
    except (pa.ArrowException, OSError) as error:
        raise damaged(files, entry["file"], f"cannot be read ({error})") from error


def read_data(files: Files, entry: Entry, columns: list[str] | None = None) -> pa.Table:
    """The inverse of `write_data`."""
    with _opened(files, entry) as file:
        return file.read(columns)


def read_columns(files: Files, entry: Entry, fields: Iterable[pa.Field]) -> Iterator[pa.Table]:
    """The same, a column at a time, each in one piece and in its field's type."""
    with _opened(files, entry) as file:
        for field in fields:
            yield file.read([field.name], use_threads=False).cast(pa.schema([field])).combine_chunks()
