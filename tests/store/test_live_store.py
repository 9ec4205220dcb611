import json
import random
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from sparkstream_er.core.store import manifest, mapping, relation, segment
from sparkstream_er.core.store.files import ArrowFiles
from sparkstream_er.core.store.store import Store

NUMPY = np.lib.tracemalloc_domain
FIELDS = {"value": pa.int64(), "tags": pa.list_(pa.int64())}


def opened(path, retention=20):
    store = Store(ArrowFiles(f"file:{path}"), retention)
    return store, store.relation("r", FIELDS, holds_values=True), store.log("l")


def put(rows, values):
    rows.put(
        np.array(list(values), np.int64),
        {"value": list(values.values()), "tags": [[v % 7, v % 3] for v in values.values()]},
    )


def as_dict(table):
    assert len(set(table["_key"].to_pylist())) == len(table)
    return dict(zip(table["_key"].to_pylist(), table["value"].to_pylist(), strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_relation_equals_a_dict_through_merges_scrubs_and_reopening(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(relation, "SMALLEST_BYTES", 20)
    monkeypatch.setattr(relation, "LARGEST_BYTES", 8000)
    monkeypatch.setattr(relation, "KEYS_AT_ONCE", 50)
    monkeypatch.setattr(mapping, "IN_MEMORY_BYTES", 1000)
    rng, model = random.Random(seed), {}
    store, rows, log = opened(tmp_path, rng.choice([20, 10**6]))
    for batch in range(60):
        for _ in range(rng.randrange(3)):
            keys = rng.sample(range(-150, 150), rng.choice([1, 10, 200]))
            if rng.random() < 0.4:
                rows.delete(np.array(keys))
                model = {key: value for key, value in model.items() if key not in keys}
            else:
                model |= (values := {key: rng.randrange(1000) for key in keys})
                put(rows, values)
        log.append(pa.table({"n": [batch]}))
        store.commit(batch, batch)
        if rng.random() < 0.15:
            store, rows, log = opened(tmp_path, store._retention)
        wanted = rng.sample(range(-150, 150), 40)
        assert as_dict(rows.scan()) == model and len(rows) == len(model)
        assert rows.aligned(np.array(wanted))["value"].to_pylist() == [model.get(key) for key in wanted]
        assert as_dict(rows.holding(["tags"], np.array([5, 2]))) == {
            k: v for k, v in model.items() if v % 7 in (5, 2) or v % 3 == 2
        }
    stored = store.manifest["logs"]["l"]
    logged = [n for entry in stored["files"] for n in manifest.read_data(store.files, entry)["n"].to_pylist()]
    assert logged == list(range(stored["since"] + 1, 60))


def test_a_row_is_written_a_bounded_number_of_times_however_large_the_relation(tmp_path, monkeypatch):
    monkeypatch.setattr(relation, "SMALLEST_BYTES", 100)
    monkeypatch.setattr(relation, "LARGEST_BYTES", 30_000)
    written, write = [], relation.write_data
    monkeypatch.setattr(relation, "write_data", lambda *given: written.append(len(given[2])) or write(*given))
    store, rows, _ = opened(tmp_path)
    for batch in range(600):
        put(rows, dict.fromkeys(range(4 * batch, 4 * batch + 4), batch))
        store.commit(batch, batch)
    assert len(rows) == 2400 and sum(written) <= 4 * 2400
    assert max(written) > 300 and len(rows.entries) < 30


def test_a_restart_reads_keys_when_it_needs_them_and_rows_only_of_the_files_that_it_asks(
    tmp_path, monkeypatch
):
    store, rows, _ = opened(tmp_path)
    for batch in range(3):
        put(rows, {batch: batch})
        store.commit(batch, batch)
    files, reads, read = [entry["file"] for entry in rows.entries], [], segment.read_columns

    def noting(files, entry, fields):
        fields = list(fields)
        reads.append((entry["file"], *(field.name for field in fields)))
        return read(files, entry, fields)

    monkeypatch.setattr(segment, "read_columns", noting)
    store, rows, _ = opened(tmp_path)
    store.commit(3, 3)
    assert not reads and [entry["file"] for entry in store.manifest["relations"]["r"]] == files
    for _ in range(2):
        assert as_dict(rows.get(np.array([1, 9]))) == {1: 1}
    assert reads == [*((file, "_key", "_commit", "_gone") for file in files), (files[1], "value", "tags")]


def test_a_relation_that_is_never_used_after_a_restart_still_loses_its_old_values(tmp_path):
    store, rows, _ = opened(tmp_path)
    for batch in range(2):
        put(rows, {1: batch, 2 + batch: 7})
        store.commit(batch, batch)
    store, rows, _ = opened(tmp_path)
    store.commit(1, 100)
    stored = [manifest.read_data(store.files, entry)["value"].to_pylist() for entry in rows.entries]
    assert sorted(value for values in stored for value in values) == [1, 7, 7]


def test_memory_does_not_grow_with_a_relation(tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "IN_MEMORY_BYTES", 10_000)
    store, rows, _ = opened(tmp_path)
    keys, held = np.arange(50_000), []
    tracemalloc.start()
    try:
        for batch in range(6):
            rows.put(keys + batch * len(keys), {"value": keys})
            store.commit(batch, batch)
            assert len(rows.holding(["value"], keys[:1])) == batch + 1
            arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, NUMPY)])
            held.append(sum(trace.size for trace in arrays.traces) + pa.total_allocated_bytes())
    finally:
        tracemalloc.stop()
    assert held[-1] - held[0] < len(keys)


