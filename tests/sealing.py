"""Drives the shards of a window of segments as the adapter does, without Spark."""

import shutil
from dataclasses import replace

from driving import NOW

from sparkstream_er.core.graph.rows import Rows
from sparkstream_er.core.graph.shard import Shard
from sparkstream_er.core.segments import compaction, neighbors, resident, runs, shelf
from sparkstream_er.core.segments.shelf import Folder
from sparkstream_er.core.segments.turn import Moment, take_turn
from sparkstream_er.core.store.files import ArrowFiles


def shrink(patch, rng):
    """Sizes at which a few records fill many files, and a merge takes several batches."""
    patch.setattr(shelf, "IN_STATE_BYTES", rng.choice([0, 2000, 64 << 10]))
    patch.setattr(runs, "PART_BYTES", rng.choice([300, 2000, 1 << 20]))
    patch.setattr(runs, "_PACE", rng.choice([0, 8]))
    patch.setattr(compaction, "SEGMENT_BYTES", rng.choice([4000, 1 << 20]))
    patch.setattr(neighbors, "OFFERS", rng.choice([40, 10_000]))
    patch.setattr(neighbors, "LISTS", rng.choice([11, 10_000]))


def in_order(chunks):
    found = []
    for rows in (Rows.decode(rows.encode()) for rows in chunks):
        found += zip(rows.to_arrow().to_pylist(), rows.usable_keys.tolist(), strict=True)
    return sorted(found, key=repr)


class Sealing:
    """All the shards of a stream. If the folder is `remote`, each shard maps copies of its own."""

    def __init__(self, settings, folder, statistics=None, remote=False):
        self.shards = [Shard(settings, number, statistics) for number in range(settings.shards)]
        self.folder, self.remote, self.states = folder, remote, [None] * settings.shards

    def attempt(self, batch, now=NOW, forgets=False):
        """The last shard runs first, so none can count on the files that another writes in the batch."""
        return [self._turn(shard, batch, now, forgets) for shard in self.shards[::-1]][::-1]

    def send(self, batch, now=NOW, forgets=False):
        turns = self.attempt(batch, now, forgets)
        self.states = [turn.state for turn in turns]
        return turns

    def lose_copies(self):
        resident.unmap(lambda _: True)
        shutil.rmtree(self.folder / "copies", ignore_errors=True)

    def files(self):
        return sorted(path for path in (self.folder / "segments").rglob("*") if path.is_file())

    def _turn(self, shard, batch, now, forgets):
        def folder_of(stream):
            copies = ArrowFiles(f"file:{self.folder}/copies/{shard.number}") if self.remote else None
            return Folder(ArrowFiles(f"file:{self.folder}/segments/{stream}"), copies)

        turn = take_turn(
            shard, self.states[shard.number], batch, Moment(now, "", "stream"), folder_of, True, forgets
        )
        return replace(turn, updated=list(turn.updated), final=list(turn.final))
