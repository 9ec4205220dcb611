"""Erasing in the core. Every file is unpacked and searched for the erased records' values."""

import itertools
import json
import random
import shutil
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pytest
import resolving
from driving import settings_for
from naive import Event
from tables import Driven, groups_of, replayed
from traces import traces

import sparkstream_er as er
from sparkstream_er.core.base.repeating import Repeating
from sparkstream_er.core.base.schema import OK, PAIR_COLUMNS
from sparkstream_er.core.blocking.keys import Recipe
from sparkstream_er.core.entities.live_clusters import Cluster
from sparkstream_er.core.entities.live_values import Fuse, Values
from sparkstream_er.core.entities.rules import Rules
from sparkstream_er.core.matching.live import MatchByWeight
from sparkstream_er.core.model.live import MatchByDefault
from sparkstream_er.core.store import requests
from sparkstream_er.core.store.files import ArrowFiles

pytestmark = [pytest.mark.usefixtures("events_hold_fields"), pytest.mark.filterwarnings("ignore")]
ALL = Repeating(True)
LOGS = {"pairs": None, "clusters": ["entity_id", "source", "id"], "entities": ["entity_id"]}


def fuse(members):
    """Every value of every member, as the default rule gives them."""
    rows = members.group_by("entity_id").aggregate([("record", "list")]).to_pydict()
    records = [
        json.dumps({"all": sorted({value for text in texts for value in json.loads(text).values()})})
        for texts in rows["record_list"]
    ]
    return pa.table({"entity_id": rows["entity_id"], "record": records})


class Erasing(Driven):
    """It begins each batch as Spark does, and gives the operator the deletes that the sink would."""

    def __init__(self, path, settings=None, match=None, rules=("card",), **options):
        settings = settings or settings_for(deduplicate=True, weight="cbs", top_n=None)
        cluster = Cluster("connected", ALL, Rules.checked(list(rules), None, (), None))
        steps = [match or MatchByWeight(ALL, 2), cluster, Values(), Fuse(lambda _: fuse, {}, {"fields": []})]
        super().__init__(path, settings, steps, **options)
        self.path = path

    def send(self, events, **options):
        batch = self.store.batch + 1
        self.files.write(f"checkpoint/offsets/{batch}", b"")
        super().send(events, deletes=self.table.erasures.deletes(batch) or (), **options)

    def erase(self, *names):
        er.open_table(self.path).erase(names, wait=0)
        self.serve()

    def statuses(self):
        return dict(er.open_table(self.path).erasures()[["id", "status"]].values)

    def in_window(self):
        records = self.stream.window.records
        return {tuple(name.split("\0")) for name in records.names.filter(records.status == OK).to_pylist()}


def event(id, own, shared="ada byron", sequence=1, **more):
    return Event("a", id, json.dumps({"own": own, "shared": shared}), 1, sequence, **more)


def without_values(log):
    return [row | {"record": None} for row in log]


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_an_erasure_is_a_delete_that_leaves_no_value_and_the_rest_of_the_log(tmp_path, seed):
    rng, retention = random.Random(seed), [10**6, 12][seed % 2]
    live, twin = Erasing(tmp_path / "live", retention=retention), Erasing(tmp_path / "twin")
    newest, words, erased, serial = {}, {}, set(), itertools.count()
    for step in range(18):
        batch = []
        for id in map(str, rng.sample(range(30), 4)):
            if id not in erased:
                own = f"secret{next(serial)}x"
                values = {"own": own, "shared": "g{0} h{0}".format(rng.randrange(8))}
                values |= {"card": f"c{rng.randrange(4)}"} if rng.random() < 0.2 else {}
                newest[id] = Event("a", id, json.dumps(values), 1, step, deleted=rng.random() < 0.1)
                words.setdefault(id, []).append(own)
                batch.append(newest[id])
        live.send(batch)
        twin.send(batch)
        assert live.in_window() == set(live.ids())
        if step % 3 < 2:
            continue
        chosen = rng.sample(sorted(newest.keys() - erased), 2)
        before = {stage: live.log(stage) for stage in LOGS}
        if rng.random() < 0.5:
            live.reopen()
        live.erase(*(("a", id) for id in chosen))
        twin.send([replace(newest[id], deleted=True) for id in chosen])
        erased |= set(chosen)

        assert not traces(" ".join(word for id in erased for word in words[id]), live.path)
        assert groups_of(live.ids()) == groups_of(twin.ids())
        for stage in ("clusters", "entities"):
            assert sorted(row["record"] for row in live.read(stage)) == sorted(
                row["record"] for row in twin.read(stage)
            )
        assert all(row["record"] or row["id"] in erased for row in live.log("clusters"))
        for stage, columns in LOGS.items() if retention > 100 else ():
            log = live.log(stage)
            assert without_values(log[: len(before[stage])]) == without_values(before[stage])
            if columns:
                assert replayed(log, columns) == {tuple(map(row.get, columns)) for row in live.read(stage)}
        if retention > 100:
            fused = {
                row["entity_id"]: row["record"] for row in live.log("entities") if row["change"] == "added"
            }
            assert all(fused[row["entity_id"]] == row["record"] for row in live.read("entities"))
    assert traces(words[next(iter(live.ids()))[1]][-1], live.path)


