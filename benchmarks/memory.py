"""The memory of this process, its JVM and its Python workers together."""

import contextlib
import threading
from collections.abc import Callable, Sequence

import psutil


def used(
    roots: Sequence[psutil.Process] | None = None,
    mapped: bool = False,
    without: Sequence[psutil.Process] = (),
) -> int:
    """Resident bytes of some processes and their descendants. Files that are `mapped` count only on request."""

    def family(processes: Sequence[psutil.Process]) -> set[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            return {member for one in processes for member in (one, *one.children(recursive=True))}
        return set()

    total = 0
    for process in family([psutil.Process()] if roots is None else roots) - family(without):
        with contextlib.suppress(psutil.Error):
            # Hadoop starts commands such as chmod. Until one has started, it shows the JVM's memory as its own.
            if process.name().startswith(("java", "python")):
                info = process.memory_info()
                total += info.rss - (0 if mapped else getattr(info, "shared", 0))
    return total


class PeakMemory:
    """Samples the memory every `period` seconds while it is entered."""

    def __init__(self, sample: Callable[[], int] = used, period: float = 0.5) -> None:
        self._sample, self._period = sample, period

    def __enter__(self) -> "PeakMemory":
        self.peak, self._done = 0, threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def _watch(self) -> None:
        while not self._done.wait(self._period):
            self.peak = max(self.peak, self._sample())

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def __str__(self) -> str:
        return f"peak memory {self.peak / 1e9:.1f} GB"
