"""Numbers that were worked out for keys, kept out of memory for as long as this process runs."""

import numpy as np

from sparkstream_er.core.base.arrays import read_only
from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.store.mapping import mapped_zeros


@compiled
def _places(keys: np.ndarray, slots: np.ndarray, count: int, adding: bool, places: np.ndarray) -> int:
    """A slot has a key and its place, from 1. Keys are hashes already. Gives how many places are then taken."""
    for at in range(len(keys)):
        slot = keys[at] & (len(slots) - 1)
        while slots[slot, 1] and slots[slot, 0] != keys[at]:
            slot = (slot + 1) & (len(slots) - 1)
        if adding and not slots[slot, 1]:
            count += 1
            slots[slot, 0], slots[slot, 1] = keys[at], count
        places[at] = slots[slot, 1]
    return count


class Memo:
    """A row of integers for each key. Place 0 stands for every key that was never put, and stays empty."""

    def __init__(self, width: int) -> None:
        self._count, self._slots = 0, np.zeros((1, 2), np.int64)
        self._rows, self._known = np.zeros((1, width), np.int64), np.zeros(1, bool)

    def _find(self, keys: np.ndarray, adding: bool = False) -> np.ndarray:
        places = np.empty(len(keys), np.int64)
        self._count = _places(read_only(keys), self._slots, self._count, adding, places)
        return places

    def has(self, keys: np.ndarray) -> np.ndarray:
        """Which of these keys have a row."""
        return self._known[self._find(keys)]

    def get(self, keys: np.ndarray) -> np.ndarray:
        """Their rows, in order; zeros where there is none."""
        return self._rows[self._find(keys)]

    def put(self, keys: np.ndarray, rows: np.ndarray) -> None:
        """Add or overwrite the rows of these keys."""
        if self._count + len(keys) >= len(self._rows):
            self._grow(1 << (self._count + len(keys)).bit_length())
        places = self._find(keys, adding=True)
        self._rows[places], self._known[places] = rows, True

    def forget(self, keys: np.ndarray) -> None:
        """Wipe the rows of these keys."""
        places = self._find(keys)
        self._rows[places], self._known[places] = 0, False

    def _grow(self, room: int) -> None:
        taken, keys = self._count + 1, mapped_zeros((self._count + 1,), np.int64)
        keys[self._slots[:, 1]] = self._slots[:, 0]
        rows, known = mapped_zeros((room, self._rows.shape[1]), np.int64), mapped_zeros((room,), np.bool_)
        rows[:taken], known[:taken] = self._rows[:taken], self._known[:taken]
        self._count, self._slots = 0, mapped_zeros((2 * room, 2), np.int64)
        self._rows, self._known = rows, known
        self._find(keys[1:], adding=True)
