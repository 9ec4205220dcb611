"""Giving freed memory back to the system. The allocators would keep what the largest batch has needed."""

import contextlib
import ctypes
import sys
import time
from collections.abc import Iterator

import pyarrow as pa

# Of this process's CPU. Lighter work frees little, and would soon take the same memory again.
HEAVY_SECONDS = 2.0


@contextlib.contextmanager
def giving_back() -> Iterator[None]:
    """Around work that may be heavy."""
    begun = time.process_time()
    yield
    if time.process_time() - begun >= HEAVY_SECONDS:
        pa.default_memory_pool().release_unused()
        # Only the GNU C library has it.
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(ctypes.c_size_t(0))
