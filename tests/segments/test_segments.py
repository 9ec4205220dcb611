"""A window of segments gives the rows of one that is held whole, which other tests compare with naive code."""

import random
import tempfile
from dataclasses import replace
from pathlib import Path

import naive
import pytest
from driving import NOW, SECOND, advanced, profiles, settings_for, statistics_of
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from sealing import Sealing, in_order, shrink

from sparkstream_er.core.base.schema import HISTORY
from sparkstream_er.core.blocking.keys import Recipe, from_profiles
from sparkstream_er.core.graph import representatives
from sparkstream_er.core.graph.window import Window

options = st.fixed_dictionaries(
    {
        "weight": st.sampled_from(["tfidf", "tfidf", "overlap", "cbs"]),
        "top_n": st.sampled_from([1, 3, None]),
        "window": st.sampled_from([None, 5, 15, 60]),
        "lateness": st.sampled_from([None, 0]),
        "deduplicate": st.booleans(),
        "max_block_size": st.sampled_from([None, 3, 12]),
        "representatives": st.booleans(),
        "reference": st.sampled_from([(), (), ("c",)]),
        "to": st.sampled_from([None, None, "b"]),
        "prune": st.sampled_from([None, "mean"]),
        "shards": st.integers(1, 3),
        "shards_per_group": st.sampled_from([None, 1]),
    }
)


def compare(seed, options):
    """Batches are also tried twice, on workers that have lost their copies, and with old records coming again."""
    rng = random.Random(seed)
    events = naive.feed(
        seed,
        rng.choice([40, 200]),
        sources=("a", "b", "c"),
        changes=rng.random() < 0.6,
        sequenced=rng.random() < 0.5,
        groups=rng.choice([(None,), ("x", "y")]),
        vocabulary=rng.choice([5, 14, 60]),
    )
    statistics = statistics_of(naive.counts_of(naive.current(events))) if rng.random() < 0.2 else None
    untimed, sent = rng.random() < 0.2, []
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        shrink(patch, rng)
        patch.setattr(representatives, "DRAWN_RECORDS", rng.choice([2, 12]))
        stream = Sealing(settings_for(**options, segments=True), Path(folder), statistics, rng.random() < 0.3)
        plain = [Window()] * options["shards"]
        for number, part in enumerate(naive.batches(seed, events, 9, 12)):
            now, arrival = NOW + 5 * number * SECOND, HISTORY * (rng.random() < 0.2)
            if number == 0 and arrival:
                part = [replace(event, time=None) for event in part]
            part = [*part, *rng.sample(sent, min(len(sent), rng.choice([0, 0, 9])))]
            sent += part if number else []
            batch = from_profiles(profiles(part, now if untimed else None, arrival), Recipe())
            forgets = rng.random() < 0.1
            if rng.random() < 0.15:
                stream.attempt(batch, now + rng.choice([0, SECOND]), forgets)
                stream.lose_copies()
            for shard, turn in zip(stream.shards, stream.send(batch, now, forgets), strict=True):
                expected = advanced(shard, plain[shard.number], shard.share(batch), now)
                plain[shard.number] = expected.window
                assert in_order(turn.updated) == in_order(expected.updated)
                assert in_order(turn.final) == in_order(expected.final)
                assert turn.window.size == expected.window.size


@examples(max_examples=20)
@given(st.integers(0, 10**6), options)
def test_segments_change_no_row(seed, options):
    compare(seed, options)


@pytest.mark.slow
@examples(max_examples=120)
@given(st.integers(0, 10**6), options)
def test_segments_change_no_row_with_more_seeds(seed, options):
    compare(seed, options)
