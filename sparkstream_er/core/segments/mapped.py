"""Named arrays as versioned bytes that can be used where they lie. The layout is in docs/formats.md."""

import json
import struct
import zlib
from collections.abc import Iterable, Mapping
from functools import partial, reduce
from typing import Any, BinaryIO

import numpy as np

from sparkstream_er.core.base.codec import check_version

Arrays = Mapping[str, np.ndarray]

MAGIC, VERSION = b"SSEG", 1
_HEAD = struct.Struct("<4sHII")  # Magic, version, CRC-32 of all that follows it, length of the JSON.
_UNCHECKED, _ALIGNMENT = 10, 8
REMEDY = "Restore it from a backup. Or start a live table with revise='reload', and any other query afresh."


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
    crc = _crc([struct.pack("<I", len(text)), text, *parts])
    return b"".join([_HEAD.pack(MAGIC, VERSION, crc, len(text)), text, *parts])


def _crc(parts: Iterable[Any]) -> int:
    return reduce(lambda crc, part: zlib.crc32(part, crc), parts, 0)


def check(file: BinaryIO, what: str) -> None:
    """Raise unless the file is as it was written. The kernels trust its offsets."""
    head = file.read(_HEAD.size)
    if len(head) == _HEAD.size and head.startswith(MAGIC):
        _, version, crc, _ = _HEAD.unpack(head)
        check_version(version, VERSION, what)
        file.seek(_UNCHECKED)
        if version and crc == _crc(iter(partial(file.read, 1 << 20), b"")):
            return
    raise ValueError(f"{what} is damaged. {REMEDY}")


def view(data: Any) -> Arrays:
    """The arrays in a buffer, read-only and not copied."""
    data = memoryview(data).toreadonly()
    start = _HEAD.size + _HEAD.unpack_from(data)[-1]
    layout = json.loads(bytes(data[_HEAD.size : start]))
    return {name: np.frombuffer(data, dtype, count, start + place) for name, dtype, count, place in layout}


def read_only(arrays: Arrays) -> Arrays:
    """Arrays in memory as `view` would give them, so that a kernel is compiled once."""
    views = {name: np.ascontiguousarray(array).view() for name, array in arrays.items()}
    for array in views.values():
        array.flags.writeable = False
    return views
