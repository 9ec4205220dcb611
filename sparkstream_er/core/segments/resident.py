"""A process's maps of sealed files, and a bound on how much of them counts as its memory.

The system can always reclaim these pages. But YARN adds them to a container's memory, and would end the container.
"""

import ctypes
import mmap
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pyarrow as pa

from sparkstream_er.core.segments import mapped
from sparkstream_er.core.segments.mapped import Arrays

RESIDENT_BYTES = 1 << 30
_SECONDS = 0.05
_USAGE = Path("/proc/self/statm")

# They outlive a batch, since a new map would have to fault in all its pages again.
_MAPS: dict[str, tuple[pa.Buffer, Arrays]] = {}


def arrays_in(path: str, what: str) -> Arrays:
    """The arrays of a local file."""
    if path not in _MAPS:
        with open(path, "rb") as unmapped:
            mapped.check(unmapped, what)
        with pa.memory_map(path) as file:
            data = file.read_buffer()
        _MAPS[path] = data, mapped.view(data)
        if _USAGE.exists() and sum(data.size for data, _ in _MAPS.values()) > RESIDENT_BYTES:
            _watch()
    return _MAPS[path][1]


def unmap(is_unused: Callable[[str], bool]) -> None:
    """Let go of the maps of some paths."""
    for path in list(filter(is_unused, _MAPS)):
        del _MAPS[path]


def trim() -> None:
    """Past the bound, give back the pages of all maps. They stay in the system's cache."""
    excess = int(_USAGE.read_text().split()[2]) * mmap.PAGESIZE > RESIDENT_BYTES
    for data, _ in list(_MAPS.values()) if excess else ():
        _system().madvise(ctypes.c_void_p(data.address), ctypes.c_size_t(data.size), mmap.MADV_DONTNEED)


@cache
def _system() -> ctypes.CDLL:
    return ctypes.CDLL(None)


@cache
def _watch() -> None:
    def run() -> None:
        while True:
            trim()
            time.sleep(_SECONDS)

    threading.Thread(target=run, name="sparkstream_er maps", daemon=True).start()
