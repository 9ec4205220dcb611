"""A small batch's fusion on the driver gives the text that Spark's job gives."""

import random
from datetime import date, datetime
from types import SimpleNamespace

import pyarrow as pa
import pytest
from pyspark.sql import functions as F

import sparkstream_er as er
from sparkstream_er.core.entities.plain_fusion import PlainColumn, fused_plainly
from sparkstream_er.spark.base.arrow import collect_arrow
from sparkstream_er.spark.base.metadata import settings_of
from sparkstream_er.spark.entities import live_fusion

TEXTS = [
    "",
    " ",
    "\t\n",
    "\x0b",
    "\xa0\u2003",
    "\x1f",
    "\x01",
    "\x7f",
    "\x85",
    "a",
    "a b",
    "a!",
    'a"',
    "a#",
    "a\n",
]
TEXTS += ["a\\", "Z", "é", "\uffee", "😀", ',"text":"x"', '{"a":1}', "null", "/", "\u2028"]
VALUES = {
    "text string": TEXTS,
    '`a "b".é` string': TEXTS,
    "records boolean": [True, False],
    "small tinyint": [-128, 0, 9, 10],
    "large long": [-(2**63), 2**63 - 1, 2**63 - 2, 2, 10],
    "single float": [0.1, -2.5, 1e10, 0.0],
    "wide double": [0.1 + 0.2, 0.3, -1e-9, 1e23, 0.0, 10.0, 9.0, 5e-324, -0.002],
    "day date": [date(999, 1, 1), date(2024, 2, 29), date(1969, 12, 31)],
    "at timestamp": [datetime(2024, 1, 1), datetime(2024, 1, 1, 0, 0, 0, 5), datetime(1960, 5, 5, 5)],
    "local timestamp_ntz": [datetime(2024, 1, 1), datetime(2024, 1, 1, 0, 0, 0, 500)],
}


def rows_of(spark, values, count=150):
    rng = random.Random(len(values))
    rows = [(id, *(rng.choice([None, *some]) for some in values.values())) for id in range(count)]
    return spark.createDataFrame(rows, ", ".join(["id int", *values])).coalesce(1)


def both_ways(spark, monkeypatch, profiles, columns):
    entity = F.expr("string(pmod(hash(source, id), 70))").alias("entity_id")
    time = F.lit(0).cast("long").alias("event_time")
    members = collect_arrow(profiles.select(entity, "source", "id", time, "record"))
    fuser = live_fusion.fuse_step(profiles, None, columns).fuser
    short = fuser(SimpleNamespace(settings=settings_of(profiles), session=None))(members)
    monkeypatch.setattr(live_fusion, "DRIVER_BYTES", 0)
    long = fuser(SimpleNamespace(settings=settings_of(profiles), session=lambda: spark))(members)
    return (rows.sort_by("entity_id").to_pylist() for rows in (short, long))


def test_values_of_every_simple_type(spark, monkeypatch):
    profiles = er.create_profiles(rows_of(spark, VALUES), id="id")
    short, long = both_ways(spark, monkeypatch, profiles, None)
    assert short == long and len(short) > 50


@pytest.mark.slow
@pytest.mark.parametrize("by_column", [False, True])
def test_sources_with_columns_of_their_own(spark, monkeypatch, by_column):
    a = rows_of(spark, {"name string": TEXTS, "title string": TEXTS, "Age int": [1, 2]})
    b = rows_of(spark, {"title string": TEXTS, "age int": [2, 30]})
    if by_column:
        profiles = er.create_profiles(a.withColumn("s", F.expr("string(id % 3)")), id="id", source="s")
        columns = {"label": {"0": "name", "1": "title"}, "again": {"0": "name"}}
    else:
        profiles = er.create_profiles({"a": a, "b": b}, id="id")
        columns = {"name": {"a": "name", "b": "title"}, "again": {"b": "title"}}
    short, long = both_ways(spark, monkeypatch, profiles, columns)
    assert short == long and len(short) > 50


def test_a_session_that_writes_nulls_is_left_to_spark(spark, monkeypatch):
    profiles = er.create_profiles(spark.createDataFrame([(1, " ")], "id int, v string"), id="id")
    monkeypatch.setattr(live_fusion, "fused_plainly", lambda *_: pytest.fail("it would leave v out"))
    spark.conf.set("spark.sql.jsonGenerator.ignoreNullFields", "false")
    try:
        fuser = live_fusion.fuse_step(profiles, None, None).fuser
        row = {"entity_id": "e", "source": "records", "id": "1", "event_time": 0, "record": '{"v":" "}'}
        fuse = fuser(SimpleNamespace(settings=settings_of(profiles), session=lambda: spark))
        assert '"v":null' in fuse(pa.Table.from_pylist([row]))["record"][0].as_py()
    finally:
        spark.conf.unset("spark.sql.jsonGenerator.ignoreNullFields")


def fused(kind, record, id="1"):
    members = pa.table(
        {"entity_id": ["e"], "source": ["s"], "id": [id], "record": pa.array([record], "string")}
    )
    return fused_plainly([PlainColumn("v", kind, {None: "v"})], members)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("string", "12"),
        ("string", '["a"]'),
        ("string", "null"),
        ("tinyint", "128"),
        ("bigint", str(2**64)),
        ("double", "-0.0"),
        ("double", '"NaN"'),
        ("double", "1"),
        ("double", "1.50"),
        ("double", "0.0001"),
        ("double", "12345678.25"),
        ("date", '"+10000-01-01"'),
        ("date", '"0000-00-00"'),
        ("date", '"2023-02-29"'),
        ("timestamp", '"2024-02-30T00:00:00.000000Z"'),
        ("timestamp", '"2024-01-01T24:00:00.000000Z"'),
        ("timestamp_ntz", '"2024-01-01T23:59:60.000000"'),
    ],
)
def test_a_value_that_spark_would_spell_otherwise_is_left_to_it(kind, value):
    assert fused(kind, f'{{"v":{value}}}') is None


def test_a_record_may_be_empty_but_a_name_to_escape_is_left_to_spark():
    assert fused("int", "{}")["record"].to_pylist() == ['{"records":[{"source":"s","id":"1"}]}']
    assert fused("int", "{}", id='"') is None and fused("int", None) is None


@pytest.mark.parametrize(
    ("rules", "columns", "kinds"),
    [
        ({"a": "min"}, None, "int, int"),
        (None, {"c": ["a", "b"]}, "int, int"),
        (None, None, "int, array<int>"),
    ],
)
def test_rules_merged_columns_and_other_types_need_spark(spark, rules, columns, kinds):
    frame = spark.createDataFrame([], "id int, a {}, b {}".format(*kinds.split(", ")))
    assert live_fusion._plain_columns(settings_of(er.create_profiles(frame, id="id")), rules, columns) is None
