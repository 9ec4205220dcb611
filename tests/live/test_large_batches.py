"""The ways of large batches, forced on small data, give what the short way gives."""

import json
import pickle
import random
from dataclasses import replace

import numpy as np
import pytest
import resolving
from feeding import Feed, frame
from naive import Event
from pyspark.errors import StreamingQueryException
from resolving import people, varied
from tables import WNP, Driven, groups_of

import sparkstream_er as er
from sparkstream_er.core.base import constants
from sparkstream_er.core.base.repeating import Repeating
from sparkstream_er.core.entities import dividing, live_values
from sparkstream_er.core.entities.live_clusters import Cluster
from sparkstream_er.core.entities.live_values import Fuse, Values
from sparkstream_er.core.graph import rows as graph_rows
from sparkstream_er.core.live.batch import Graph
from sparkstream_er.core.live.table import Table
from sparkstream_er.core.matching import live as live_matching
from sparkstream_er.core.matching import live_scoring
from sparkstream_er.core.matching.live import MatchByScore
from sparkstream_er.core.model import live_screening
from sparkstream_er.core.model.ceiling import Ceiling
from sparkstream_er.core.model.live import MatchByDefault
from sparkstream_er.core.pruning.live import ToPairs
from sparkstream_er.core.store import log, mapping, runs
from sparkstream_er.spark.live import staging, tasks

pytestmark = pytest.mark.usefixtures("events_hold_fields")
EVERYONE = Repeating(True)


def least_record(_place):
    return lambda members: (
        members.group_by("entity_id").aggregate([("record", "min")]).rename_columns({"record_min": "record"})
    )


STEPS = [MatchByDefault(EVERYONE, ()), Cluster("average", EVERYONE), Values(), Fuse(least_record, {}, {})]


def events_of(seed, count=150):
    rng, rows = random.Random(seed), people(50, duplicates=0.3, columns=("name", "dob", "town", "phone"))[0]
    texts = (varied(rng, {k: v for k, v in rng.choice(rows).items() if v}, 0.3, 0.3) for _ in range(count))
    return [Event(rng.choice("ab"), str(id), json.dumps(text), 1, 1) for id, text in enumerate(texts)]


def driven(path, steps=STEPS, **options):
    live = Driven(path, resolving.settings_for(True), steps, **options)
    live.store.notes["salt"] = 0
    return live


def contents(live):
    """Every relation's current rows, every log, and what the stages have noted."""
    text = lambda rows: sorted(repr({k: v for k, v in row.items() if k != "_commit"}) for row in rows)
    manifest = live.store.manifest
    return (
        {name: text(live.read(name)) for name in manifest["relations"]},
        {name: text(live.log(name)) for name in manifest["logs"]},
        manifest["notes"] | {"authors": None},  # Each writer draws its name.
    )


@pytest.mark.parametrize("has_tasks", [True, False])
def test_scoring_and_clustering_in_parts_changes_nothing(tmp_path, monkeypatch, has_tasks):
    monkeypatch.setattr(constants, "FINAL_MODEL_RECORDS", 50)
    events, sizes = events_of(0), []
    short, long = driven(tmp_path / "short"), driven(tmp_path / "long")

    def elsewhere(function, inputs):
        for item, size in inputs:
            sizes.append(size)
            yield pickle.loads(pickle.dumps(function))(item)

    long.table = Table(long.store, (), STEPS, tasks=elsewhere if has_tasks else None)
    for live in (short, long):
        live.send(events[:100])
        live.send(events[100:])
        for name, value in dict(
            DRIVER_PAIRS=9, PAIRS_A_TASK=400, PAIRS_AT_ONCE=400, BYTES_A_TASK=4500
        ).items():
            monkeypatch.setattr(live_scoring, name, value)
        monkeypatch.setattr(dividing, "DRIVER_LINKS", 0)
        monkeypatch.setattr(dividing, "LINKS_A_TASK", 10)
    assert contents(long) == contents(short) and len(short.read("pairs")) > 50
    assert not has_tasks or (len(sizes) > 4 and max(sizes) < 4500)


