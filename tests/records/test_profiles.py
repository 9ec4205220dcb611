import datetime as dt
import random
from decimal import Decimal
from functools import reduce

import pytest
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

import sparkstream_er as er
from sparkstream_er.spark.graph.pairs import as_pairs
from sparkstream_er.spark.records.versions import current

NAMES = ["a.b", "with space", "back`tick", "http://schema.org/name", "it's", "status", "source"]


@pytest.fixture(params=[True, False])
def ansi(spark, request):
    before = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", request.param)
    yield
    spark.conf.set("spark.sql.ansi.enabled", before)


def test_odd_names_nested_values_big_ids_and_bad_cells(spark, ansi):
    nested = "nested struct<`x.y`: string, items: array<struct<n: double>>>, "
    nested += "tags map<string, array<string>>, nothing void"
    schema = T.StructType(
        [T.StructField(name, T.StringType()) for name in NAMES]
        + spark.createDataFrame([], f"key long, at string, seq string, {nested}").schema.fields
    )
    empty = [None] * len(NAMES)
    rows = [
        (
            *NAMES,
            2**53 + 1,
            "2024-01-01 10:00:00",
            "7",
            ("deep", [(1.0,), (None,), (2.5,)]),
            {"k": ["v", " ", "w"]},
            None,
        ),
        (*empty, 2**63 - 1, "2024-01-01", None, None, None, None),
        (*empty, 3, "yesterday", None, None, None, None),
        (*empty, 4, "2024-01-01", "seventh", None, None, None),
        (*empty, None, "2024-01-01", None, None, None, None),
    ]
    profiles = er.create_profiles(
        spark.createDataFrame(rows, schema), id="key", event_time="at", sequence="seq"
    )
    found = {row.id: row for row in profiles.withColumn("first", er.attribute("back`tick")).collect()}
    assert {id: row.status for id, row in found.items()} == {
        "9007199254740993": "ok",
        "9223372036854775807": "ok",
        "3": "no_event_time",
        "4": "invalid",
        None: "no_id",
    }
    full = found["9007199254740993"]
    assert full.attributes == {name: [name] for name in NAMES} | {
        "nested.x.y": ["deep"],
        "nested.items.n": ["1", "2.5"],
        "tags.k": ["v", "w"],
    }
    assert (full.source, full.first, full.sequence) == ("records", "back`tick", 7)
    assert (found["3"].attributes, found["3"].first) == ({}, None)


def test_numbers_and_dates_give_the_same_keys_whatever_their_type(spark, ansi):
    day = dt.date(2020, 3, 4)
    shapes = {
        "long, b float, c date, d long": (12, 0.5, day, 10**10),
        "double, b double, c timestamp_ntz, d double": (12.0, 0.5, dt.datetime(2020, 3, 4), 1e10),
        "decimal(9, 3), b decimal(9, 3), c string, d string": (
            Decimal(12),
            Decimal("0.5"),
            "2020-03-04T00:00:00Z",
            "10000000000",
        ),
        "string, b string, c string, d string": ("12.0", "0.50", "2020-03-04", "10000000000"),
    }
    data = {
        str(n): spark.createDataFrame([(1, *row)], f"id int, a {kinds}")
        for n, (kinds, row) in enumerate(shapes.items())
    }
    counts = er.key_statistics(er.create_blocks(er.create_profiles(data, id="id"))).collect()
    assert {row.key: row["count"] for row in counts} == dict.fromkeys(
        [None, "12", "0", "5", "2020", "03", "04", "10000000000"], 4
    )


def test_composite_ids_derived_ids_and_options_by_source(spark):
    parts = spark.createDataFrame(
        [("a|b", "c", "d"), ("a", "b|c", "u"), ("a", None, "u")], "x string, y string, op string"
    )
    rows = [("same",), ("same",), ("other",)]
    runs = []
    for order in (rows, rows[::-1]):
        data = {"parts": parts, "plain": spark.createDataFrame(order, "text string")}
        profiles = er.create_profiles(
            data, id={"parts": ["x", "y"], "plain": None}, deleted={"parts": F.col("op") == "d"}
        )
        found = sorted((row.source, row.id or "", row.status) for row in profiles.collect())
        assert found[:3] == [
            ("parts", "", "no_id"),
            ("parts", r"a\|b|c", "deleted"),
            ("parts", r"a|b\|c", "ok"),
        ]
        assert len(set(found[3:])) == 3
        runs.append(found)
    assert runs[0] == runs[1]


