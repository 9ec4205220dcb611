"""Named arrays as versioned bytes that can be used where they lie. The layout is in docs/formats.md."""

import json
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from sparkstream_er.core.base.codec import check_version

Arrays = Mapping[str, np.ndarray]

MAGIC, VERSION = b"SSEG", 1
_HEAD = struct.Struct("<4sHIQ")  # Magic, version, length of the JSON, length of the arrays.
_ALIGNMENT = 8


def size_of(arrays: Arrays) -> int:
    """The bytes of the arrays."""
    return sum(array.nbytes for array in arrays.values())


def encode(arrays: Arrays) -> bytes:
    """Nothing is compressed, so a reader touches only the pages that it needs."""
    layout, parts, size = [], [], 0
    for name, array in arrays.items():
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        layout.append([name, array.dtype.str, len(array), size])
        padding = -array.nbytes % _ALIGNMENT
        parts += [array.data, memoryview(bytes(padding))]
        size += array.nbytes + padding
    text = json.dumps(layout).encode()
    text += b" " * (-(_HEAD.size + len(text)) % _ALIGNMENT)
    return b"".join([_HEAD.pack(MAGIC, VERSION, len(text), size), text, *parts])


def view(data: Any, what: str) -> Arrays:
    """The arrays in a buffer, read-only and not copied."""
    data = memoryview(data).toreadonly()
    magic, version, length, size = _HEAD.unpack_from(data) if len(data) >= _HEAD.size else (b"", 0, 0, 0)
    start = _HEAD.size + length
    if magic == MAGIC:
        check_version(version, VERSION, what)
    if magic != MAGIC or len(data) != start + size:
        raise ValueError(f"{what} is damaged. Restore it from a backup, or start afresh at a new path.")
    layout = json.loads(bytes(data[_HEAD.size : start]))
    return {name: np.frombuffer(data, dtype, count, start + place) for name, dtype, count, place in layout}


def read_only(arrays: Arrays) -> Arrays:
    """Arrays in memory as `view` would give them, so that a kernel is compiled once."""
    views = {name: np.ascontiguousarray(array).view() for name, array in arrays.items()}
    for array in views.values():
        array.flags.writeable = False
    return views