@pytest.mark.parametrize("final_records", [50, pytest.param(1000, marks=pytest.mark.slow)])
def test_screening_spares_comparisons_and_changes_nothing(tmp_path, monkeypatch, final_records):
    monkeypatch.setattr(constants, "FINAL_MODEL_RECORDS", final_records)
    # Among so few records, the bound rules out only what is far from certain.
    monkeypatch.setattr(constants, "LEAST_ODDS", 100)
    steps = [MatchByDefault(EVERYONE, (), threshold=0.99)]
    events, counts, marked, score = events_of(0), [], [], live_matching.scores_of
    # Records take the values of others, so their old marks would rule their new matches out.
    changed = [
        replace(one, text=other.text, sequence=2) for one, other in zip(events[:9], events[50:], strict=False)
    ]
    deleted = [replace(one, sequence=2, deleted=True) for one in events[10:19]]
    back = [
        replace(one, text=other.text, sequence=3)
        for one, other in zip(events[10:19], events[70:], strict=False)
    ]
    short, long = driven(tmp_path / "short", steps), driven(tmp_path / "long", steps)

    def elsewhere(function, inputs):
        for item, size in inputs:
            marked.append(size)
            yield pickle.loads(pickle.dumps(function))(item)

    def counting(scorer, records, pairs, tasks):
        counts[-1] += len(pairs)
        return score(scorer, records, pairs, tasks)

    monkeypatch.setattr(live_matching, "scores_of", counting)
    long.table = Table(long.store, (), steps, tasks=elsewhere)
    for live in (short, long):
        counts.append(0)
        for batch in (events[:100], [*events[100:], *deleted], [*changed, *back]):
            live.send(batch)
        for name, value in dict(LEAST_PAIRS=1, RECORDS_AT_ONCE=60, PAIRS_AT_ONCE=700).items():
            monkeypatch.setattr(live_screening, name, value)
        monkeypatch.setattr(live_scoring, "BYTES_A_TASK", 3000)
    assert contents(long) == contents(short) and len(short.read("pairs")) > 50
    assert counts[1] < counts[0] * 0.7 and len(marked) > 2


@pytest.mark.parametrize(("most_passed", "markings"), [(0.01, 1), (0.99, 2)])
def test_a_screen_that_passes_most_pairs_is_given_up(tmp_path, monkeypatch, most_passed, markings):
    monkeypatch.setattr(live_screening, "MOST_PASSED", most_passed)
    monkeypatch.setattr(live_screening, "LEAST_PAIRS", 1)
    monkeypatch.setattr(constants, "FINAL_MODEL_RECORDS", 50)
    events, live, marks, marked = events_of(0), driven(tmp_path, STEPS[:1]), Ceiling.marks, []
    monkeypatch.setattr(Ceiling, "marks", lambda self, rows: marked.append(len(rows)) or marks(self, rows))
    live.send(events[:60])
    live.send(events[60:70])
    assert len(marked) == markings


def test_the_screen_loses_no_pair_at_any_dilution(tmp_path, monkeypatch):
    monkeypatch.setattr(live_screening, "LEAST_PAIRS", 1)
    monkeypatch.setattr(live_screening, "MOST_PASSED", 1)
    live = driven(tmp_path, STEPS[:1])
    live.send(events_of(0))
    judge, pairs = live.table.stages[0]._calibration, live.table.candidates.everything()
    margins = judge.similarities(*live_scoring.with_values(live.table.records, pairs)) - judge.least_threshold
    screen = live_screening.Screen(judge, live.table.records, None)
    # At each of these losses, some pair only just reaches the threshold.
    losses = np.random.default_rng(0).choice(margins[margins > 0], 30, replace=False)
    for loss in losses:
        hopeful = screen.hopeful(pairs, loss)
        assert not len(pairs[margins >= loss].without(hopeful)) and len(hopeful) < len(pairs)


@pytest.mark.filterwarnings("ignore:The records are not erased yet")
def test_the_marks_of_an_erased_record_are_wiped(tmp_path, monkeypatch):
    monkeypatch.setattr(live_screening, "LEAST_PAIRS", 1)
    monkeypatch.setattr(constants, "FINAL_MODEL_RECORDS", 50)
    events, live = events_of(0)[:60], driven(tmp_path, STEPS[:1])
    live.send(events)
    rows = live.table.stages[0]._screen._marks._rows
    marked = rows.any(axis=1).sum()
    er.open_table(tmp_path).erase([(one.source, one.id) for one in events[:5]], wait=0)
    live.serve()
    assert rows.any(axis=1).sum() == marked - 5


def by_ids(records, left, right):
    ids = np.array(records["id"].to_pylist(), int)
    return (ids[left] + ids[right]) % 100 / 190


