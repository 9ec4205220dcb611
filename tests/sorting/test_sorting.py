"""`sorted_neighborhood` on real Spark, against one comparison at a time."""

import random

import naive_sorting as naive
import pytest
from feeding import Feed, profiles_of
from naive import Event
from pyspark.sql import functions as F
from tiny_frames import frame

import sparkstream_er as er
from sparkstream_er.spark.base.locations import is_connect
from sparkstream_er.spark.base.metadata import settings_of

SCHEMA = "source string, id string, group string, word string, size long, time long"
KEYS = [lambda record: record["word"], lambda record: record["size"]]


def make(count, seed=0, sources="s", groups="g"):
    rng = random.Random(seed)
    return [
        dict(
            source=rng.choice(sources),
            id=str(id),
            group=rng.choice(groups),
            word=rng.choice([None, "a", "a", "a", "B", "é", "ab", "\U0001f600", "\uffee"]),
            size=rng.randrange(count),
            time=rng.randrange(100),
        )
        for id in range(count)
    ]


def profiles_for(spark, records):
    data = frame(spark, [tuple(record.values()) for record in records], SCHEMA)
    data = data.withColumn("time", F.timestamp_seconds("time"))
    return er.create_profiles(
        data, id="id", source="source", within="group", event_time="time"
    ).localCheckpoint()


def keys():
    return ["word", er.attribute("size").cast("int")]


def pairs_of(result):
    rows = result.collect()
    assert len({tuple(row[:4]) for row in rows}) == len(rows)
    return {tuple(row[:4]) for row in rows}


def by_pass(result):
    rows = er.sorting_cost(result).collect()
    return [
        sum(row.comparisons for row in rows if row["pass"] == n) for n in sorted({r["pass"] for r in rows})
    ]


def close(a, b):
    """Not transitive."""
    return abs(a["size"] - b["size"]) <= 3


# A lambda travels to the workers by value. They cannot import this module.
close_function = lambda left, right: (left["size"].astype(int) - right["size"].astype(int)).abs() <= 3


def close_column():
    return F.expr("abs(int(left.size) - int(right.size)) <= 3")


def eligible(match):
    """With deduplicate=["s"] and a window of a minute."""
    return lambda a, b: (
        match(a, b) if abs(a["time"] - b["time"]) <= 60 and "s" in (a["source"], b["source"]) else None
    )


RESTRICTED = dict(deduplicate=["s"], window="1 minute")


@pytest.fixture(scope="module")
def mixed(spark):
    records = make(70, sources="sst", groups="gggh")
    return records, profiles_for(spark, records)


def test_fixed_windows_give_the_candidates_though_partitions_are_shorter_than_the_window(mixed):
    records, profiles = mixed
    result = er.sorted_neighborhood(profiles, keys=keys(), window_size=20, partitions=5, **RESTRICTED)
    pairs, counts = naive.passes(records, KEYS, eligible(lambda a, b: True), 20)
    assert (pairs_of(result), by_pass(result)) == (pairs, counts)
    assert (settings_of(result).repeating, settings_of(result).attributes) == (("s",), ("size", "word"))
    report = er.sorting_cost(result.where("weight > 0")).where("pass = 1").collect()
    assert [(row.partition, row.records) for row in report] == [(number, 14) for number in range(5)]


@pytest.mark.parametrize("kind", ["function", "column"])
@pytest.mark.slow
def test_adaptive_windows_give_the_sequential_links(mixed, kind):
    records, profiles = mixed
    matcher = close_function if kind == "function" else close_column()
    result = er.sorted_neighborhood(
        profiles, keys=keys(), window_size=3, matcher=matcher, partitions=3, **RESTRICTED
    )
    pairs, counts = naive.passes(records, KEYS, eligible(close), 3, naive.dcs)
    assert pairs_of(result) == pairs
    assert all(made >= needed for made, needed in zip(by_pass(result), counts, strict=True))


