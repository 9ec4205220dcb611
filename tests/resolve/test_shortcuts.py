"""What static steps spare themselves changes no result, and sends little through the driver."""

import pytest
from pyspark.sql import functions as F
from tiny_frames import PAIRS, frame, rows

import sparkstream_er as er
from sparkstream_er.core.base import constants
from sparkstream_er.core.model import survey
from sparkstream_er.spark.entities.doubts import _may_be_doubted
from sparkstream_er.spark.graph import few_pairs
from sparkstream_er.spark.graph import pairs as graph_pairs
from sparkstream_er.spark.matching import samples, scoring

THRESHOLD = "spark.sql.autoBroadcastJoinThreshold"


def profiles_of(spark, data, **roles):
    return er.create_profiles({"a": frame(spark, data, "id string, v string")}, id="id", **roles)


@pytest.mark.parametrize("obstacle", [None, "many pairs", "long ids", "turned off"])
@pytest.mark.slow
def test_only_few_short_names_are_broadcast(spark, monkeypatch, request, obstacle):
    one, other = (letter * (100 if obstacle == "long ids" else 1) for letter in "xy")
    profiles = profiles_of(spark, [(one, "v"), (other, "v")]).localCheckpoint()
    pairs = frame(spark, [("a", one, "a", other, 1.0)], PAIRS)
    limits = dict(FEW_PAIRS=int(obstacle != "many pairs"), FEW_BYTES=100, UNMEASURED_PAIRS=0)
    for name, value in limits.items():
        monkeypatch.setattr(few_pairs, name, value)
    if obstacle == "turned off":
        request.addfinalizer(lambda: spark.conf.unset(THRESHOLD))
        spark.conf.set(THRESHOLD, -1)
    hinted, broadcast = [], F.broadcast
    monkeypatch.setattr(F, "broadcast", lambda names: hinted.append(names) or broadcast(names))
    er.cluster(pairs, profiles, method="connected")
    scoring.in_buckets(pairs, 1, profiles, None)
    assert len(hinted) == (0 if obstacle else 2)


@pytest.mark.slow
def test_pairs_among_the_records_still_keep_to_their_groups(spark):
    profiles = profiles_of(spark, [("1", "x"), ("2", "x"), ("3", "y")], within="v").localCheckpoint()
    pairs = frame(spark, [("a", "1", "a", "2", 1.0), ("a", "2", "a", "3", 1.0)], PAIRS)
    graph_pairs.note_among(pairs, profiles)
    assert not graph_pairs.are_among(pairs, profiles.limit(1))
    assert len({row[0] for row in rows(er.cluster(pairs, profiles, method="connected"))}) == 2


def test_seeds_are_the_same_with_a_total_even_a_wrong_one(spark):
    records = spark.range(200, numPartitions=1).selectExpr(
        "'a' AS source",
        "string(id) AS id",
        "map('v', array(repeat('x', id * 100))) AS attributes",
        "'g' AS group",
    )
    expected = samples.collect_seeds(records, 10)
    assert all(samples.collect_seeds(records, 10, total) == expected for total in (200, 10**6))
    longest = max(len(values[0]) for ((_, values),) in expected["attributes"].to_pylist())
    assert len(expected) == 10 and longest == samples._VALUE_LENGTH


@pytest.mark.slow
def test_a_survey_is_the_same_however_often_its_pairs_come(spark, monkeypatch):
    records = spark.range(9, numPartitions=1).selectExpr(
        "'a' AS source", "string(id) AS id", "map('v', array('x')) AS attributes", "'g' AS group"
    )
    seeds, pairs = samples.collect_seeds(records, 9), [("a", "0", "a", str(n), 1.0) for n in range(1, 9)]

    def surveyed(pairs):
        found = samples.collect_survey(frame(spark, pairs, PAIRS), records, seeds, {"a": 9})
        return list(zip(found.left, found.right, strict=True))

    for most in (5, 8):
        monkeypatch.setattr(survey, "MOST_PAIRS", most)
        once = surveyed(pairs)
        assert len(once) == most and surveyed(pairs[-1:] * 20 + pairs[::-1]) == once


@pytest.mark.parametrize(("largest", "keyless", "expected"), [(1, 0, False), (1, 1, True), (60, 0, True)])
def test_a_keyless_record_or_a_large_entity_is_doubted(spark, monkeypatch, largest, keyless, expected):
    monkeypatch.setattr(constants, "SUSPICIOUS_SIZE", 60)
    clusters = spark.range(100, numPartitions=1).selectExpr(
        f"string(greatest(id, {largest - 1})) AS entity_id"
    )
    assert _may_be_doubted(clusters, spark.range(keyless, numPartitions=1)) is expected
