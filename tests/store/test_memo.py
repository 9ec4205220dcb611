import numpy as np

from sparkstream_er.core.store import mapping
from sparkstream_er.core.store.memo import Memo


def test_a_memo_is_a_dictionary_as_it_grows_out_of_memory(monkeypatch):
    monkeypatch.setattr(mapping, "IN_MEMORY_BYTES", 500)
    rng, memo, model = np.random.default_rng(0), Memo(3), {}
    # Many share their low bits, and so a slot.
    everyone = np.concatenate([np.arange(-100, 100), np.arange(1, 100) << 40])
    for _ in range(30):
        gone, keys = (rng.choice(everyone, count, replace=False) for count in (5, rng.integers(40)))
        rows = rng.integers(1, 9, (len(keys), 3))
        memo.forget(gone)
        memo.put(keys, rows)
        model = {key: row for key, row in model.items() if key not in gone}
        model |= dict(zip(keys, rows.tolist(), strict=True))
        assert memo.has(everyone).tolist() == [key in model for key in everyone]
        assert memo.get(everyone).tolist() == [model.get(key, [0, 0, 0]) for key in everyone]