def test_only_current_versions_take_part_and_the_counts_are_those_of_the_vector(spark):
    rows = [(str(id), id, letter, 1, False) for id, letter in enumerate("AAABCADE", 1)]
    rows += [
        ("4", 4, "A", 0, False),
        ("9", 0, "A", 1, False),
        ("9", 0, "A", 2, True),
        (None, 0, "A", 1, False),
    ]
    data = frame(spark, rows, "id string, `a.b` long, letter string, seq long, gone boolean")
    profiles = er.create_profiles(data, id="id", sequence="seq", deleted="gone")
    result = er.sorted_neighborhood(
        profiles, keys="a.b", window_size=3, matcher=lambda a, b: a.letter == b.letter
    )
    assert {(pair[1], pair[3]) for pair in pairs_of(result)} == {("1", "2"), ("1", "3"), ("1", "6")}
    assert [tuple(row) for row in er.sorting_cost(result).collect()] == [(0, "a.b", 0, 8, 12)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(keys=[]), "keys has 0 entries"),
        (dict(keys="wrod"), "'wrod', which no source has"),
        (dict(keys=[3]), "attribute name or a Column"),
        (dict(window_size=1), "window_size=1"),
        (dict(partitions=0), "partitions=0"),
        (dict(adaptive=True), "needs a matcher"),
        (dict(adaptive="yes"), "True or False"),
        (dict(phi=0.5), "needs adaptive windows"),
        (dict(phi=0, matcher=close_function), "above 0"),
        (dict(phi=1.5, matcher=close_function), "phi=1.5"),
        (dict(matcher=0.5), "cannot judge a pair"),
        (dict(lateness="1 minute"), "needs a window"),
        (dict(skip=None), "True or False"),
    ],
)
def test_bad_options_are_refused(mixed, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        er.sorted_neighborhood(mixed[1], **{"keys": "word"} | options)


def test_bad_columns_are_refused(mixed):
    profiles = mixed[1]
    with pytest.raises(TypeError, match="cannot be a sort key"):
        er.sorted_neighborhood(profiles, keys=F.split(er.attribute("word"), " "))
    with pytest.raises(ValueError, match="Read an input column with"):
        er.sorted_neighborhood(profiles, keys=F.lower("word"))
    with pytest.raises(ValueError, match="no direction"):
        er.sorted_neighborhood(profiles, keys=er.attribute("word").desc())
    with pytest.raises(TypeError, match="boolean or a score"):
        er.sorted_neighborhood(profiles, keys="word", matcher=F.col("left.word"))
    with pytest.raises(ValueError, match="no count of comparisons"):
        er.sorting_cost(
            profiles.selectExpr(*(f"id as {s}_{p}" for s in ("left", "right") for p in ("source", "id")))
        )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["function", "column"])
def test_one_cluster_over_partitions_of_one_record_and_empty_ones(spark, kind):
    records = [record | {"size": 0, "word": "a" if int(record["id"]) < 2 else None} for record in make(5)]
    matcher = close_function if kind == "function" else close_column()
    result = er.sorted_neighborhood(
        profiles_for(spark, records),
        keys=keys(),
        window_size=3,
        matcher=matcher,
        partitions=7,
        deduplicate=True,
    )
    assert pairs_of(result) == {("s", "0", "s", str(id)) for id in range(1, 5)}
    assert [row.records for row in er.sorting_cost(result).collect()] == [1, 1, *[0] * 5, *[1] * 5, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["function", "column"])
@pytest.mark.parametrize("options", [dict(adaptive=False), dict(skip=False, phi=0.3)])
def test_the_other_options_and_scores(mixed, kind, options):
    records, profiles = mixed
    matcher = F.when(close_column(), 0.75).when(F.col("left.word") == "a", float("nan"))
    if kind == "function":
        matcher = lambda left, right: close_function(left, right) * 0.75
    result = er.sorted_neighborhood(
        profiles, keys=keys(), window_size=4, matcher=matcher, partitions=2, deduplicate=True, **options
    )
    rule = {} if "adaptive" in options else options | {"method": naive.dcs}
    pairs, counts = naive.passes(records, KEYS, close, 4, **rule)
    assert {tuple(row) for row in result.collect()} == {(*pair, 0.75) for pair in pairs}
    assert rule or by_pass(result) == counts


@pytest.mark.slow
def test_no_keys_give_no_pairs(mixed):
    for matcher in (None, close_function, close_column()):
        result = er.sorted_neighborhood(mixed[1], keys=F.lit(" "), matcher=matcher, partitions=2)
        assert (result.count(), by_pass(result)) == (0, [0])


@pytest.mark.slow
def test_a_fitted_matcher_gives_pairs_that_cluster(spark):
    names = ["anna maria lindqvist", "bob tanaka", "chidi okafor", "dolores haze", "emre yilmaz", "fay wray"]
    rows = [(f"{number}-{copy}", name) for number, name in enumerate(names) for copy in range(3)]
    profiles = er.create_profiles(frame(spark, rows, "id string, name string"), id="id").localCheckpoint()
    matcher = er.fit_matcher(er.sorted_neighborhood(profiles, keys="name", window_size=5), profiles)
    links = er.sorted_neighborhood(profiles, keys="name", window_size=3, matcher=matcher, partitions=2)
    assert pairs_of(links) == {("records", f"{n}-0", "records", f"{n}-{c}") for n in range(6) for c in (1, 2)}
    assert er.cluster(links, profiles).select("entity_id").distinct().count() == 6


