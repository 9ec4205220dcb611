"""One shard's batch on a window of segments: from its state and the batch's records to its new state and rows."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from sparkstream_er.core.base import codec
from sparkstream_er.core.base.arrays import distinct
from sparkstream_er.core.base.hashing import combine, hash_strings
from sparkstream_er.core.base.schema import OK
from sparkstream_er.core.graph.clock import Clock
from sparkstream_er.core.graph.rows import Rows
from sparkstream_er.core.graph.settings import require_same
from sparkstream_er.core.graph.shard import Shard
from sparkstream_er.core.graph.window import tick
from sparkstream_er.core.records.records import Records
from sparkstream_er.core.segments import near_copies, neighbors
from sparkstream_er.core.segments.admission import admitted
from sparkstream_er.core.segments.compaction import compacted
from sparkstream_er.core.segments.output import rows_of
from sparkstream_er.core.segments.runs import Part, Runs
from sparkstream_er.core.segments.shelf import Folder, Shelf
from sparkstream_er.core.segments.window import Sealed

VERSION = 1
_NOTED = ("segments", "ghosts", "sources", "version", "size", "next_id", "horizon", "first_age")
# Each map, and whether the shards share it.
_MAPS = {"counts": True, "replaced": True, "lists": False, "representatives": False}


@dataclass(frozen=True)
class Turn:
    """As a shard's `Outcome`. Its rows are made as they are read. `state_bytes` includes the shard's files."""

    state: bytes
    state_bytes: int
    window: Sealed
    updated: Iterable[Rows]
    final: Iterable[Rows]
    set_aside: Records


@dataclass(frozen=True)
class Moment:
    """A batch's processing time, the `run` of its query, and a name that no other `stream` in the folder has."""

    now: int
    run: str
    stream: str


def take_turn(
    shard: Shard,
    state: bytes | None,
    batch: Records,
    moment: Moment,
    folder_of: Callable[[str], Folder],
    finals: bool = False,
    forgets: bool = False,
) -> Turn:
    """`folder_of` gives a stream's folder. A batch that `forgets` leaves no key of a deleted record in its files."""
    settings = shard.settings
    header, held = ({}, {}) if state is None else codec.decode(state)
    if state is not None:
        require_same(header["settings"], settings.fingerprint(), "The checkpoint")
        codec.check_version(header["segments_version"], VERSION, "The checkpoint's list of segments")
    stream, before = header.get("stream", moment.stream), Clock(**header.get("clock", {}))
    clock = tick(before, batch, settings, moment.now, moment.run)
    digest, number = (
        _digest(header.get("digest", ""), shard, batch, clock, forgets),
        header.get("version", 0) + 1,
    )
    in_state = {name: data.tobytes() for name, data in held.items()}
    shelf = Shelf(folder_of(stream), in_state, shard.number, settings.shards, number, digest)
    maps: dict[str, Any] = {
        name: Runs.from_json(shelf, shared, header.get(name)) for name, shared in _MAPS.items()
    }
    window = Sealed(
        shard, shelf, **maps, clock=before, **{name: header[name] for name in _NOTED if name in header}
    )
    shelf.sweep(_names(window))

    first = window.next_id
    window, updated, final, set_aside = _advanced(replace(window, version=number, fresh=first), batch, clock)
    window = compacted(window, window.next_id - first, forgets)
    in_state, file_bytes = shelf.close(_names(window), forgets)
    header = {
        "settings": settings.fingerprint(),
        "segments_version": VERSION,
        "stream": stream,
        "digest": digest,
        "clock": asdict(clock),
        **{name: getattr(window, name) for name in _NOTED},
        **{name: getattr(window, name).to_json() for name in _MAPS},
    }
    state = codec.encode(header, {name: np.frombuffer(data, np.uint8) for name, data in in_state.items()})
    return Turn(state, len(state) + file_bytes, window, updated, final if finals else (), set_aside)


def _digest(earlier: str, shard: Shard, batch: Records, clock: Clock, forgets: bool) -> str:
    """It differs between two attempts at a batch if their files could, and does not depend on the order of the rows."""
    rows = hash_strings(batch.names)
    for column in (batch.revision, batch.time, batch.sequence, batch.status.astype(np.int64)):
        rows = combine(rows, column)
    sums = [
        rows,
        batch.keys,
        *([shard.statistics.keys * shard.statistics.counts] if shard.statistics else []),
    ]
    facts = (earlier, [int(values.sum()) for values in sums], clock.time, clock.newest, forgets)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _names(window: Sealed) -> list[str]:
    own = [name for name, _ in window.segments] + ([window.ghosts] if window.ghosts else [])
    return own + [name for kind in _MAPS for name in getattr(window, kind).names]


def _advanced(
    window: Sealed, batch: Records, clock: Clock
) -> tuple[Sealed, Iterable[Rows], Iterable[Rows], Records]:
    entry = admitted(window, batch, clock)
    before, arrivals, searching, changed = entry.window, entry.arrivals, entry.searching, [entry.touched]

    def noted(parts: Iterable[Part]) -> Iterator[Part]:
        for part in parts:
            changed.append(part.keys)
            yield part

    lists = before.lists.plus(noted(neighbors.offered(before, arrivals, searching, entry.returned)))
    linked = replace(before, lists=lists.plus(noted(neighbors.searched(before, searching))))
    if window.shard.settings.blocking.representatives:
        second = before.representatives.plus(noted(near_copies.renewed(before, arrivals, searching)))
        linked = replace(linked, representatives=second)
    window, expired = _expired(linked, clock)
    set_aside = list(window.shard.rows_set_aside(entry.set_aside, window.version))
    pruned = before if window.shard.settings.prune else None
    updated = rows_of(linked, distinct(np.concatenate(changed)), pruned, entry.touched)
    final = rows_of(linked, distinct(np.append(expired, entry.deleted)))
    return window, chain(updated, set_aside), chain(final, set_aside), entry.set_aside


def _expired(window: Sealed, clock: Clock) -> tuple[Sealed, np.ndarray]:
    """The window at the new clock, and the ids of the shard's records that have expired by it."""
    settings, after, ids = window.shard.settings, window, [np.empty(0, np.int64)]
    horizon = clock.before(settings.lateness + (settings.window or 0))
    for segment in window.opened:
        is_fresh = len(segment) and segment["ids"][0] >= window.fresh
        if window.older(segment, horizon) == (0 if is_fresh else window.older(segment, window.horizon)):
            continue
        ages = window.ages(segment["age"])
        due = (ages < horizon) & ((ages >= window.horizon) | (segment["ids"] >= window.fresh))
        rows = window.standing(segment, np.flatnonzero(due))
        if len(rows := rows[segment["status"][rows] == OK]):
            after = after.counting(segment.take(rows), -1)
            ids.append(segment["ids"][window.own(segment, rows)])
    return replace(after, clock=clock, horizon=horizon, fresh=window.next_id), np.concatenate(ids)
