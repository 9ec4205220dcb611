"""The one aggregation that fuses entities, static or live."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkstream_er.core.base.frame_settings import FrameSettings
from sparkstream_er.core.base.options import listed
from sparkstream_er.spark.base.metadata import (
    KEY,
    column,
    is_column,
)
from sparkstream_er.spark.entities.fusion_columns import outputs_of, read_values
from sparkstream_er.spark.entities.fusion_rules import aggregate
from sparkstream_er.spark.records.messages import FIELDS, fused_fields

ALL = "*"
_MEMBER = ("source", "id", "event_time")


_RULED = {KEY: json.dumps({"rule": True})}  # Tells an array that is one value from a set of values.


def by_column(rules: Any) -> Mapping[str, Any] | None:
    """The option `rules` as a mapping, in which "*" stands for every column that is not named."""
    if isinstance(rules, str) or (
        isinstance(rules, list | tuple) and all(isinstance(one, str) for one in rules)
    ):
        return {ALL: rules}
    if rules is not None and not (
        isinstance(rules, Mapping) and all(isinstance(name, str) for name in rules)
    ):
        raise TypeError(
            f"rules={rules!r} must map column names to rules, as in {{'price': 'min'}}, or be one rule for all "
            "columns, such as 'vote'."
        )
    return rules


def rules_by_key(settings: FrameSettings, rules: Mapping[str, Any]) -> dict[str, Any]:
    """The user's rules and the library's own, by lower-case name."""
    by_key = {name.lower(): rule for name, rule in rules.items()}
    if any(FIELDS in roles for roles in (settings.roles or {}).values()):
        by_key.setdefault(FIELDS, fused_fields)
    return by_key


def fusion_plan(
    settings: FrameSettings, rules: Mapping[str, Any] | None, columns: Mapping[str, Any] | None
) -> Callable[[DataFrame], DataFrame]:
    """Check the options, and return the function that fuses `entity_id, source, id, event_time, record` rows.

    It shuffles once. The Columns are built here, so that a live table can call it in every batch.
    """
    rules = by_column(rules) or {}
    by_key = rules_by_key(settings, rules)
    outputs = outputs_of(settings, {} if columns is None else columns, by_key)
    known = {*outputs, *(output.name.lower() for output in outputs.values())}
    # An input column that is itself named "*" keeps that name to itself.
    default = None if ALL in known else by_key.get(ALL)
    if is_column(default):
        raise TypeError(
            f"rules[{ALL!r}] is a Column, which would give every column the same value. Pass a function from the "
            "column to an aggregate Column."
        )
    for name in rules:
        if name.lower() not in {*known, ALL}:
            raise ValueError(
                f"rules names the column {name!r}, which is not among the fused columns. "
                f"Use one of {listed(output.name for output in outputs.values())}."
            )
    own = any(is_column(rule) or callable(rule) for rule in rules.values())
    outputs = {key: output for key, output in outputs.items() if output.fused or own}

    # The users' names are in play from here, so ours travel in `records`, which no output is called.
    parsing, values = read_values(outputs.values())
    member = F.col("records")
    carried = [F.col("entity_id"), F.struct(*_MEMBER).alias("records")]
    parse = [F.col(name) for name in ("entity_id", *_MEMBER)] + parsing
    read = carried + [F.col(name) for name in _MEMBER if name not in outputs]
    read += [value.alias(output.name) for value, output in zip(values, outputs.values(), strict=True)]
    records = F.collect_set(F.struct(member["source"].alias("source"), member["id"].alias("id")))
    aggregates = [F.sort_array(records).alias("records")]
    for key, output in outputs.items():
        if output.fused:
            rule = by_key.get(output.name.lower(), by_key.get(key, default))
            fused = aggregate(output.name, rule, column(output.name), output.kind, member, settings.sources)
            aggregates.append(fused.alias(output.name, metadata={} if rule is None else _RULED))
    entity = carried[0]
    return lambda members: members.select(*parse).select(*read).groupBy(entity).agg(*aggregates)