def stream_keys():
    text = er.attribute("text")
    return ["text", F.struct(-F.length(text) / 2, F.to_date("event_time"), F.reverse(text))]


def run(table, path):
    query = table.start(str(path), trigger={"availableNow": True})
    query.awaitTermination()
    return query


@pytest.mark.slow
def test_a_stream_finds_the_static_pairs_across_a_restart(spark, tmp_path):
    rng, feed = random.Random(0), Feed(spark, tmp_path / "in")
    words = ["".join(rng.choices("abé", k=rng.randint(0, 4))) for _ in range(30)]
    events = [Event("s", str(id), word, time=id) for id, word in enumerate(words)]
    records = [dict(source="s", id=event.id, text=event.text or None) for event in events]
    both = [lambda r: r["text"], lambda r: (-len(r["text"]), r["text"][::-1]) if r["text"] else (-99, "")]
    options = dict(keys=stream_keys(), window_size=3, window="1 hour", deduplicate=True)
    expected = set()
    for start, end in ((0, 22), (22, 30)):
        feed.send(events[start:end])
        query = run(er.sorted_neighborhood(profiles_of(feed.stream()), **options), tmp_path / "out")
        expected |= naive.passes(records[:end], both, lambda a, b: True, 3)[0]
        counts = query.recentProgress[-1]["observedMetrics"]["sparkstream_er_comparisons"]
        if is_connect(spark):  # There a row comes as its `values` and its `schema`.
            counts = dict(zip(("pass_0", "pass_1"), counts["values"], strict=True))
        assert all(0 < counts[name] <= 4 * (end - start) for name in ("pass_0", "pass_1"))
    assert pairs_of(er.read_table(spark, str(tmp_path / "out"))) == expected
    with pytest.raises(ValueError, match="needs static data"):
        er.sorted_neighborhood(profiles_of(feed.stream()), matcher=close_function, adaptive=True, **options)
    with pytest.raises(TypeError, match="boolean or a score"):
        er.sorted_neighborhood(profiles_of(feed.stream()), matcher=F.col("left.text"), **options)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["function", "column"])
def test_a_stream_with_a_matcher_follows_a_delete_and_refuses_other_settings(spark, tmp_path, kind):
    feed, path = Feed(spark, tmp_path / "in"), tmp_path / "out"
    matcher = F.expr("left(left.text, 1) = left(right.text, 1)")
    if kind == "function":
        matcher = lambda left, right: left.text.str[0] == right.text.str[0]
    feed.send([Event("s", text, text, time=0) for text in ("a1", "a2", "a3", "b1")])
    feed.send([Event("s", "a2", time=1, deleted=True), Event("s", "b2", "b2", time=1)])

    def table(size):
        profiles = profiles_of(feed.stream())
        return er.sorted_neighborhood(
            profiles, keys="text", window_size=size, matcher=matcher, deduplicate=True
        )

    run(table(2), path)
    assert pairs_of(er.read_table(spark, str(path))) == {("s", "a1", "s", "a3"), ("s", "b1", "s", "b2")}
    with pytest.raises(ValueError, match="window_size was 2 and is now 3"):
        run(table(3), path)


@pytest.mark.slow
def test_a_stream_feeds_one_to_one_and_cluster_across_a_restart(spark, tmp_path):
    feed, path = Feed(spark, tmp_path / "in"), tmp_path / "out"
    # The shorter the gap between two lengths, the better the match.
    matcher = F.expr(
        "if(left(left.text, 1) = left(right.text, 1), 1 - abs(len(left.text) - len(right.text)) / 10, 0)"
    )

    def entities(*texts):
        feed.send([Event(source, text, text, time=0) for source, text in texts])
        profiles = profiles_of(feed.stream())
        links = er.sorted_neighborhood(profiles, keys="text", window_size=3, matcher=matcher)
        run(er.cluster(er.one_to_one(links), profiles), path)
        rows = er.read_table(spark, path).collect()
        return {frozenset(row.id for row in rows if row.entity_id == one.entity_id) for one in rows}

    first = entities(("l", "a1"), ("r", "a222"), ("l", "b1"), ("r", "b2"), ("r", "c1"))
    assert first == {frozenset(ids) for ids in (["a1", "a222"], ["b1", "b2"], ["c1"])}
    second = entities(("r", "a3"), ("l", "c2"))
    assert second == {frozenset(ids) for ids in (["a1", "a3"], ["a222"], ["b1", "b2"], ["c1", "c2"])}
