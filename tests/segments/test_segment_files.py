"""What a window of segments leaves in its folder and its state, and what it makes of files that have changed."""

import io
import random
import shutil
import struct
from pathlib import Path

import naive
import numpy as np
import pytest
from driving import NOW, advanced, profiles, settings_for
from naive import Event
from sealing import Sealing, in_order, shrink
from traces import traces

from sparkstream_er.core.blocking.keys import Recipe, from_profiles
from sparkstream_er.core.graph.window import Window
from sparkstream_er.core.segments import compaction, mapped, resident, runs, shelf
from sparkstream_er.core.store import segment_files
from sparkstream_er.core.store.files import ArrowFiles

FIXTURE = Path(__file__).parent.parent / "fixtures" / "segments-1.zip"


def batch_of(events):
    return from_profiles(profiles(events), Recipe())


def pairs(first, count):
    return [Event("ab"[n % 2], str(n), f"word{n // 2} also{n // 8}", n) for n in range(first, first + count)]


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(shelf, "IN_STATE_BYTES", 200)
    monkeypatch.setattr(runs, "PART_BYTES", 3000)
    monkeypatch.setattr(compaction, "SEGMENT_BYTES", 20_000)


@pytest.mark.usefixtures("small")
def test_a_moving_window_levels_off_and_no_file_or_state_grows_with_it(tmp_path):
    stream = Sealing(settings_for(window=400, lateness=0, shards=2, segments=True), tmp_path, remote=True)
    totals, written = [], {}
    for first in range(0, 2400, 40):
        turns = stream.send(batch_of(pairs(first, 40)))
        totals.append(sum(file.stat().st_size for file in stream.files()))
        for file in stream.files():
            assert written.setdefault(file, file.read_bytes()) == file.read_bytes()
    assert turns[0].window.size == 402
    assert max(totals[45:]) < 1.2 * max(totals[25:40])
    assert max(map(len, written.values())) < 30_000 < totals[-1] / 4
    assert max(len(turn.state) for turn in turns) < 5000
    assert totals[-1] / 2 < sum(turn.state_bytes for turn in turns) <= totals[-1] + 10_000
    for shard in "01":
        copies = {file.name for file in (tmp_path / "copies" / shard).glob("shared/*")}
        assert copies and copies <= {file.name for file in stream.files()}


def test_a_small_window_stays_in_the_state(tmp_path):
    stream = Sealing(settings_for(shards=2, segments=True), tmp_path)
    for first in range(0, 60, 6):
        turns = stream.send(batch_of(pairs(first, 6)))
    assert turns[0].window.size == 60 and not stream.files()


@pytest.mark.usefixtures("small")
def test_one_reference_record_outlives_the_rest_of_its_segment(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "SEGMENT_BYTES", 1 << 20)
    stream = Sealing(settings_for(window=5, lateness=0, reference=("c",), segments=True), tmp_path)
    stream.send(
        batch_of([Event("c", "kept", "rare", 0), *(Event("a", str(n), "old", 0) for n in range(500))])
    )
    stream.send(batch_of([Event("a", str(n), "new", 100) for n in range(500)]))
    (turn,) = stream.send(batch_of([Event("a", "late", "rare", 200)]))
    rows = {row["id"]: [other["id"] for other in row["neighbors"]] for row, _ in in_order(turn.updated)}
    assert rows == {"late": ["kept"], "kept": ["late"]}


@pytest.mark.parametrize("seed", range(6))
def test_a_batch_that_forgets_leaves_no_key_of_any_version(tmp_path, monkeypatch, seed):
    shrink(monkeypatch, rng := random.Random(seed))
    monkeypatch.setattr(shelf, "IN_STATE_BYTES", 200)
    settings = settings_for(window=rng.choice([None, 60]), lateness=0, shards=2, segments=True)
    stream = Sealing(settings, tmp_path / "checkpoint", remote=seed % 2 == 1)
    for first, word in ((0, "zebulon"), (40, "zachary"), (80, None)):
        stream.send(
            batch_of([*pairs(first, 40), *([Event("a", "x", f"{word} word1", first)] if word else [])])
        )
    assert traces("zebulon zachary", tmp_path)
    stream.send(batch_of([Event("a", "x", "", 120, deleted=True)]), forgets=True)
    assert segment_files.clear(ArrowFiles(f"file:{tmp_path}"), "checkpoint")
    for number, state in enumerate(stream.states):
        (tmp_path / f"state{number}").write_bytes(state)
    assert not traces("zebulon zachary", tmp_path) and traces("word59", tmp_path)
    stream.lose_copies()
    turns = stream.send(batch_of([Event("a", "y", "word59", 121)]))
    assert {row["id"] for turn in turns for row, _ in in_order(turn.updated)} == {"y", "119"}