def test_static_versions_agree_between_sql_and_the_kernel(spark):
    rng = random.Random(0)
    rows = [
        (
            rng.randrange(150),
            rng.choice("xyz"),
            rng.choice([None, 1, 2]),
            rng.choice([None, 1, 2]),
            rng.random() < 0.3,
        )
        for _ in range(400)
    ]
    data = spark.createDataFrame(rows, "id int, text string, seq int, at int, gone boolean").withColumn(
        "at", F.timestamp_seconds("at")
    )
    profiles = er.create_profiles(data, id="id", event_time="at", sequence="seq", deleted="gone")
    graph = er.incremental_metablocking(er.create_blocks(profiles), top_n=1).where("status = 'ok'")
    winners = sorted(graph.select("id", "revision").collect())
    assert winners == sorted(current(profiles).select("id", "revision").collect())
    assert len(winners) > 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": "key"}, r"id='key' is not a column of the source 'a', which has 'id', 'n'"),
        ({"id": {"b": "id"}}, r"id names the source 'b'"),
        ({"id": "id", "event_time": "n"}, r"event_time='n' has the type int.*timestamp_seconds"),
        ({"id": "id", "source": "n"}, r"source='n'.*mapping"),
        ({"id": "id", "sequence": ["id", "n"]}, r"must name one column"),
        ({"id": 3}, r"id=3 must be a string"),
    ],
)
def test_wrong_options_are_refused_with_the_fix(spark, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        er.create_profiles({"a": spark.range(1).withColumn("n", F.lit(1))}, **options)


def test_text_is_an_event_time_only_if_it_starts_with_a_date_or_is_a_year(spark, ansi):
    times = [
        "2024-03-01T10:00:00Z",
        " 2024-3-1 ",
        "2024",
        "19723",
        "7305",
        "202403",
        "-1234",
        "+19723",
        "10:30",
    ]
    data = spark.createDataFrame(list(enumerate(times)), "id int, at string")
    profiles = er.create_profiles(data, id="id", event_time="at")
    found = profiles.select(F.year("event_time"), "status").collect()
    assert found == [(2024, "ok")] * 3 + [(None, "no_event_time")] * 6


@pytest.mark.slow
def test_history_is_deleted_by_the_part_of_a_condition_that_it_has(spark):
    history = spark.sql("select * from values (1, true, 'op'), (2, false, 'x') as t(id, Gone, `a op`)")
    feed = spark.sql("select 3 id, false gone, 'x' `a op`, 'd' op, 1 after")
    gone, op, after = F.col("gone"), F.col("op"), F.col("after")
    profiles = lambda condition: er.create_profiles([history, feed], id="id", deleted=condition)
    for condition, deleted in [
        (gone | (op == "d"), ["1", "3"]),
        (F.expr("gone or OP = 'd'"), ["1", "3"]),
        (F.col("a op") == "op", ["1"]),
        (F.col("a op").isNull() | gone | (op == "u"), ["1"]),
        (gone & (op == "d"), []),
        (after.isNull(), []),
        (feed["op"] == "d", ["3"]),
    ]:
        rows = profiles(condition).collect()
        assert [row.id for row in rows if row.status == "deleted"] == deleted, condition
        assert rows[1].attributes.keys() == {"Gone", "a op"}
    with pytest.raises(ValueError, match="holds for all the history"):
        profiles(gone | after.isNull())
    with pytest.raises(ValueError, match="cannot be computed"):
        profiles(feed["gone"] | (feed["op"] == "d"))
    with pytest.raises(TypeError, match="must be a condition"):
        profiles(op)


@pytest.mark.slow
def test_a_users_pairs_name_records_as_profiles_do_whatever_the_type_of_the_ids(spark):
    ids = {
        "binary": ("x'00ff'", "x'61'"),
        "local": ("timestamp_ntz'2024-01-01'", "timestamp_ntz'2024-01-02'"),
        "struct": ("named_struct('a', 1)", "named_struct('a', 2)"),
        "double": ("1d", "2.5d"),
    }
    data = {name: spark.sql(f"select explode(array({a}, {b})) id") for name, (a, b) in ids.items()}
    pair = "select '{0}' left_source, {1} left_id, '{0}' right_source, {2} right_id"
    pairs = {name: spark.sql(pair.format(name, *both)) for name, both in ids.items()}
    named = reduce(DataFrame.union, map(as_pairs, pairs.values())).collect()
    records = er.create_profiles(data, id="id").select("source", "id").collect()
    assert sorted(end for row in named for end in (row[:2], row[2:4])) == sorted(map(tuple, records))


@pytest.mark.slow
def test_binary_ids_are_clustered_by_a_users_pairs(spark):
    profiles = er.create_profiles(spark.sql("select explode(array(x'00ff', x'61', x'62')) id"), id="id")
    pairs = spark.sql("select 'records' left_source, x'00ff' left_id, 'records' right_source, x'61' right_id")
    entity = {row.id: row.entity_id for row in er.cluster(pairs, profiles).collect()}
    assert entity["00ff"] == entity["61"] != entity["62"]