@pytest.mark.parametrize(
    ("steps", "pruning"),
    [
        (STEPS, ()),
        ([MatchByScore(EVERYONE, lambda _: by_ids), Cluster("connected", EVERYONE)], WNP),
        ([ToPairs(reciprocal=True)], WNP),
    ],
)
def test_a_load_in_pieces_equals_one_taken_whole(tmp_path, monkeypatch, steps, pruning):
    monkeypatch.setattr(constants, "FINAL_MODEL_RECORDS", 50)
    monkeypatch.setattr(live_matching, "_ENOUGH_MATCHES", 20)
    events = events_of(1)
    first = [
        *events[:120],
        *(replace(event, text=events[-1].text, sequence=2) for event in events[:10]),
        *(replace(event, sequence=2, deleted=True) for event in events[5:15]),
        *events[20:25],
    ]
    random.Random(0).shuffle(first)
    whole, cut = (driven(tmp_path / name, steps, pruning=pruning) for name in ("whole", "cut"))
    whole.send(first)
    with monkeypatch.context() as patch:
        patch.setattr(runs, "PIECE_BYTES", 8000)
        patch.setattr(mapping, "IN_MEMORY_BYTES", 1000)
        patch.setattr(log, "LARGEST_BYTES", 3000)
        patch.setattr(live_values, "KEYS_AT_ONCE", 15)
        patch.setattr(graph_rows, "CHUNK_ENTRIES", 300)
        chunks, profiles = cut.stream.send(first), cut.stream.profiles
        parts = (profiles[start : start + 40] for start in range(0, len(profiles), 40))
        cut.table.load(0, lambda: (Graph.of_chunks([chunk]) for chunk in chunks), parts)
        cut.store.commit(0, 1)
    assert len(chunks) > 3 and cut.read("pairs") and cut.log("rejected")
    assert steps is not STEPS or cut.store.notes["pairs0"]["least_weight"]
    assert contents(cut) == contents(whole)
    for live in (whole, cut):
        live.send([*events[120:], replace(events[30], sequence=3, deleted=True)])
    assert contents(cut) == contents(whole)


@pytest.mark.slow
def test_spark_stages_a_load_scores_it_in_tasks_and_replays_it(spark, tmp_path, monkeypatch):
    rows = people(120, duplicates=0.3, columns=("name", "dob", "town", "phone"))[0]
    events = [Event("", str(id), json.dumps(row), 1) for id, row in enumerate(rows)]
    feed, jobs, loads = Feed(spark, tmp_path / "in"), [], []
    feed.send(events[100:])
    columns = ["id", *(f"get_json_object(text, '$.{name}') as {name}" for name in rows[0])]
    data = [part.selectExpr(*columns) for part in (frame(spark, events[:100]), feed.stream())]

    def run(path):
        table = er.resolve({"crm": data}, id="id", shards=2)
        table.start(path, trigger={"availableNow": True}).awaitTermination()
        members = {row.id: row.entity_id for row in er.read_table(spark, path).collect()}
        return groups_of(members), sorted(er.read_table(spark, path, stage="pairs").collect())

    expected = run(tmp_path / "short")
    split, load = tasks._jobs, Table.load
    monkeypatch.setattr(tasks, "_jobs", lambda inputs: jobs.extend(found := list(split(inputs))) or found)
    monkeypatch.setattr(Table, "load", lambda *given: loads.append(load(*given)))
    monkeypatch.setattr(staging, "LARGE_LOAD_BYTES", 0)
    monkeypatch.setattr(staging, "PROFILES_A_FILE", 30)
    monkeypatch.setattr(live_scoring, "DRIVER_PAIRS", 0)
    monkeypatch.setattr(live_scoring, "PAIRS_A_TASK", 200)
    monkeypatch.setattr(dividing, "DRIVER_LINKS", 0)
    monkeypatch.setattr(dividing, "LINKS_A_TASK", 10)
    monkeypatch.setattr(live_screening, "LEAST_PAIRS", 1)
    monkeypatch.setattr(live_screening, "RECORDS_AT_ONCE", 40)
    path = tmp_path / "long"

    def fail(*_):
        raise OSError("after the table's commit")

    query = er.resolve({"crm": data}, id="id", shards=2).start(path, on_change=fail)
    with pytest.raises(StreamingQueryException, match="after the table's commit"):
        query.awaitTermination()
    assert not any((path / "staged").iterdir())
    (path / "staged" / "left by a crash").touch()
    assert run(path) == expected and len(expected[0]) < len(rows)
    assert len(loads) == 1 and max(map(len, jobs)) > 1 and not (path / "staged").exists()
