import json
from dataclasses import replace

import naive
import numpy as np
import pytest
from feeding import Feed, drain, frame, profiles_of
from naive import Event
from pyspark.errors import AnalysisException, StreamingQueryException
from pyspark.sql import functions as F

import sparkstream_er as er
from sparkstream_er.spark.base.routing import key_for

END = [Event(source, "end", "", 5000) for source in "ab"]
# A source named by a column holds the clock from its first record on.
BEGIN = [Event(source, "begin", "", 0) for source in "ab"]


def blocks_of(data, **options):
    return er.purge(er.create_blocks(profiles_of(data, **options)), max_block_size=12)


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3))])
@pytest.mark.parametrize("mode", ["update", "append"])
def test_stream_equals_static_equals_naive_across_a_restart(spark, tmp_path, mode, seed):
    events = naive.feed(seed, 60, vocabulary=20)
    everything = BEGIN + events + (END if mode == "append" else [])
    statistics = er.key_statistics(blocks_of(frame(spark, everything))).cache()
    options = dict(window="15 seconds", lateness="10 seconds", top_n=3, statistics=statistics)
    feed, rows = Feed(spark, tmp_path / "in"), []
    first, *rest = naive.batches(seed, events, 3, 10)
    for batches in ([BEGIN + first], rest + ([END] if mode == "append" else [])):
        feed.send(*batches)
        graph = er.incremental_metablocking(
            blocks_of(feed.stream()), shards=1 + (seed + len(mode)) % 3 + (mode == "append"), **options
        )
        found, query = drain(graph, tmp_path / "checkpoint", mode)
        rows += found

    expected = naive.graph(naive.current(everything), window=15, top_n=3, max_block_size=12)
    static = (
        er.incremental_metablocking(blocks_of(frame(spark, everything)), **options).drop("version").collect()
    )
    assert naive.lists_of(static) == expected
    streamed = spark.createDataFrame(rows, graph.schema)
    streamed = (er.latest(streamed) if mode == "update" else streamed).drop("version").collect()
    assert sorted(streamed) == sorted(row for row in static if row.id != "end")
    aggregation = min(
        operator["numRowsTotal"]
        for operator in query.lastProgress["stateOperators"]
        if operator["operatorName"] == "stateStoreSave"
    )
    assert aggregation <= 8


