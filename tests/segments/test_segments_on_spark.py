"""`segments=` on real Spark: a graph in both output modes, and a live table."""

import shutil
import time

import naive
import pytest
from feeding import Feed, drain, profiles_of
from naive import Event
from pyspark.errors import StreamingQueryException
from traces import traces

import sparkstream_er as er
from sparkstream_er.spark.live.sink import Sink

# Too many records for the state, so they go to files.
LOAD = [Event("ab"[n % 2], str(n), f"word{n // 2} also{n // 4}", 1) for n in range(1200)]
OPTIONS = dict(id="id", source="src", event_time="time", attributes="text", deleted="gone", shards=2)


def graph_of(data, **options):
    blocks = er.create_blocks(profiles_of(data))
    return er.incremental_metablocking(blocks, **dict(weight="overlap", top_n=3, shards=2) | options)


@pytest.mark.slow
def test_a_graph_equals_naive_across_a_restart_in_a_moved_folder(spark, tmp_path):
    events, feed, rows = naive.feed(2, 120, changes=True), Feed(spark, tmp_path / "in"), []
    first, second = naive.batches(2, events, 2, 5)
    for batch, folder in (([*LOAD, *first], tmp_path / "one"), (second, tmp_path / "an other #%41")):
        feed.send(batch)
        graph = graph_of(feed.stream(), segments=folder)
        rows += drain(graph, tmp_path / "checkpoint")[0]
        folder.rename(tmp_path / "an other #%41")
    found = naive.lists_of(er.latest(spark.createDataFrame(rows, graph.schema)).collect())
    assert found == naive.graph(naive.current([*LOAD, *events]), weight="overlap", top_n=3)


def test_bad_options_are_refused_before_any_job(spark, tmp_path):
    stream = Feed(spark, tmp_path / "in").stream()
    for bad in (None, 1, " "):
        with pytest.raises(ValueError, match="must be True, False, or a folder"):
            graph_of(stream, segments=bad)
    with pytest.raises(ValueError, match=r"weight=.js. counts over .* leave segments unset"):
        graph_of(stream, segments=tmp_path, weight="js")
    for cause, blocks in (
        ("filtering", er.filter_blocks(er.create_blocks(profiles_of(stream)))),
        ("selecting", er.create_blocks(profiles_of(stream), select_attributes=True)),
    ):
        with pytest.raises(ValueError, match=f"and {cause} .* leave segments unset"):
            er.incremental_metablocking(blocks, segments=tmp_path)
    with pytest.raises(ValueError, match="Pass segments=True"):
        er.to_pairs(er.wnp_prune(graph_of(stream, segments=tmp_path)))
    with pytest.raises(TypeError, match=r"segments='false' .* in its checkpoint"):
        er.resolve(stream, segments="false", **OPTIONS)


@pytest.mark.slow
def test_append_mode_gives_final_rows_and_a_lost_folder_or_a_changed_option_is_named(spark, tmp_path):
    feed, checkpoint, folder = Feed(spark, tmp_path / "in"), tmp_path / "checkpoint", tmp_path / "segments"
    options = dict(window="1 minute", lateness="0 seconds")
    feed.send(LOAD, [Event(source, "last", "end", 1000) for source in "ab"])
    rows, _ = drain(graph_of(feed.stream(), segments=folder, **options), checkpoint, "append")
    assert naive.lists_of(rows) == naive.graph(naive.current(LOAD), weight="overlap", top_n=3)

    checkpoint = tmp_path / "another"
    drain(graph_of(feed.stream(), segments=folder), checkpoint)
    assert len(list(folder.iterdir())) == 2
    feed.send([Event("a", "more", "word1", 1001)])
    for segments, message in (
        (False, "segments was .a folder. and is now not set"),
        (True, "segments was .a folder. and is now True"),
        (tmp_path / "empty", "which is not there"),
    ):
        with pytest.raises(StreamingQueryException, match=message):
            drain(graph_of(feed.stream(), segments=segments), checkpoint)
    with pytest.raises(StreamingQueryException, match="is for a live table"):
        drain(graph_of(feed.stream(), segments=True), tmp_path / "a third")
    assert "more" in {row.id for row in drain(graph_of(feed.stream(), segments=folder), checkpoint)[0]}


def members(spark, path):
    entities = {}
    for row in er.read_table(spark, path).collect():
        entities.setdefault(row.entity_id, set()).add((row.source, row.id))
    return {frozenset(own) for own in entities.values()}


def run(table, path, **options):
    table.start(path, trigger={"availableNow": True}, **options).awaitTermination()
    while f"file:{path}" in Sink._open:
        time.sleep(0.1)


@pytest.mark.slow
def test_a_table_moves_to_segments_by_a_revision_and_erases_from_them(spark, tmp_path):
    feed, path, plain = Feed(spark, tmp_path / "in"), tmp_path / "table", tmp_path / "plain"
    whole, sealed = (er.resolve(feed.stream(), matcher=0.7, segments=on, **OPTIONS) for on in (False, True))
    feed.send([*LOAD, Event("a", "x", "zebulon word0", 1)])
    run(whole, path)
    shutil.copytree(path, plain)
    with pytest.raises(ValueError, match="segments was not set and is now True"):
        sealed.start(path)
    feed.send(
        [
            Event("a", "x", "zachary word0", 2),
            Event("b", "1", "", 2, deleted=True),
            Event("b", "y", "word0 also0", 2),
        ]
    )
    run(whole, plain)
    run(sealed, path, revise=True)
    assert members(spark, path) == members(spark, plain) and {("a", "0"), ("b", "y")} in members(spark, path)

    (segments,) = path.glob("checkpoint*/segments")
    assert traces("zebulon", segments)
    query = sealed.start(path)
    try:
        assert er.open_table(path).erase([("a", "x")], wait=600)
    finally:
        query.stop()
    feed.send([Event("b", "new", "word150 also75", 3)])
    assert not traces("zebulon zachary", path) and traces("word7", segments)
    run(sealed, path)
    pairs = er.read_table(spark, path, stage="pairs").collect()
    assert ("300", "new") in {(row.left_id, row.right_id) for row in pairs}