@pytest.mark.parametrize("loads", [1, 15, 20])
def test_small_batches_do_not_rewrite_the_log_of_large_ones(tmp_path, loads):
    store, _, log = opened(tmp_path, 10**6)
    for batch in range(loads + 40):
        log.append(pa.table({"n": np.random.default_rng(batch).random(10_000 if batch < loads else 1)}))
        store.commit(batch, batch)
        if batch == loads - 1:
            large = list(log.stored["files"])
    assert log.stored["files"][: len(large)] == large and len(log.stored["files"]) < len(large) + 16


def test_file_count_levels_off(tmp_path):
    store, rows, log = opened(tmp_path)
    counts = []
    for batch in range(120):
        put(rows, dict.fromkeys(range(batch % 9, 50, 9), batch))
        log.append(pa.table({"n": [batch]}))
        store.commit(batch, batch)
        counts.append(len(list(tmp_path.rglob("*.*"))))
    assert max(counts[80:]) <= max(counts[30:80]) < 80


@pytest.mark.parametrize("writes", range(3))
def test_a_commit_cut_short_at_any_write_leaves_the_last_one(tmp_path, writes):
    store, rows, log = opened(tmp_path)
    put(rows, {1: 1})
    store.commit(0, 0)
    whole, done = store.files.write, []

    def torn(name, data):
        whole(name, data if len(done) < writes else bytes(data)[:20])
        done.append(name)
        if len(done) > writes:
            raise OSError("No space left on device")

    store.files.write = torn
    put(rows, {1: 2})
    log.append(pa.table({"n": [1]}))
    with pytest.raises(OSError, match="No space"):
        store.commit(1, 1)
    store, rows, _ = opened(tmp_path)
    assert (store.batch, as_dict(rows.scan())) == (0, {1: 1})
    put(rows, {1: 3})
    store.commit(1, 2)
    assert as_dict(opened(tmp_path)[1].scan()) == {1: 3}
    assert not any((tmp_path / name).exists() for name in done)


@pytest.mark.parametrize("folder", ["data", "manifests"])
def test_a_truncated_committed_file_is_named_and_nothing_else_is_altered(tmp_path, folder):
    store, rows, _ = opened(tmp_path)
    put(rows, {1: 1})
    store.commit(0, 0)
    store.files.write("checkpoint/commits/0", b"v1")
    (file,) = (tmp_path / folder).iterdir()
    file.write_bytes(file.read_bytes()[:30])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(OSError, match=file.name):
        opened(tmp_path)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_a_newer_format_is_refused(tmp_path):
    opened(tmp_path)[0].commit(0, 0)
    (file,) = (tmp_path / "manifests").iterdir()
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": manifest.FORMAT + 1}))
    with pytest.raises(ValueError, match="Upgrade"):
        opened(tmp_path)
