"""The core without Spark, on one thread: the kernel beside sparse_dot_topn, and what each shard repeats.

python benchmarks/kernel.py peer | shards [--window 200000] [--increment 50000] [--tenants 1000] [--segments]
"""

import argparse
import itertools
import multiprocessing
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import published
import pyarrow as pa
import zipf
from memory import PeakMemory
from scipy.sparse import csr_matrix

from sparkstream_er.core.base.hashing import scramble
from sparkstream_er.core.blocking.keys import from_profiles
from sparkstream_er.core.blocking.settings import Blocking
from sparkstream_er.core.graph.lists import Lists
from sparkstream_er.core.graph.schemes import Collection
from sparkstream_er.core.graph.settings import Settings
from sparkstream_er.core.graph.shard import Shard, search
from sparkstream_er.core.records.records import Records, concatenate
from sparkstream_er.core.segments import turn as turns
from sparkstream_er.core.segments.shelf import Folder
from sparkstream_er.core.shards.local_copies import Copies
from sparkstream_er.core.shards.state_update import Turn
from sparkstream_er.core.store.files import ArrowFiles

SETTINGS = Settings(Blocking(max_block_size=zipf.MAX_BLOCK_SIZE), top_n=zipf.TOP_N)
PIECE, RUNS = 250_000, 3


def records(first: int, count: int, tenants: int | None = None) -> Records:
    last = first + count
    return concatenate([_piece(at, min(PIECE, last - at), tenants) for at in range(first, last, PIECE)])


