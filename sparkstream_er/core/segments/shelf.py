"""Where one shard keeps and finds sealed arrays: small ones in its state, and the others in files.

All shards decide alike what is `SHARED`, and under which name. One of them writes it, and the others first read it
in a later batch. So no shard ever waits for another.
"""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from sparkstream_er.core.segments import mapped, resident
from sparkstream_er.core.segments.mapped import Arrays
from sparkstream_er.core.store.files import ArrowFiles
from sparkstream_er.core.store.segment_files import CLEARED, SHARED, batch_of, name_of

# Arrays of up to this size stay in the state, as long as it holds fewer than eight times as much of their kind.
IN_STATE_BYTES = 64 << 10
# Smaller arrays than this wait for the batch to end, since it may yet merge them.
_WAITING_BYTES = 4 << 20


@dataclass(frozen=True)
class Folder:
    """The `files` of one stream. Unless they can be mapped where they are, a worker maps its `copies`."""

    files: ArrowFiles
    copies: ArrowFiles | None = None

    def open(self, name: str) -> Arrays:
        """A file's arrays."""
        path, what = self._local(name), f"The segment {self.files.path(name)}"
        try:
            if self.copies is not None:
                with contextlib.suppress(FileNotFoundError, ValueError):
                    return resident.arrays_in(path, what)
                self.copies.replace(name, self.files.read(name))
            return resident.arrays_in(path, what)
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"The checkpoint needs the segment {self.files.path(name)}, which is not there. Every executor "
                f"must reach the same folder, which belongs to this checkpoint alone. {mapped.REMEDY}"
            ) from error

    def remove(self, folder: str, before: int, kept: set[str]) -> None:
        """Remove a folder's files from earlier batches than this one, except the `kept`."""
        self.forget(folder, before, kept)
        _remove(self.files, folder, before, kept)

    def forget(self, folder: str, before: int, kept: set[str]) -> None:
        """The same for this worker's maps and copies."""
        inside, paths = self._local(folder) + "/", set(map(self._local, kept))
        resident.unmap(lambda path: path.startswith(inside) and path not in paths)
        if self.copies is not None:
            _remove(self.copies, folder, before, kept)

    def forget_other_streams(self) -> None:
        """A map would keep a removed file on the disk for as long as this worker lives."""
        inside = self._local("") + "/"
        resident.unmap(lambda path: not path.startswith(inside) and not os.path.exists(path))

    def _local(self, name: str) -> str:
        return "/" + (self.copies or self.files).path(name).removeprefix("file:").lstrip("/")


def _remove(files: ArrowFiles, folder: str, before: int, kept: set[str]) -> None:
    for name in (f"{folder}/{name}" for name in files.sizes(folder)):
        # A kept name with an ending is another shard's download.
        if name.partition(".")[0] not in kept and batch_of(name) < before:
            files.delete(name)


class Shelf:
    """A shard's view of the folder during one batch, which has this `number` and `digest`."""

    def __init__(
        self, folder: Folder, held: Mapping[str, bytes], shard: int, shards: int, number: int, digest: str
    ) -> None:
        """`held` is what the shard's state holds."""
        self._folder, self._held, self._shard, self._shards = folder, dict(held), shard, shards
        self._number, self._digest, self._own = number, digest, f"shard-{shard}"
        self._made: dict[str, Arrays] = {}
        self._counts: Counter[str] = Counter()

    def open(self, name: str) -> Arrays:
        """The arrays of this name."""
        if name in self._held:
            return mapped.view(self._held[name])
        return self._made[name] if name in self._made else self._folder.open(name)

    def add(self, arrays: Arrays, shared: bool) -> str:
        """The name of new arrays, which this batch can still read. Every shard must add the `shared` ones."""
        name, size = self._name(shared), mapped.size_of(arrays)
        if self._fits(name, size):
            self._held[name] = mapped.encode(arrays)
        elif shared or size < _WAITING_BYTES:
            self._made[name] = mapped.read_only(arrays)
        else:
            self._write(name, arrays)
        return name

    def order(self, make: Callable[[], Arrays], size: int, shared: bool) -> str:
        """The name of arrays of about this size that only later batches read. Only their writer makes them."""
        name = self._name(shared)
        if self._fits(name, size):
            self._held[name] = mapped.encode(make())
        elif self._writes(name):
            self._write(name, make())
        return name

    def sweep(self, names: Iterable[str]) -> None:
        """Remove the files that are not among the `names` of the last commit. A rival of that commit keeps its own."""
        before, kept = self._number - 1, set(names)
        self._folder.forget_other_streams()
        self._folder.remove(self._own, before, kept)
        (self._folder.remove if self._shard == 0 else self._folder.forget)(SHARED, before, kept)

    def close(self, names: Iterable[str], cleared: bool) -> tuple[dict[str, bytes], int]:
        """Write what still waits of the batch's final `names`. Gives what the state must hold, and the bytes of the
        files that this shard has written. If the batch has `cleared` all deleted records, a note says so.
        """
        kept = set(names)
        files = sorted(name for name in kept - set(self._held) if self._writes(name))
        for name in files:
            if name in self._made:
                self._write(name, self._made[name])
        if cleared:
            self._folder.forget(SHARED, self._number, kept)
            if self._shard == 0:
                note = json.dumps(sorted(kept)).encode()
                self._folder.files.replace(name_of(SHARED, self._number, self._digest, CLEARED), note)
        held = {name: data for name, data in self._held.items() if name in kept}
        return held, sum(mapped.size_of(self.open(name)) for name in files)

    def _name(self, shared: bool) -> str:
        folder = SHARED if shared else self._own
        self._counts[folder] += 1
        return name_of(folder, self._number, self._digest, str(self._counts[folder]))

    def _writes(self, name: str) -> bool:
        turn = batch_of(name) + int(name.rpartition("-")[2])
        return not name.startswith(SHARED) or turn % self._shards == self._shard

    def _fits(self, name: str, size: int) -> bool:
        folder = name.partition("/")[0]
        held = sum(len(data) for other, data in self._held.items() if other.startswith(folder))
        return size <= IN_STATE_BYTES and held < 8 * IN_STATE_BYTES

    def _write(self, name: str, arrays: Arrays) -> None:
        data = mapped.encode(arrays)
        for files in (self._folder.files, self._folder.copies):
            if files is not None:
                files.replace(name, data)
