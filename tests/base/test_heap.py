import platform

import numpy as np
import psutil
import pytest

from sparkstream_er.core.base import heap


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other allocators cannot be asked.")
def test_heavy_work_gives_back_the_holes_that_it_leaves(monkeypatch):
    monkeypatch.setattr(heap, "HEAVY_SECONDS", 0)
    with heap.giving_back():
        arrays = [np.ones(8_000) for _ in range(1_000)]  # 64 MB, in blocks that get no map of their own.
        held = psutil.Process().memory_info().rss
        arrays = arrays[::20]
    assert psutil.Process().memory_info().rss < held - 40e6
