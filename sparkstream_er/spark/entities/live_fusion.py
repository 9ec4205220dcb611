"""The live form of `fuse`. The core says which entities changed, and Spark runs the rules.

A small batch without rules needs no job.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkstream_er.core.base.arrays import to_numpy
from sparkstream_er.core.base.frame_settings import FrameSettings
from sparkstream_er.core.base.schema import MISSING
from sparkstream_er.core.entities.live_values import Fuse, Fuser
from sparkstream_er.core.entities.plain_fusion import KINDS, PlainColumn, fused_plainly
from sparkstream_er.core.live.step import Place
from sparkstream_er.core.matching.function_digest import fingerprint
from sparkstream_er.spark.base.arrow import collect_arrow, from_arrow, struct_of
from sparkstream_er.spark.base.column_text import column_text
from sparkstream_er.spark.base.metadata import column, is_column, settings_of
from sparkstream_er.spark.entities.fusion_columns import outputs_of
from sparkstream_er.spark.entities.fusion_plan import fusion_plan, rules_by_key
from sparkstream_er.spark.records.values import as_record

_MEMBERS_A_TASK = 10_000
# Up to here the driver is done before a job would be. It counts the members' names and records.
DRIVER_BYTES = 1 << 20
_TEXT = T.StringType()
_MEMBERS = struct_of(entity_id=_TEXT, source=_TEXT, id=_TEXT, event_time=T.TimestampType(), record=_TEXT)

Options = Mapping[str, Any] | None


def fuse_step(profiles: DataFrame, rules: Options, columns: Options) -> Fuse:
    """A rule of the user's own is described as just that, so it may be mended between starts."""
    plan = fusion_plan(settings_of(profiles), rules, columns)
    schema = T.StructType(plan(profiles.sparkSession.createDataFrame([], _MEMBERS)).schema.fields[1:])
    described = rules and {
        name: rule if isinstance(rule, str | list | tuple) else "own" for name, rule in rules.items()
    }
    # The driver leaves an empty column out, as Spark does unless the session says otherwise.
    omits_nulls = profiles.sparkSession.conf.get("spark.sql.jsonGenerator.ignoreNullFields", None) or "true"
    fuser = partial(_fuser, rules, columns, schema.names, omits_nulls.strip().lower() == "true")
    return Fuse(fuser, {"rules": described, "columns": columns}, schema.jsonValue(), _digest(rules or {}))


def _digest(rules: Mapping[str, Any]) -> str | None:
    """Of the user's own rules. A `udf` counts by its function."""
    own = [
        (name, column_text(rule) if is_column(rule) else rule.func if hasattr(rule, "evalType") else rule)
        for name, rule in sorted(rules.items())
        if is_column(rule) or callable(rule)
    ]
    return fingerprint(tuple(own)) if own else None


def _plain_columns(settings: FrameSettings, rules: Options, columns: Options) -> list[PlainColumn] | None:
    """The fused columns, if none has a rule and each takes one field of a source, in a simple type of its own."""
    if rules_by_key(settings, rules or {}):
        return None
    found = []
    for output in outputs_of(settings, columns or {}, ()).values():
        if output.fused:
            kind = output.kind
            is_simple = kind.simpleString() in KINDS and output.name.isprintable()
            if not is_simple or any(
                [one.dataType for one in own] != [kind] for own in output.inputs.values()
            ):
                return None
            inputs = {source: own[0].name for source, own in output.inputs.items()}
            found.append(PlainColumn(output.name, kind.simpleString(), inputs))
    return found


def _fuser(rules: Options, columns: Options, names: list[str], omits_nulls: bool, place: Place) -> Fuser:
    plan = fusion_plan(place.settings, rules, columns)
    packed = [F.col("entity_id"), as_record([column(name) for name in names]).alias("record")]
    plain = _plain_columns(place.settings, rules, columns) if omits_nulls else None

    def fuse(members: pa.Table) -> pa.Table:
        is_small = members.nbytes <= DRIVER_BYTES
        fused = fused_plainly(plain, members) if plain is not None and is_small else None
        return as_job(members) if fused is None else fused

    def as_job(members: pa.Table) -> pa.Table:
        time = to_numpy(members["event_time"])
        members = members.set_column(
            3, "event_time", pa.array(time, pa.timestamp("us", "UTC"), mask=time == MISSING)
        )
        frame = from_arrow(place.session(), members, _MEMBERS)
        tasks = len(members) // _MEMBERS_A_TASK + 1
        # Either way the aggregation needs no shuffle of its own, into however many partitions the session has.
        frame = frame.coalesce(1) if tasks == 1 else frame.repartition(tasks, "entity_id")
        return collect_arrow(plan(frame).select(*packed))

    return fuse
