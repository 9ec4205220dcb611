"""Arrays in nameless temporary files, which the system pages in as needed and removes with this process."""

import math
import mmap
import os
import tempfile
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

IN_MEMORY_BYTES = 1 << 20


def mapped(table: pa.Table) -> pa.Table:
    """The table, out of memory unless it is small."""
    return all_mapped([table], table.nbytes)[0]


def all_mapped(tables: Iterable[pa.Table], nbytes: int) -> list[pa.Table]:
    """The same for several, of about this size in all, which share a file. They pass through memory one by one."""
    if nbytes <= IN_MEMORY_BYTES:
        return list(tables)
    with tempfile.TemporaryFile() as file:
        starts = []
        for table in tables:
            starts.append(file.tell())
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
        file.flush()
        pages = _pages(file.fileno())
        return [pa.ipc.open_stream(pages[start:]).read_all() for start in starts]


def _pages(descriptor: int) -> pa.Buffer:
    """Python's own map holds a file descriptor for as long as it lives, and a large table would use them up."""
    if not os.path.exists(name := f"/dev/fd/{descriptor}"):
        return pa.py_buffer(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
    with pa.memory_map(name) as file:
        return file.read_buffer()


def mapped_flags(flags: np.ndarray) -> np.ndarray:
    """The same for booleans that will change."""
    if flags.nbytes <= IN_MEMORY_BYTES // 8:
        return flags
    with tempfile.TemporaryFile() as file:
        file.write(flags.data)
        file.flush()
        return np.frombuffer(mmap.mmap(file.fileno(), 0), bool).reshape(flags.shape)


def mapped_zeros(shape: tuple[int, ...], kind: type[np.generic]) -> np.ndarray:
    """The same for an array to fill. It is written out, so that a full disk raises here and not at a later store."""
    size = math.prod(shape) * np.dtype(kind).itemsize
    if size <= IN_MEMORY_BYTES:
        return np.zeros(shape, kind)
    with tempfile.TemporaryFile() as file:
        zeros = bytes(1 << 20)
        for start in range(0, size, len(zeros)):
            file.write(zeros[: size - start])
        file.flush()
        return np.frombuffer(mmap.mmap(file.fileno(), 0), kind).reshape(shape)
