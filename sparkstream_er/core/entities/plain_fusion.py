"""Fusion without rules, of flat records, in this process. It gives the very text that Spark's aggregation would.

Spark wrote the records, and writes a value the same way every time. So a value's JSON is copied, and is read only
to find its place in the order. Members with anything that is not known to be spelt in one way are left to Spark.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkstream_er.core.base.arrays import offsets_of, run_starts, to_numpy, whole

_TEXT = r'"(?:[^"\\\x00-\x1f]|\\.)*"'
_SCALAR = rf"{_TEXT}|[-+.\w]+"
_DAY = r"\d{4}-\d\d-\d\d"
_TIME = rf"{_DAY}T\d\d:\d\d:\d\d\.\d{{6}}"
_PLACES = r"(?:0|\d*[1-9])"
# As Java spells it, and not as a decimal is. Zero has no sign: Spark's versions disagree on whether there are two.
_FRACTION = rf"0\.0|-?(?:0\.0?0?[1-9](?:\d*[1-9])?|[1-9]\d{{0,6}}\.{_PLACES}|[1-9]\.{_PLACES}E-?\d+)"
# By Spark's name for a type: how its values are spelt, and a type in which they sort as they do there.
KINDS: dict[str, tuple[str, pa.DataType]] = {
    "string": (_TEXT, pa.string()),
    "boolean": ("true|false", pa.bool_()),
    "tinyint": (r"-?\d+", pa.int8()),
    "smallint": (r"-?\d+", pa.int16()),
    "int": (r"-?\d+", pa.int32()),
    "bigint": (r"-?\d+", pa.int64()),
    "float": (_FRACTION, pa.float32()),
    "double": (_FRACTION, pa.float64()),
    "date": (f'"{_DAY}"', pa.date32()),
    "timestamp": (f'"{_TIME}Z"', pa.timestamp("us", "UTC")),
    "timestamp_ntz": (f'"{_TIME}"', pa.timestamp("us")),
}
_APART = "\x01"  # JSON has no bare control character.


@dataclass(frozen=True)
class PlainColumn:
    """`kind` is one of `KINDS`. `inputs` has its field in each source; the source None stands for all others."""

    name: str
    kind: str
    inputs: Mapping[str | None, str]


def fused_plainly(columns: Sequence[PlainColumn], members: pa.Table) -> pa.Table | None:
    """See `Fuser`. None if Spark must do it."""
    members = members.sort_by([(name, "ascending") for name in ("entity_id", "source", "id")])
    source, id, record = (whole(members[name]) for name in ("source", "id", "record"))
    flat = rf"\{{(?:{_TEXT}:(?:{_SCALAR}),?)*\}}"
    if not (_all_are(record, flat) and _all_are(_joined(source, id), r'[^"\\\x00-\x1f]*')):
        return None
    entities, sources = whole(members["entity_id"]).dictionary_encode(), source.dictionary_encode()
    entity, count = to_numpy(entities.indices), len(entities.dictionary)
    row, keys, tokens = _cells(record)
    named = {name for column in columns for name in column.inputs}
    origins = [name if name in named else None for name in sources.dictionary.to_pylist()]
    place_of = {json.loads(key): place for place, key in enumerate(keys.dictionary.to_pylist())}
    key, origin = to_numpy(keys.indices), to_numpy(sources.indices)[row]

    names = _joined('{"source":"', source, '","id":"', id, '"}')
    parts = [_joined('{"records":', _arrays(names, entity, count))]
    for column in columns:
        wanted = np.array([place_of.get(column.inputs.get(name), -1) for name in origins])
        cells = np.flatnonzero(key == wanted[origin])
        found = _distinct(column.kind, tokens.take(cells), entity[row[cells]])
        if found is None:
            return None
        label = f",{json.dumps(column.name, ensure_ascii=False)}:"
        parts.append(_joined(label, _arrays(*found, count)).fill_null(""))
    return pa.table({"entity_id": entities.dictionary, "record": _joined(*parts, "}")})


def _all_are(texts: pa.Array, pattern: str) -> bool:
    return bool(to_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$"), False).all())


def _joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _cells(records: pa.Array) -> tuple[np.ndarray, pa.DictionaryArray, pa.Array]:
    """Each field of these flat objects: its row, and the JSON of its name and of its value."""
    marked = pc.replace_substring_regex(records, f"[{{,]({_TEXT}):({_SCALAR})", rf"\1{_APART}\2{_APART}")
    pieces = pc.split_pattern(marked, _APART)
    row, texts = to_numpy(pc.list_parent_indices(pieces)), pieces.flatten()
    # A row's last piece is the brace that closes it.
    places = np.flatnonzero(row[:-1] == row[1:])
    return row[places[::2]], texts.take(places[::2]).dictionary_encode(), texts.take(places[1::2])


def _distinct(kind: str, tokens: pa.Array, entity: np.ndarray) -> tuple[pa.Array, np.ndarray] | None:
    """Each entity's values that are not blank, in order and once each, with their entities."""
    spelling, sorted_as = KINDS[kind]
    if not _all_are(tokens, spelling):
        return None
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(tokens)], tokens), ",")[0].as_py()
    try:
        read_as = pa.string() if pa.types.is_temporal(sorted_as) else sorted_as
        values = pa.array(json.loads(f"[{text}]"), read_as).cast(sorted_as)
    except (ValueError, OverflowError):  # It was written when the column had a wider type.
        return None
    rank = to_numpy(pc.rank(values, tiebreaker="dense"))
    order = np.lexsort((rank, entity))
    order = order[run_starts(entity[order], rank[order])]
    if kind == "string":
        order = order[to_numpy(pc.match_substring_regex(values, r"[^\s\v\p{Z}]"))[order]]
    return tokens.take(order), entity[order]


def _arrays(tokens: pa.Array, entity: np.ndarray, count: int) -> pa.Array:
    """For each entity, the JSON array of its tokens, or null if it has none. `entity` ascends."""
    lengths = np.bincount(entity, minlength=count)
    lists = pa.ListArray.from_arrays(offsets_of(lengths).astype(np.int32), tokens)
    return pc.if_else(lengths > 0, _joined("[", pc.binary_join(lists, ","), "]"), None)