def test_no_flipped_bit_goes_unnoticed():
    data = mapped.encode({"some": np.arange(3, dtype=np.int8), "none": np.arange(0), "more": np.ones(2)})
    mapped.check(io.BytesIO(data), "The file")
    for bit in range(8 * len(data)):
        spoilt = bytearray(data)
        spoilt[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ValueError, match="The file"):
            mapped.check(io.BytesIO(spoilt), "The file")


@pytest.mark.usefixtures("small")
def test_a_worker_replaces_a_damaged_copy_spares_a_download_and_lets_go_of_a_removed_stream(tmp_path):
    old, stream = (Sealing(settings_for(segments=True), tmp_path / name, remote=True) for name in "ab")
    for one in (old, stream):
        one.send(batch_of(pairs(0, 40)))
        one.send(batch_of(pairs(40, 2)))
    shutil.rmtree(old.folder)
    copy = max((stream.folder / "copies/0/shared").iterdir(), key=lambda file: file.stat().st_size)
    resident.unmap(lambda path: path == str(copy))
    copy.write_bytes(b"damaged")
    (download := copy.with_suffix(".unfinished")).touch()
    (turn,) = stream.send(batch_of(pairs(42, 2)))
    assert turn.window.size == 44 and download.exists()
    assert not any(path.startswith(f"{old.folder}/") for path in resident._MAPS)


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: None, "is not there"),
        (lambda data: b"", "is damaged"),
        (lambda data: data[:-8], "is damaged"),
        (lambda data: data[:-200] + bytes(200), "is damaged"),
        (lambda data: data[:4] + struct.pack("<H", 99) + data[6:], "Upgrade sparkstream_er"),
    ],
)
def test_a_file_that_is_not_as_it_was_written_is_named(tmp_path, spoil, message):
    stream = Sealing(settings_for(segments=True), tmp_path)
    stream.send(batch_of(pairs(0, 40)))
    stream.lose_copies()
    file = max(stream.files(), key=lambda file: file.stat().st_size)
    (theirs := file.with_name("1-notes.txt")).write_text("Not the library's.")
    whole = file.read_bytes()
    file.unlink()
    if (data := spoil(whole)) is not None:
        file.write_bytes(data)
    with pytest.raises((ValueError, FileNotFoundError), match=f"{file.name}.*{message}"):
        stream.send(batch_of(pairs(40, 2)))
    file.write_bytes(whole)
    for first in range(40, 50, 2):
        (turn,) = stream.send(batch_of(pairs(first, 2)))
    assert turn.window.size == 50 and theirs.exists()


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="Only Linux counts mapped pages so.")
def test_mapped_pages_past_the_bound_are_given_back_and_read_again(tmp_path, monkeypatch):
    values, pages = np.arange(4 << 20), lambda: int(Path("/proc/self/statm").read_text().split()[2])
    (tmp_path / "file").write_bytes(mapped.encode({"values": values}))
    found = resident.arrays_in(str(tmp_path / "file"), "The file")["values"]
    assert found.sum() == values.sum()
    before = pages()
    monkeypatch.setattr(resident, "RESIDENT_BYTES", 0)
    resident.trim()
    assert (before - pages()) * resident.mmap.PAGESIZE > values.nbytes / 2
    assert np.array_equal(found, values)


def stored_stream(folder):
    settings = settings_for(
        window=30, top_n=2, shards=2, representatives=True, reference=("c",), segments=True
    )
    events = naive.feed(3, 300, sources=("a", "b", "c"), changes=True, sequenced=True, vocabulary=14)
    return Sealing(settings, folder), [batch_of(part) for part in naive.batches(3, events, 12, 12)]


def test_stored_segments_resume(tmp_path):
    """The fixture has the folder and the states after nine batches, with ghosts and a merge under way."""
    shutil.unpack_archive(FIXTURE, tmp_path)
    stream, batches = stored_stream(tmp_path)
    stream.states = [(tmp_path / f"state{number}").read_bytes() for number in range(2)]
    plain = [Window()] * 2
    for number, batch in enumerate(batches):
        expected = [advanced(shard, plain[shard.number], batch, NOW) for shard in stream.shards]
        plain = [outcome.window for outcome in expected]
        for turn, outcome in zip(stream.send(batch), expected, strict=True) if number >= 9 else ():
            assert in_order(turn.updated) == in_order(outcome.updated) != []