@pytest.mark.parametrize("sequenced", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_replacements_and_deletes_with_pruning(spark, tmp_path, sequenced):
    events = naive.feed(4, 90, changes=True, sequenced=sequenced, vocabulary=8)
    # Its neighbours have left the window when this record goes, so only `latest` can prune their lists again.
    early = [
        Event("a", "near", "p q", 1, 1),
        Event("a", "far", "p r s", 1, 1),
        Event("b", "hub", "p q", 1, 1),
    ]
    removal = [Event("a", "near", time=101, sequence=2, deleted=True)]
    feed = Feed(spark, tmp_path / "in")
    first, *rest = naive.batches(4, events, 3, 5)
    feed.send(early + first, *rest, removal)

    def pruned(data):
        blocks = er.create_blocks(profiles_of(data, sequence="seq" if sequenced else None))
        return er.wnp_prune(
            er.incremental_metablocking(
                blocks, window="25 seconds", lateness="5 seconds", top_n=None, weight="overlap"
            )
        )

    graph = pruned(feed.stream())
    rows, _ = drain(graph, tmp_path / "checkpoint")
    streamed = er.latest(spark.createDataFrame(rows, graph.schema)).drop("version").collect()
    everything = early + events + removal
    expected = naive.wnp(naive.graph(naive.current(everything), window=25, top_n=None, weight="overlap"))
    assert expected["b", "hub"] == [(("a", "far"), round(1 / 3, 9))]
    assert naive.lists_of(streamed) == expected
    assert sorted(streamed) == sorted(
        pruned(frame(spark, everything)).where("status = 'ok'").drop("version").collect()
    )


@pytest.mark.slow
def test_pruning_in_the_operator_equals_wnp_and_cannot_change_at_a_restart(spark, tmp_path):
    events, feed = naive.feed(4, 90, changes=True, vocabulary=8), Feed(spark, tmp_path / "in")
    feed.send(*naive.batches(4, events, 3, 5))

    def pruned(data, prune="mean"):
        blocks = er.create_blocks(profiles_of(data))
        return er.incremental_metablocking(blocks, top_n=5, weight="overlap", prune=prune)

    graph = pruned(feed.stream())
    rows, _ = drain(graph, tmp_path / "checkpoint")
    expected = naive.wnp(naive.graph(naive.current(events), top_n=5, weight="overlap"))
    assert naive.lists_of(er.latest(spark.createDataFrame(rows, graph.schema)).collect()) == expected
    assert naive.lists_of(pruned(frame(spark, events)).collect()) == expected
    assert naive.lists_of(er.wnp_prune(pruned(frame(spark, events))).collect()) == naive.wnp(expected)
    feed.send(END)
    with pytest.raises(StreamingQueryException, match="prune was 'mean' and is now"):
        drain(pruned(feed.stream(), None), tmp_path / "checkpoint")
    with pytest.raises(ValueError, match=r"prune.*half_max"):
        pruned(feed.stream(), True)


@pytest.mark.slow
def test_groups_on_shards_of_their_own_equal_naive_across_a_restart(spark, tmp_path):
    events, feed, rows = naive.feed(2, 120, changes=True, groups="wxyz"), Feed(spark, tmp_path / "in"), []
    blocks = er.create_blocks(profiles_of(feed.stream(), within="tenant"))
    graph = er.incremental_metablocking(blocks, weight="overlap", top_n=3, shards=3, shards_per_group=1)
    for batch in naive.batches(2, events, 2, 5):
        feed.send(batch)
        rows += drain(graph, tmp_path / "checkpoint")[0]
    found = naive.lists_of(er.latest(spark.createDataFrame(rows, graph.schema)).collect())
    assert found == naive.graph(naive.current(events), weight="overlap", top_n=3)
    counts = dict(top_n=np.int64(3), shards=np.int64(3), shards_per_group=np.int64(1))
    assert er.incremental_metablocking(blocks, weight="overlap", **counts).schema == graph.schema
    with pytest.raises(ValueError, match="counts over all groups"):
        er.incremental_metablocking(blocks, weight="js", shards_per_group=1)
    with pytest.raises(ValueError, match="shards_per_group=4"):
        er.incremental_metablocking(blocks, shards=3, shards_per_group=4)
    with pytest.raises(ValueError, match="have no groups"):
        er.incremental_metablocking(blocks_of(feed.stream()), shards_per_group=1)


def test_bad_records_get_a_status_and_never_stop_the_query(spark, tmp_path):
    before_1970, far_future = -60 * 365 * 86400, 7000 * 365 * 86400
    feed = Feed(spark, tmp_path / "in")
    old = [Event("a", "old", "x", before_1970), Event("b", "old", "x", before_1970)]
    bad = [
        Event("a", None, "x", 1),
        Event("a", " ", "x", 1),
        Event(None, "1", "x", 1),
        Event("a", "timeless", "x"),
    ]
    bad += [Event(source, "future", "x", far_future) for source in "ab"] + [
        Event("a", "big", "x " * 600_000, 1)
    ]
    good = [Event("a", "1", "y", 100), Event("b", "1", "y", 100)]
    feed.send(old, bad + good, [], [Event("a", "slow", "y", 10), Event("a", "2", "y", 99)])
    graph = er.incremental_metablocking(blocks_of(feed.stream()), window="10 seconds")
    rows, query = drain(graph, tmp_path / "checkpoint")
    current = er.latest(spark.createDataFrame(rows, graph.schema)).cache()
    assert sorted((row.status, row.id or "") for row in er.rejected(current).collect()) == [
        *[("future", "future")] * 2,
        ("late", "slow"),
        ("no_event_time", "timeless"),
        *[("no_id", "")] * 2,
        ("no_id", "1"),
        ("too_large", "big"),
    ]
    assert set(naive.pairs(naive.lists_of(current.collect()))) == {
        (("a", "old"), ("b", "old")),
        (("a", "1"), ("b", "1")),
        (("a", "2"), ("b", "1")),
    }
    reports = [
        json.loads(p.json if hasattr(p, "json") else json.dumps(p)).get("observedMetrics", {})
        for p in query.recentProgress
    ]
    assert any(reports)


@pytest.mark.slow
def test_restart_with_other_settings_is_refused_and_the_checkpoint_stays_usable(spark, tmp_path):
    feed = Feed(spark, tmp_path / "in")

    def run(keys="words", **options):
        blocks = er.create_blocks(profiles_of(feed.stream()), keys=keys)
        return drain(
            er.incremental_metablocking(blocks, **dict(window="1 hour", shards=1) | options),
            tmp_path / "checkpoint",
        )[0]

    feed.send([Event("a", "1", "x", 1)])
    run()
    feed.send([Event("b", "1", "x", 2)])
    with pytest.raises(
        StreamingQueryException,
        match=r"keys was.*shards was 1 and is now 2.*weight was.*window was '3600 seconds'",
    ):
        run(keys=er.attribute("text"), shards=2, weight="overlap", window="2 hours")
    assert naive.lists_of(run()) == {("a", "1"): [(("b", "1"), 1.0)], ("b", "1"): [(("a", "1"), 1.0)]}


def test_without_a_window_append_is_refused_and_records_take_their_batch_time(spark, tmp_path):
    feed = Feed(spark, tmp_path / "in")
    record = Event("a", "1", "x")
    feed.send([record, Event("b", "1", "y")], [record], [replace(record, text="y")])
    graph = er.incremental_metablocking(er.create_blocks(profiles_of(feed.stream(), event_time=None)))
    with pytest.raises(AnalysisException, match=r"(?i)append"):
        drain(graph, tmp_path / "refused", "append")
    rows, _ = drain(graph, tmp_path / "checkpoint")
    assert sorted((row.version, row.source, row.status, len(row.neighbors)) for row in rows) == [
        (1, "a", "ok", 0),
        (1, "b", "ok", 0),
        (3, "a", "ok", 1),
        (3, "a", "replaced", 0),
        (3, "b", "ok", 1),
    ]


def test_a_watermark_on_the_input_is_refused_with_the_fix(spark, tmp_path):
    with pytest.raises(ValueError, match="Remove withWatermark"):
        profiles_of(Feed(spark, tmp_path / "in").stream().withWatermark("time", "1 minute"))


def test_shard_keys_cover_any_number_of_partitions_evenly(spark):
    keys = spark.createDataFrame(
        [(n, key_for(n), key_for(n, 7 * 10**6)) for n in range(300)], "n int, alone int, second int"
    )
    hashes = keys.select("n", F.hash("alone"), F.hash(F.timestamp_seconds(F.lit(7)), "second")).collect()
    assert [tuple(row) for row in hashes] == [(n, n, n) for n in range(300)]


def test_static_pairs_pruning_groups_and_own_keys_equal_naive(spark):
    events = naive.feed(6, 80, sources=("a", "b", "c"), groups=("x", "y"))
    profiles = profiles_of(frame(spark, events).repartition(3), within="tenant")
    blocks = er.create_blocks(
        profiles, keys=F.split(er.attribute("text"), " "), deduplicate=True, compare=[("b", "a")]
    )
    graph = er.wnp_prune(er.incremental_metablocking(blocks, top_n=4, shards=3)).cache()
    expected = naive.wnp(naive.graph(naive.current(events), top_n=4, deduplicate=True, compare=[("a", "b")]))
    assert naive.lists_of(graph.collect()) == expected
    for reciprocal in (False, True):
        assert naive.pairs_of(er.to_pairs(graph, reciprocal=reciprocal).collect()) == naive.pairs(
            expected, reciprocal
        )


def test_equal_weights_all_survive_wnp_and_empty_input_gives_an_empty_graph(spark):
    events = [Event("a", "0", "p q r", 1), *(Event("b", str(n), "p", 1) for n in range(11))]
    graph = er.wnp_prune(
        er.incremental_metablocking(er.create_blocks(profiles_of(frame(spark, events))), top_n=10)
    )
    assert [n.id for n in graph.where("source = 'a'").first().neighbors] == sorted(map(str, range(11)))[:10]
    assert (
        er.wnp_prune(er.incremental_metablocking(er.create_blocks(profiles_of(frame(spark, []))))).count()
        == 0
    )


def test_english_stop_words_make_no_key(spark):
    profiles = profiles_of(frame(spark, [Event("a", "1", "The cat and THE hat", 1)]))
    for stop_words, expected in (("english", {"cat", "hat"}), (["Cat", "and"], {"the", "hat"})):
        assert {
            row.key for row in er.key_statistics(er.create_blocks(profiles, stop_words=stop_words)).collect()
        } == {None, *expected}


@pytest.mark.parametrize(
    "option",
    [
        {"window": "soon"},
        {"window": 5},
        {"lateness": "1 minute"},
        {"top_n": 0},
        {"top_n": True},
        {"weight": "cosine"},
        {"shards": 0},
        {"reference": "c"},
    ],
)
def test_wrong_options_are_refused_by_name_and_value(spark, option):
    blocks = er.create_blocks(er.create_profiles({"a": spark.range(1), "b": spark.range(1)}, id="id"))
    ((name, value),) = option.items()
    with pytest.raises(ValueError, match=f"{name}.*{value!r}"):
        er.incremental_metablocking(blocks, **option)


def test_a_stream_warns_of_many_more_partitions_than_shards(spark, tmp_path):
    blocks = blocks_of(Feed(spark, tmp_path / "in").stream())
    spark.conf.set("spark.sql.shuffle.partitions", 200)
    try:
        with pytest.warns(UserWarning, match=r"has 200.*partitions', 3\)"):
            er.incremental_metablocking(blocks, shards=3)
    finally:
        spark.conf.set("spark.sql.shuffle.partitions", 2)