def _piece(first: int, count: int, tenants: int | None) -> Records:
    sources: dict[str, list] = {"a": [], "b": []}
    for row in zipf.records(first, count).select(["source", "id", "text"]).to_pylist():
        sources[row["source"]].append({"id": str(row["id"]), "text": row["text"]})
    profiles, numbers = published.profiles(sources), np.arange(first, first + count).reshape(-1, 2).T.ravel()
    if tenants:
        profiles = profiles.drop("group").append_column(
            "group", pa.array(numbers // 2 % tenants).cast(pa.string())
        )
    # A stream's records also have a time and a hash of their content, which take room in the state.
    made = from_profiles(profiles, SETTINGS.blocking.keys)
    return replace(made, time=(zipf.START + numbers) * 10**6, revision=scramble(numbers))


def timed(work) -> float:
    """The median of `RUNS` runs, after one that compiles."""
    return median([zipf.seconds(work) for _ in range(RUNS + 1)][1:])


def peer(given: argparse.Namespace) -> None:
    """From the same weighted vectors to every record's sorted top-n. Each side builds its own index."""
    from sparse_dot_topn import sp_matmul_topn

    blocks = Collection.static(records(0, given.window + given.increment), SETTINGS)
    weighting, everyone = blocks.weighting, np.arange(len(blocks.records))
    vectors = csr_matrix((weighting.value, weighting.key, weighting.offsets), copy=True)
    vectors.eliminate_zeros()
    first, second = vectors[: len(everyone) // 2], vectors[len(everyone) // 2 :]

    def ours() -> float:
        found = search(blocks, everyone, everyone, Lists.empty(len(everyone)))
        return sum(lists.weight.sum() for _, lists in found)

    def theirs() -> float:
        sides = ((first, second), (second, first))
        return sum(sp_matmul_topn(a, b.T.tocsr(), zipf.TOP_N, sort=True).data.sum() for a, b in sides)

    if not np.isclose(ours(), theirs()):
        raise SystemExit("The two disagree on the sum of the weights.")
    mine, its = timed(ours), timed(theirs)
    print(
        f"{len(everyone):,} records: ours {mine:.2f} s, sparse_dot_topn {its:.2f} s, {its / mine:.2f} times"
    )


def _filled(shard: Shard, old: Records, folder: Path) -> tuple[bytes, int]:
    """The journal and the bytes of state once the shard has taken in these records. Its copy is in the folder."""
    turn = Turn(shard, Copies(folder), finals=False)
    journal = turn.with_journal(None, old, 0, "run", snapshot_follows=True)
    turn.with_snapshot(lambda: None)
    return journal, turn.state_bytes


def _increment(shard: Shard, folder: Path, journal: bytes, pack: bytes) -> tuple[float, int]:
    """One shard's batch, from its journal and its copy to the new ones and its rows: seconds, and peak memory."""
    moments = itertools.count(1)

    def batch() -> None:
        turn = Turn(shard, Copies(folder), finals=False)
        turn.with_journal(journal, Records.decode(pack), next(moments), "run", snapshot_follows=False)
        for rows in turn.outcome.updated:
            rows.encode()

    return timed(batch), _peak()


def _peak() -> int:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def _turn(shard: Shard, folder: str, state: bytes | None, batch: Records) -> turns.Turn:
    files = Folder(ArrowFiles(f"file:{folder}"))
    return turns.take_turn(shard, state, batch, turns.Moment(0, "run", "stream"), lambda _: files)


def _sealed_increment(shard: Shard, folder: str, state: bytes, pack: bytes) -> tuple[float, int, int]:
    """The same with segments, and the peak of the memory that is not mapped files."""

    def batch() -> None:
        for rows in _turn(shard, folder, state, Records.decode(pack)).updated:
            rows.encode()

    with PeakMemory(period=0.02) as own:
        return timed(batch), _peak(), own.peak


def _busiest(settings: Settings, new: Records) -> Shard:
    everyone = (Shard(settings, number) for number in range(settings.shards))
    return max(everyone, key=lambda one: one.owns(new).sum())


def _megabytes(folder: str) -> float:
    return sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6


def _sealed(counts: list[Settings], old: Records, new: Records) -> None:
    """The shared files do not depend on the number of shards, so a lone shard writes them for all."""
    with tempfile.TemporaryDirectory() as name:
        alone = Shard(replace(counts[0], shards=1, segments=True), 0)
        first = _turn(alone, f"{name}/1", None, old)
        shared = _megabytes(f"{name}/1/shared")
        for settings in counts:
            shard, folder = _busiest(replace(settings, segments=True), new), f"{name}/{settings.shards}"
            if settings.shards > 1:
                shutil.copytree(f"{name}/1/shared", f"{folder}/shared")
            state = first.state if settings.shards == 1 else _turn(shard, folder, None, old).state
            lists = _megabytes(f"{folder}/shard-{shard.number}")
            with multiprocessing.get_context("spawn").Pool(1) as process:
                seconds, peak, own = process.apply(_sealed_increment, (shard, folder, state, new.encode()))
            print(
                f"{settings.shards:2} shards: {seconds:.2f} s, its own state {lists + len(state) / 1e6:.0f} MB, shared "
                f"{shared:.0f} MB, peak {peak / 1e6:.0f} MB, or {own / 1e6:.0f} MB without mapped files",
                flush=True,
            )


def shards(given: argparse.Namespace) -> None:
    """The shard with the most lists, in a process of its own. Each tenant has one shard."""
    old, new = records(0, given.window, given.tenants), records(given.window, given.increment, given.tenants)
    per_group = 1 if given.tenants else None
    counts = [replace(SETTINGS, shards=count, shards_per_group=per_group) for count in sorted(given.shards)]
    if given.segments:
        _sealed(counts, old, new)
        return
    for settings in counts:
        shard = _busiest(settings, new)
        with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as process:
            journal, state = _filled(shard, old, Path(folder))
            seconds, peak = process.apply(_increment, (shard, Path(folder), journal, new.encode()))
        print(
            f"{settings.shards:2} shards: {seconds:.2f} s, state {state / 1e6:.0f} MB, peak {peak / 1e6:.0f} MB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = {part.__name__: part for part in (peer, shards)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--window", type=int, default=200_000)
    parser.add_argument("--increment", type=int, default=50_000)
    parser.add_argument("--shards", type=int, nargs="+", default=[1, 4, 16, 64])
    parser.add_argument("--tenants", type=int, help="divide the records between this many groups of `within`")
    parser.add_argument("--segments", action="store_true")
    given = parser.parse_args()
    parts[given.part](given)


if __name__ == "__main__":
    main()
