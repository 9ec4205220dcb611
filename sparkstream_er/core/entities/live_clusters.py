"""The live form of `cluster`: it groups records into entities, and keeps their ids from batch to batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkstream_er.core.base import doubts
from sparkstream_er.core.base.arrays import distinct, find, is_in, strings_from, to_numpy, whole
from sparkstream_er.core.base.hashing import combine, hash_strings
from sparkstream_er.core.base.repeating import Repeating
from sparkstream_er.core.entities.inheritance import inherit
from sparkstream_er.core.entities.labels import entity_labels, reads_values
from sparkstream_er.core.entities.live_constraints import LiveConstraints
from sparkstream_er.core.entities.rules import Rules
from sparkstream_er.core.entities.successors import open_successors
from sparkstream_er.core.live.batch import record_keys
from sparkstream_er.core.live.pairs import NO_PAIRS, Numbered, PairChanges, Pairs, PairSource, component_pairs
from sparkstream_er.core.live.records import RecordChanges
from sparkstream_er.core.live.step import Place, Stage, Step

SHOWN = ["entity_id", "source", "id"]
# `entity` is the hash of `entity_id`, and `born` the batch that made the id: -1 for one from `previous`.
MEMBERS = dict.fromkeys(SHOWN, pa.string()) | {"entity": pa.int64(), "born": pa.int64()}
_ID = ["entity_id", "entity", "born"]


@dataclass(frozen=True)
class EntityChanges:
    """The members' rows that went and came, and the ids that were merged away with their successors."""

    removed: pa.Table
    added: pa.Table
    merged: np.ndarray
    successors: pa.Array

    def successor_of(self, entities: np.ndarray) -> pa.Array:
        """For each entity, the id that it was merged into, or null."""
        places = find(entities, self.merged)
        return self.successors.take(pa.array(places, mask=places < 0))


def _hexadecimal(*parts: np.ndarray) -> pa.Array:
    digits = np.frombuffer(np.column_stack(parts).astype(">i8").tobytes().hex().encode(), np.uint8)
    return strings_from(np.arange(len(parts[0]) + 1) * 16 * len(parts), digits).cast(pa.string())


@dataclass(frozen=True)
class Cluster(Step):
    name, gives = "cluster", "clusters"
    method: str
    repeating: Repeating
    rules: Rules = Rules()  # noqa: RUF009

    def fixed(self) -> dict[str, Any]:
        return {**self.repeating.fixed(), "method": self.method, **self.rules.fixed()}

    def relation(self, number: int) -> str:
        return "members"

    def open(self, place: Place) -> Stage:
        return _EntityStage(place, self.method, self.repeating, self.rules)