def test_a_fused_row_goes_though_the_log_of_its_members_has_expired_first(tmp_path):
    live = Erasing(tmp_path)
    live.send([event("x", "zebulon"), event("y", "other")])
    live.send([event("x", "newer", "far away", 2)])
    live.store.logs()["values"].expire(1)
    live.send([event("z", "third", "some one")])
    live.erase(("a", "x"))
    assert not [file for file in traces("zebulon newer", tmp_path) if "-log-" in file.name]


@pytest.mark.slow
def test_it_is_applied_once_wherever_the_writer_dies(tmp_path, monkeypatch):
    live = Erasing(tmp_path / "start")
    live.send([event("x", "zebulon"), event("y", "other")])
    live.send([event("x", "zachary", sequence=2)])
    assert not er.open_table(live.path).erase([("a", "x")], wait=0)
    for fatal in itertools.count():
        live = Erasing(shutil.copytree(tmp_path / "start", tmp_path / str(fatal)))
        calls = itertools.count()

        def dying(real, calls=calls, fatal=fatal):
            def call(files, name, *data):
                if next(calls) == fatal:
                    if data:
                        real(files, name, data[0][: len(data[0]) - 1])
                    raise KeyboardInterrupt
                real(files, name, *data)

            return call

        with monkeypatch.context() as patch:
            for step in ("write", "delete"):
                patch.setattr(ArrowFiles, step, dying(getattr(ArrowFiles, step)))
            try:
                live.serve()
                break
            except KeyboardInterrupt:
                assert live.statuses() == {"x": "pending"}
        live.reopen()
        live.serve()
        assert not traces("zebulon zachary", live.path) and not requests.waiting(live.files)
        assert [(row["id"], row["change"]) for row in live.log("clusters") if row["batch_id"] > 1] == [
            ("x", "removed")
        ]
        assert live.store.notes["between"] == 1
    assert fatal > 15


@pytest.mark.parametrize("untimed", [False, True])
@pytest.mark.parametrize("gap", [0, 1])
def test_the_erased_version_stays_out_and_a_newer_one_returns(tmp_path, untimed, gap, caplog):
    live, first = Erasing(tmp_path), event("x", "zebulon", sequence=None)
    live.send([first, event("y", "other", sequence=None)], untimed=untimed)
    live.erase(("a", "x"))
    for batch in [[event("z", "third")]] * gap + [[first], [event("w", "fourth")]]:
        live.send(batch, untimed=untimed)
        assert ("a", "x") not in live.ids() and not traces("zebulon", tmp_path)
    assert ("a", "x") not in live.in_window()
    assert "erased" in {row["status"] for row in live.log("rejected")}

    live.erase(("a", "y"))
    live.send([replace(event("y", "newer", sequence=None), time=2)], untimed=untimed)
    assert ("a", "y") in live.in_window() & set(live.ids())
    assert live.statuses()["y"] == "returned" and "newer versions of erased records" in caplog.text
    assert not traces("other", tmp_path)


def test_rows_set_aside_notes_and_rule_values_go(tmp_path):
    live = Erasing(tmp_path, settings_for(deduplicate=True, window=10))
    carded = Event("a", "x", json.dumps({"card": "L-77"}), 100, 1)
    live.send([carded, replace(event("y", "other"), time=100), replace(event("z", "third"), time=100)])
    live.send([event("late", "zebulon")])
    table = er.open_table(tmp_path)
    table.decide(("a", "x"), ("a", "y"), same=False, note="zachary called")
    table.decide(("a", "y"), ("a", "z"), same=False, note="stays")
    live.serve()
    table.decide(("a", "x"), ("a", "z"), same=False, note="zelda called")
    bond = str(live.read("bonds")[0]["values"][0])
    assert all(traces(word, tmp_path) for word in ("zebulon", "zachary", "zelda", bond))
    live.erase(("a", "x"), ("a", "late"))
    assert not traces(f"zebulon zachary zelda L-77 {bond}", tmp_path)
    assert list(table.decisions()["note"]) == [None, "stays", None]
    assert [(row["id"], row["status"]) for row in live.log("rejected")] == [("late", "late")]


def test_the_model_holds_no_value_and_goes_on(tmp_path):
    rows = resolving.people(40, columns=("name", "dob", "town", "phone"))[0]
    rows = [{name: value for name, value in row.items() if value} for row in rows]
    rows[0] |= {"name": "zebulon quixote"}
    live = Erasing(tmp_path, resolving.settings_for(True), MatchByDefault(ALL, ()), rules=())
    live.send(
        [Event(source, str(id), json.dumps(row), 1, 1) for source in "abc" for id, row in enumerate(rows)]
    )
    before = groups_of(live.ids())
    assert json.loads(live.read("pairs0-calibration")[0]["json"])["format"].endswith("model")
    live.erase(*((source, "0") for source in "abc"))
    assert not traces("zebulon quixote", tmp_path)
    assert groups_of(live.ids()) == before - {frozenset((source, "0") for source in "abc")}


