"""Copies of a shard's window on a worker's disk, ready to be mapped. The checkpoint can always rebuild them."""

import contextlib
import json
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparkstream_er.core.graph.window import Window
from sparkstream_er.core.shards.layers import Base, Layers


@dataclass(frozen=True)
class Copies:
    """Each copy is a folder in `folder`, named by the mark of its last batch. Copies share a base by hard links."""

    folder: Path

    def load(self, marks: Sequence[str]) -> tuple[Layers, int] | None:
        """The newest copy from before the last of these marks, and the size of its snapshot.

        Other copies are removed, except one that an earlier attempt at the same batch has made.
        """
        newest = next((mark for mark in marks[-2::-1] if (self.folder / mark / _LAST).is_file()), None)
        self.keep_only(newest, marks[-1])
        if newest is None:
            return None
        folder = self.folder / newest
        base, of_base, _ = _read(folder / "base")
        recent, of_recent, header = _read(folder / "recent")
        return Layers(Base(base, **of_base, folder=folder / "base"), recent, **of_recent), header[
            "snapshot_bytes"
        ]

    def save(self, mark: str, window: Layers, snapshot_bytes: int) -> bool:
        """Whether the copy is there now. The one that was loaded stays, since Spark may run this batch again."""
        unfinished, base = self.folder / f"{mark}.{time.monotonic_ns()}", window.base
        try:
            if base.folder is None:
                _write(unfinished / "base", base.window, {name: getattr(base, name) for name in _OF_BASE})
            else:
                shutil.copytree(base.folder, unfinished / "base", copy_function=os.link)
            of_recent = {"ids": window.ids, "listed": window.listed}
            _write(unfinished / "recent", window.recent, of_recent, snapshot_bytes=snapshot_bytes)
            unfinished.rename(self.folder / mark)
        except OSError:
            shutil.rmtree(unfinished, ignore_errors=True)
        return (self.folder / mark / _LAST).is_file()

    def keep_only(self, *marks: str | None) -> None:
        """Remove the other copies."""
        for other in self.folder.glob("*"):
            if other.name.partition(".")[0] not in marks:
                shutil.rmtree(other, ignore_errors=True)


def remove_abandoned(parent: Path) -> None:
    """Remove each folder of copies in this one that has had no batch for three hours."""
    for other in parent.glob("*"):
        with contextlib.suppress(OSError):
            if other.stat().st_mtime < time.time() - 3 * 3600:
                shutil.rmtree(other)


_HEADER = "header.json"
_LAST = f"recent/{_HEADER}"
_OF_BASE = ("hashes", "offsets", "counts")


def _write(folder: Path, window: Window, more: dict[str, np.ndarray], **notes: int) -> None:
    header, arrays = window.to_arrays(compact=False)
    folder.mkdir(parents=True)
    for name, array in (arrays | more).items():
        np.save(folder / f"{name}.npy", array)
    (folder / _HEADER).write_text(json.dumps(header | notes | {"arrays": list(arrays), "more": list(more)}))


def _read(folder: Path) -> tuple[Window, dict[str, np.ndarray], dict[str, Any]]:
    header = json.loads((folder / _HEADER).read_text())
    arrays, more = (
        {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c")) for name in header[names]}
        for names in ("arrays", "more")
    )
    return Window.from_arrays(header, arrays), more, header
