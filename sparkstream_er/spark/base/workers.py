"""Spark's Python workers."""

import gc
from functools import cache


@cache
def freeze_libraries() -> None:
    """Spark collects a worker's garbage after each task, and would walk all of numba and pandas every time.

    Only a task may call this. The process is then one of Spark's workers, never the user's.
    """
    gc.collect()
    gc.freeze()