@pytest.mark.parametrize("recipe", [Recipe(), Recipe(kinds=("fields",)), Recipe(select_attributes=True)])
def test_a_batch_without_a_record_takes_the_deletes(tmp_path, recipe):
    settings = settings_for(deduplicate=True)
    live = Erasing(tmp_path, replace(settings, blocking=replace(settings.blocking, keys=recipe)))
    live.send([event("x", "zebulon"), event("y", "other")])
    live.erase(("a", "x"))
    assert live.table.erasures.await_a_batch and live.statuses() == {"x": "in checkpoint"}
    live.send([])
    assert live.in_window() == {("a", "y")} and not live.table.erasures.await_a_batch
    assert live.store.notes["renewed"] == 1
    # This checkpoint has no state that could be cleared.
    live.table.erasures.clear_checkpoint(live.now)
    assert live.statuses() == {"x": "in checkpoint"} and "uncleared" in live.store.notes


def test_a_batch_that_spark_has_begun_keeps_its_deletes(tmp_path):
    live = Erasing(tmp_path)
    live.send([event("x", "zebulon"), event("y", "other")])
    live.files.write("checkpoint/offsets/1", b"")
    live.erase(("a", "x"))
    assert live.table.erasures.deletes(1) is None
    live.send([event("z", "third")])
    assert groups_of(live.ids()) == {frozenset([("a", "y"), ("a", "z")])}
    told = live.table.erasures.deletes(2)
    live.send([event("w", "fourth")])
    live.erase(("a", "y"))
    live.reopen()
    assert live.table.erasures.deletes(2) == told == [("a", "x", 1, 10**6)]


def test_it_waits_for_the_loads_that_may_hold_the_record(tmp_path):
    live = Erasing(tmp_path)
    live.store.notes["loads"] = {"1": None}
    live.send([event("y", "other")])
    live.erase(("a", "x"))
    live.store.notes["loads"] = {"1": 1}
    live.send([event("x", "zebulon")])
    live.serve()
    assert not traces("zebulon", tmp_path) and live.statuses() == {"x": "pending"}
    live.store.notes["loads"] = {}
    assert not live.serve() and not requests.waiting(live.files)


def test_a_kept_result_is_erased_by_the_caller_and_splits_where_the_link_has_gone(tmp_path):
    live = Erasing(tmp_path)
    live.store.notes["kept"] = True
    chain = [event("v", "vera", "p q"), event("x", "xavier", "p q"), event("y", "zebulon", "p q r s")]
    Driven.send(live, [*chain, event("z", "zoe", "r s"), event("w", "zachary", "alone")])
    before, table = live.ids(), er.open_table(tmp_path)
    v, w, x, y, z = (("a", id) for id in "vwxyz")
    table.decide(x, y, same=False, note="zebulon is her son")
    several = [(*v, *w, False, "not zachary"), (*v, *z, False, "by phone")]
    table.decide_all(pd.DataFrame(several, columns=[*PAIR_COLUMNS, "label", "note"]))
    assert table.erase([y, w])
    assert not traces("zebulon zachary alone", tmp_path)
    assert groups_of(live.ids()) == {frozenset([v, x]), frozenset([z])} and live.ids()[x] == before[x]
    fused = [json.loads(row["record"]) for row in live.read("entities")]
    assert sorted((row["all"], len(row["records"])) for row in fused) == [
        (["p q", "vera", "xavier"], 2),
        (["r s", "zoe"], 1),
    ]
    assert [len(live.read(name)) for name in ("pairs", "candidates", "members")] == [1, 1, 3]
    assert replayed(live.log("clusters"), ["id", "entity_id"]) == {
        (id, of) for (_, id), of in live.ids().items()
    }
    assert live.statuses() == {"w": "erased", "y": "erased"}
    assert list(table.decisions()["status"]) == ["pending"] * 3
    assert list(table.decisions()["note"].dropna()) == ["by phone"]
    assert table.why(v, x).same and not table.why(x, z).same
    assert table.erase([z, y]) and table.erase([v, x]) and not traces("zoe vera xavier", tmp_path)
    assert not live.ids() and not live.read("entities")


def test_the_caller_is_told_what_is_wrong_or_left(tmp_path):
    live = Erasing(tmp_path)
    live.store.notes["settings"] = {"sources": ["a"]}
    live.send([event("7", "zebulon")])
    table = er.open_table(tmp_path)
    for wrong, error in [
        (("a", "7"), TypeError),
        ([("a", 7.0)], TypeError),
        ([("a", 7), ("b", 7)], ValueError),
    ]:
        with pytest.raises(error):
            table.erase(wrong)
    assert table.erase([]) and table.erasures().empty
    with pytest.warns(UserWarning) as caught:
        assert not table.erase([("a", 7), ("a", 8)])
    assert "never had ('a', '8')" in str(caught[0].message) and "no query runs" in str(caught[1].message)
    assert live.statuses() == {"7": "pending", "8": "pending"}