class _EntityStage:
    """An entity depends only on its connected component of the pairs, so only touched components are redone."""

    def __init__(self, place: Place, method: str, repeating: Repeating, rules: Rules) -> None:
        store = self._store = place.store
        self._source: PairSource = place.source
        self._records, self._method, self._repeating = place.records, method, repeating
        self._advisers = [stage for stage in place.earlier if getattr(stage, "advice", None)]
        self.output = store.relation(place.name, MEMBERS)
        self._log = store.log(place.name) if place.published else None
        # The ids of `previous` by record, and those of them that an entity has taken.
        self._previous = store.relation("previous", {"entity_id": pa.string()})
        self._claimed = store.relation("claimed", {})
        self._successors = open_successors(store)
        self._constraints = LiveConstraints(place, rules)
        self._doubt, self._tasks = doubts.Doubt(), place.tasks

    def seed(self, previous: pa.Table) -> None:
        """Note `entity_id, source, id` rows. A record claims its old id when it first arrives."""
        previous = previous.take(pc.sort_indices(previous["entity_id"]))
        keys, first = np.unique(record_keys(previous), return_index=True)
        self._previous.put(keys, {"entity_id": previous["entity_id"].take(first)})

    def apply(self, records: RecordChanges, changes: PairChanges) -> EntityChanges:
        advice = self._advisers[-1].advice if self._advisers else None
        rewritten = [records.replaced] if reads_values(self._method, advice) else []
        seeds = np.concatenate([changes.records, records.added, *rewritten, self._constraints.apply(records)])
        keys, pairs = self._components(distinct(seeds[~is_in(seeds, records.deleted)]))
        numbered = Numbered.of(self._records, pairs, keys)
        keys = numbered.keys
        repeating = self._repeating.flags(numbered.source_names)[numbered.source]
        first = entity_labels(
            self._method,
            advice,
            (numbered.left, numbered.right, pairs.weight),
            numbered.source,
            repeating,
            lambda: self._compared(numbered),
            self._constraints.among(keys),
            self._tasks,
        )
        self._doubt.say(doubts.too_large(int(np.bincount(first, minlength=1).max()), len(self._records)))

        old = self.output.aligned(keys)
        known = to_numpy(old["_key"].is_valid())
        earlier, unchanged = self._unclaimed(keys), ~is_in(keys, records.replaced)
        claims = _either(known, old, earlier)
        # In a revision all ids count as equally old, as those of `previous` do.
        ranked = claims.set_column(2, "born", pa.nulls(len(keys), pa.int64())) if records.revises else claims
        offered, taken = inherit(ranked, first, unchanged)
        lost = offered[~is_in(offered, taken)]
        merged = to_numpy(claims["entity"].take(lost))
        # A part that is left without an id may still have one in `previous` that no entity has taken.
        left_out = ~is_in(first, first[taken])
        free = left_out & ~is_in(to_numpy(earlier["entity"], 0), to_numpy(claims["entity"].take(offered)))
        retaken = inherit(earlier.take(pa.array(np.arange(len(keys)), mask=~free)), first, unchanged)[1]
        claims, taken = _either(left_out, earlier, claims), np.concatenate([taken, retaken])
        heir = np.full(len(keys), -1)
        heir[first[taken]] = taken
        # A new id mixes in the batch and the table's own salt, so it is never one that was used before.
        salted = combine(keys[first], np.full(len(keys), self._store.notes["salt"] ^ records.batch))
        inherited = claims.take(pa.array(heir[first], mask=heir[first] < 0))
        ids = whole(pc.coalesce(inherited["entity_id"], _hexadecimal(salted, combine(salted, keys[first]))))
        entity, born = hash_strings(ids), to_numpy(inherited["born"], records.batch)
        new = pa.table(
            {
                "_key": keys,
                "entity_id": ids,
                "source": numbered.names["source"],
                "id": numbered.names["id"],
                "entity": entity,
                "born": born,
            }
        )

        moved = ~known | (to_numpy(old["entity"], 0) != entity)
        gone = self.output.get(records.deleted)
        result = EntityChanges(
            pa.concat_tables([gone, old.filter(known & moved)]),
            new.filter(moved),
            merged,
            ids.take(lost),
        )
        self._successors.put(
            merged, {"entity_id": claims["entity_id"].take(lost), "successor_id": result.successors}
        )
        parts = distinct(combine(to_numpy(old["entity"], 0), first)[known])
        self._store.notes["counts"] = {
            "batch_id": records.batch,
            "new_entities": len(distinct(first)) - len(distinct(first[known])),
            "merges": len(parts) - len(distinct(first[known])),
            "splits": len(parts) - len(distinct(to_numpy(old["entity"], 0)[known])),
        }
        self._claimed.put(distinct(entity[moved & (born < 0)]), {})
        self.output.delete(to_numpy(gone["_key"]))
        self.output.put(keys[moved], result.added)
        if self._log is not None:
            self._log.record(
                result.removed.select(SHOWN),
                result.added.select(SHOWN),
                result.successor_of(to_numpy(result.removed["entity"])),
            )
        return result

    def _compared(self, numbered: Numbered) -> pa.Table:
        """The records, with values only where three or more are connected. A lone pair is not judged again."""
        ends = np.stack([numbered.left, numbered.right])
        degree = np.bincount(ends.ravel(), minlength=len(numbered.keys))
        needed = distinct(ends[:, (degree[ends] > 1).any(axis=0)].ravel())
        values = self._records.get(numbered.keys[needed], ["attributes"])
        rows = find(numbered.keys, to_numpy(values["_key"]))
        attributes = values["attributes"].take(pa.array(rows, mask=rows < 0))
        return numbered.names.append_column("attributes", attributes)

    def _components(self, seeds: np.ndarray) -> tuple[np.ndarray, Pairs]:
        """The records that pairs, decisions and rules connect to these, and their pairs."""
        keys, found = seeds[:0], [NO_PAIRS]
        while len(seeds):
            found.append(component_pairs(self._source, seeds))
            reached = distinct(np.concatenate([seeds, found[-1].records]))
            keys, partners = np.concatenate([keys, reached]), self._constraints.partners(reached)
            seeds = partners[~is_in(partners, keys)]
        return keys, Pairs.joined(found)

    def _unclaimed(self, keys: np.ndarray) -> pa.Table:
        """Each record's id in `previous`; nulls if it has none, or an entity has taken it."""
        earlier = whole(self._previous.aligned(keys, ["entity_id"])["entity_id"])
        entity, free = hash_strings(earlier), to_numpy(earlier.is_valid())
        free = free & ~is_in(entity, to_numpy(self._claimed.get(entity[free])["_key"]))
        offers = pa.table({"entity_id": earlier, "entity": entity, "born": np.full(len(keys), -1)})
        return offers.take(pa.array(np.arange(len(keys)), mask=~free))


def _either(mask: np.ndarray, chosen: pa.Table, otherwise: pa.Table) -> pa.Table:
    return pa.table({name: pc.if_else(mask, chosen[name], otherwise[name]) for name in _ID})
