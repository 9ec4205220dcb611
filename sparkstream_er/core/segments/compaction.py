"""A batch's share of merging. It also drops replaced and expired records, and what the maps hold of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sparkstream_er.core.base.arrays import distinct, is_in
from sparkstream_er.core.base.schema import MISSING
from sparkstream_er.core.segments import neighbors
from sparkstream_er.core.segments.lists import lists_of, naming
from sparkstream_er.core.segments.mapped import Arrays
from sparkstream_er.core.segments.runs import Part
from sparkstream_er.core.segments.segment import Held, Segment, bytes_for
from sparkstream_er.core.segments.window import Sealed

# Merging makes no larger segment than this. A batch merges as much, or `_PACE` times what it has added.
SEGMENT_BYTES, _PACE = 96 << 20, 4


def compacted(window: Sealed, added: int, wholly: bool) -> Sealed:
    """The window for the next batch, after one that `added` so many records. No more can be read from it in this one.

    If it is merged `wholly`, no file that it names has a key of a record that is gone.
    """

    def are_held(part: Part, _: bool) -> np.ndarray:
        held = np.zeros(len(part.keys), bool)
        for places, _segment, _rows in window.places(part.keys):
            held[places] = True
        return held

    def are_present(part: Part, _: bool) -> np.ndarray:
        return window.are_present(part.keys)

    segments, groups = list(window.segments), list(_groups(window, added, wholly))
    dropped = [_dropped(window, segment) for first, end, _ in groups for segment in window.opened[first:end]]
    for first, end, size in groups:
        make = partial(_merged, window, window.opened[first:end])
        segments[first:end] = [(window.shelf.order(make, size, shared=True), 0)] if size else []
    return replace(
        window,
        segments=segments,
        ghosts=_ghosts(window, np.sort(np.concatenate([np.empty(0, np.int64), *dropped]))),
        counts=window.counts.merged(lambda part, oldest: (part.arrays["all"] > 0) | (not oldest), wholly),
        replaced=window.replaced.merged(are_held),
        lists=window.lists.merged(are_present),
        representatives=window.representatives.merged(are_present),
    )


def _forgotten(window: Sealed) -> int:
    """The age below which a record leaves the segments. Until then, most lists that name it have not expired."""
    return MISSING if window.horizon == MISSING else window.horizon - (window.shard.settings.window or 0)


def _useful(window: Sealed, segment: Segment) -> int:
    """About the segment's size once merged, when an expired record has no keys. It is 0 only if no record stays."""
    rows, present = (
        len(segment) - max(window.older(segment, age), segment.replaced)
        for age in (_forgotten(window), window.horizon)
    )
    keyed = max(int(segment["keyed"][0]), 1)
    return bytes_for(rows, len(segment["key"]) * min(present, keyed) // keyed)


def _has_waste(window: Sealed, segment: Segment) -> bool:
    return bool(segment.replaced or segment["size"][window.ages(segment["age"]) < window.horizon].any())


def _groups(window: Sealed, added: int, wholly: bool) -> Iterator[tuple[int, int, int]]:
    """The stretches of segments to rewrite, the newest first, each with its new size.

    A segment joins the newer ones once it is no larger than they are together. Alone, it is rewritten once half of it
    is waste.
    """
    stored = [bytes_for(len(segment), len(segment["key"])) for segment in window.opened]
    useful = [_useful(window, segment) for segment in window.opened]
    records = max(sum(map(len, window.opened)), 1)
    budget, end = max(SEGMENT_BYTES, _PACE * added * sum(stored) // records), len(stored)
    while end:
        first, size = end - 1, useful[end - 1]
        while first and useful[first - 1] <= min(size, SEGMENT_BYTES - size):
            first, size = first - 1, size + useful[first - 1]
        due = end - first > 1 or 2 * size <= stored[first]
        if (due and size <= budget) or (
            wholly and any(_has_waste(window, one) for one in window.opened[first:end])
        ):
            budget -= size
            yield first, end, size
        end = first


def _merged(window: Sealed, segments: Sequence[Segment]) -> Arrays:
    parts = []
    for segment in segments:
        rows = window.standing(segment, np.flatnonzero(window.ages(segment["age"]) >= _forgotten(window)))
        parts.append(segment.take(rows, window.ages(segment["age"][rows]) >= window.horizon))
    held = Held.joined(parts)
    return replace(held, age=window.ages(held.age)).sealed(window.catalogue)


def _dropped(window: Sealed, segment: Segment) -> np.ndarray:
    if not window.older(segment, _forgotten(window)):
        return np.empty(0, np.int64)
    return segment["ids"][
        window.standing(segment, np.flatnonzero(window.ages(segment["age"]) < _forgotten(window)))
    ]


def _ghosts(window: Sealed, dropped: np.ndarray) -> str | None:
    """The shard's ghosts once these ids leave the segments. A record that never expires may list them for good."""
    if not len(dropped):
        return window.ghosts
    ids = np.append(dropped, window.with_ghosts[-1]["ids"]) if window.ghosts else dropped
    owners, named = naming(window, ids), [ids[:0]]
    owners = owners[window.are_present(owners)]
    for piece in np.split(owners, range(neighbors.LISTS, len(owners), neighbors.LISTS)):
        targets = np.concatenate(
            [lists_of(runs, piece).target for runs in (window.lists, window.representatives)]
        )
        named.append(distinct(targets[is_in(targets, ids)]))
    ids = distinct(np.concatenate(named))
    if not len(ids):
        return None
    return window.shelf.add(window.take(ids, np.zeros(len(ids), bool)).sealed(window.catalogue), shared=False)
