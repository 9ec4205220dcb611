"""Clustering as tasks gives the entities that the driver would."""

import pickle

import numpy as np
import pytest

from sparkstream_er.core.entities import dividing
from sparkstream_er.core.entities.constraints import Constraints
from sparkstream_er.core.entities.labels import entity_labels
from sparkstream_er.core.matching import live_scoring


@pytest.mark.parametrize("method", ["average", "connected"])
def test_random_links_in_tasks_give_the_same_labels(monkeypatch, method):
    monkeypatch.setattr(dividing, "DRIVER_LINKS", 0)
    monkeypatch.setattr(live_scoring, "BYTES_A_TASK", 1500)
    sizes = []

    def elsewhere(function, inputs):
        job = list(inputs)
        sizes.extend(size for _, size in job)
        return (pickle.loads(pickle.dumps(function))(item) for item, _ in job)

    for seed in range(30):
        rng = np.random.default_rng(seed)
        monkeypatch.setattr(dividing, "LINKS_A_TASK", rng.choice([1, 7, 1000]))
        count, source = rng.integers(1, 150), np.sort(rng.integers(0, 3, 120))
        links = (*rng.integers(0, 120, (2, count)), rng.integers(1, 4, count) / 4)
        decided = Constraints(*np.sort(rng.choice(120, (2, 2, 3), replace=False), axis=1), [], [])
        given = method, None, links, source, source > 0, None, decided if seed % 2 else None
        assert entity_labels(*given, elsewhere).tolist() == entity_labels(*given).tolist()
    assert len(sizes) > 60 and max(sizes) <= 1500
