"""The memory of this process, its JVM and its Python workers together."""

import contextlib
import threading

import psutil


def used() -> int:
    """Resident bytes, without mapped files, which the system can drop."""
    total, me = 0, psutil.Process()
    for process in (me, *me.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            # Hadoop starts commands such as chmod. Until one has started, it shows the JVM's memory as its own.
            if process.name().startswith(("java", "python")):
                info = process.memory_info()
                total += info.rss - getattr(info, "shared", 0)
    return total


class PeakMemory:
    """Samples `used` twice a second while it is entered."""

    def __enter__(self) -> "PeakMemory":
        self.peak, self._done = 0, threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def _watch(self) -> None:
        while not self._done.wait(0.5):
            self.peak = max(self.peak, used())

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def __str__(self) -> str:
        return f"peak memory {self.peak / 1e9:.1f} GB"
