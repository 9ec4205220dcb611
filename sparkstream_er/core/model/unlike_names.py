"""Names that are plainly different, as told from a few bytes of each. It must follow `levels`."""

import numpy as np

from sparkstream_er.core.fields.text import lengths
from sparkstream_er.core.fields.values import Values

_ONES = np.array([byte.bit_count() for byte in range(256)], np.uint8)
# Jaro and Winkler's 0.86 takes the shares of both names' matched letters to add up to this, less a margin for rounding.
_SHARES, _SHARES_WITH_PREFIX = 1.57, 1.29


def sizes_of(names: Values, middle: Values | None) -> np.ndarray:
    """The length of each record's name, in 16 bits. It is 0 for no name, for several, and beside a middle name."""
    sizes = np.zeros(len(names.offsets) - 1, np.int64)
    sizes[names.row] = lengths(names.texts)[names.code]
    plain = (np.diff(names.offsets) == 1) & (sizes <= 0xFFFF)
    return sizes * (plain if middle is None else plain & (np.diff(middle.offsets) == 0))


def are_unlike(bags: np.ndarray, sizes: np.ndarray, same_initial: np.ndarray) -> np.ndarray:
    """Which pairs of names are different, unless one is a nickname. `bags` and `sizes` have a row for each side.

    A bit that only one bag has is a letter that the other name cannot match.
    """
    alone = np.ascontiguousarray(bags & ~bags[::-1])
    lost = (_ONES[alone.view(np.uint8)].view(np.int64) * 0x0101010101010101) >> 56
    matched, slips = (sizes - lost).min(axis=0), lost.max(axis=0)
    shares = (matched / np.maximum(sizes, 1)).sum(axis=0)
    alike = (slips <= 1) | ((slips == 2) & (sizes.min(axis=0) >= 5))
    alike |= same_initial & (lost.min(axis=0) == 0)
    alike |= shares >= np.where(same_initial, _SHARES_WITH_PREFIX, _SHARES)
    return ~alike & sizes.all(axis=0)
