"""An upper bound on the model's odds, from a few bytes of each record.

Nearly all candidates are strangers with a name or a street in common. The bound shows that without their texts, so
only the others need be compared. It must follow `levels`, `comparison` and `Model.odds`: a pair whose odds exceed
its bound would be lost.

A record's *marks* are two integers for each field. The first is its value as a bag of characters, in 64 bits. One
slip of the keys takes at most one character out of a bag, so bags that differ by more rule a typo out. The second
holds, in 16 bits each, a hash of the value, a hash of its anchor, the slips that a typo may have, and the most that
the value can weigh.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkstream_er.core.base.arrays import string_bytes
from sparkstream_er.core.base.constants import LEVELS
from sparkstream_er.core.base.hashing import hash_strings
from sparkstream_er.core.base.jit import compiled
from sparkstream_er.core.base.prefetch import prefetch
from sparkstream_er.core.base.repeating import Repeating
from sparkstream_er.core.fields import contacts
from sparkstream_er.core.fields.layout import LONG_TEXT
from sparkstream_er.core.fields.names import families
from sparkstream_er.core.fields.text import lengths, parts
from sparkstream_er.core.fields.values import Values
from sparkstream_er.core.model import rivals
from sparkstream_er.core.model.comparison import Agreement, Fields, kind_of
from sparkstream_er.core.model.model import Model, Sources, Weights, group_of, grouped
from sparkstream_er.core.model.unlike_names import are_unlike, sizes_of

# What two values may be, as bits: equal; a typo apart; one within the other; of one anchor. Or one is missing.
_EQUAL, _NEAR, _WITHIN, _ANCHORED, _ANYTHING, _MISSING = 1, 2, 4, 8, 15, 16
# In the place of the slips: the record has no value, or values that the marks cannot stand for.
_NONE, _SEVERAL = 0, 0xFFFF
_UNMARKED = 0x7FFF << 48 | _SEVERAL << 32
_STEPS = 64  # A mark holds a weight in these parts of one, rounded up.
_PAIRS_AT_ONCE, _AHEAD = 2**15, 4
_ALIKE = _NEAR | _WITHIN
_NAMES = ("first_name", "last_name")
# For a level: sets of bits, and it takes a bit of each. A level that is not here may always be reached.
_NEEDS: dict[str, dict[str, tuple[int, ...]]] = {
    **{kind: {"typo": (_NEAR,), "initial": (_ANCHORED,), "in the e-mail address": (0,)} for kind in _NAMES},
    **{kind: {"typo": (_NEAR,)} for kind in ("email", "phone", "national_id", "place", "category")},
    "birth_date": dict.fromkeys(("day and month swapped", "typo"), (_NEAR | _ANCHORED,)),
    "postcode": {"typo": (_NEAR,), "nearby": (_ANCHORED,)},
    "address": {
        **dict.fromkeys(("typo", "same street, no number", "same number, other unit"), (_ALIKE, _ANCHORED)),
        "same street, other number": (_ALIKE,),
    },
}
# From this length, a typo may be two slips.
_TWICE = {"first_name": 9, "last_name": 9, "email": 18, "place": 8, "category": 8, "address": 8}
_ANCHORS = {"first_name": (0, 1), "last_name": (0, 1), "birth_date": (4, 8), "postcode": (0, 3)}


@compiled
def _bags(offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
    """Each character sets a bit, and another each time that it recurs."""
    bags, seen = np.zeros(len(offsets) - 1, np.int64), np.zeros(256, np.int64)
    for row in range(len(bags)):
        for place in range(offsets[row], offsets[row + 1]):
            bags[row] |= 1 << ((data[place] + 27 * seen[data[place]]) & 63)
            seen[data[place]] += 1
        for place in range(offsets[row], offsets[row + 1]):
            seen[data[place]] = 0
    return bags


@compiled
def _most(
    marks: np.ndarray, left: np.ndarray, right: np.ndarray, fields: np.ndarray, tables: np.ndarray
) -> np.ndarray:
    """By comparison and pair, its table's entry for what the values may be, but no more than either can weigh.

    `fields` has each comparison's field on the left and on the right. All of a pair's are made together, so that
    its marks are fetched once, and without a branch, since none could be predicted.
    """
    found = np.empty((len(tables), len(left)))
    for pair in range(len(left)):
        soon = right[min(pair + _AHEAD, len(left) - 1)] * marks.shape[1] * 2
        for word in range(0, marks.shape[1] * 2 + 7, 8):
            prefetch(marks, soon + word)
        one, other = np.uint32(left[pair]), np.uint32(right[pair])
        for place in range(len(tables)):
            mine, theirs = np.uint32(fields[place, 0]), np.uint32(fields[place, 1])
            a, b = marks[one, mine, 1], marks[other, theirs, 1]
            bag, other_bag = marks[one, mine, 0], marks[other, theirs, 0]
            slips, other_slips = a >> 32 & 0xFFFF, b >> 32 & 0xFFFF
            lost, gained = bag & ~other_bag, other_bag & ~bag
            code = _WITHIN * ((lost == 0) | (gained == 0))
            lost, gained = lost & lost - 1, gained & gained - 1
            twice = (slips > 1) & (other_slips > 1)
            lost, gained = lost & lost - twice, gained & gained - twice
            anchor, other_anchor = a >> 16 & 0xFFFF, b >> 16 & 0xFFFF
            code |= _NEAR * (lost | gained == 0) | _EQUAL * ((a ^ b) & 0xFFFF == 0)
            code |= _ANCHORED * ((anchor == other_anchor) | (anchor == 0) | (other_anchor == 0))
            code |= _ANYTHING * ((slips == _SEVERAL) | (other_slips == _SEVERAL))
            missing = (slips == _NONE) | (other_slips == _NONE)
            code += missing * (_MISSING - code)
            most = min(a >> 48, b >> 48) | missing * 0x7FFF
            found[place, pair] = min(tables[place, np.uint32(code)], most / _STEPS)
    return found


def _possible(kind: str, code: int) -> np.ndarray:
    """Which levels two values with these bits may be at."""
    needs = {"equal": (_EQUAL,), **_NEEDS.get(kind, {})}
    return np.array([all(code & bits for bits in needs.get(level[0], ())) for level in LEVELS[kind]])


def _described(kind: str, values: Values) -> tuple[np.ndarray, np.ndarray]:
    """The marks of each distinct value, without its weight. The anchor 0 fits any other."""
    texts, identity = values.texts, values.hashes
    anchor = pc.utf8_slice_codeunits(texts, *_ANCHORS.get(kind, (0, 0)))
    if kind == "phone":
        identity = hash_strings(pc.utf8_slice_codeunits(texts, -contacts.LOCAL_DIGITS))
        texts = pc.utf8_slice_codeunits(texts, -9)
    elif kind == "address":
        anchor, texts = parts(texts, r"^(?P<number>\S*) (?P<street>\w*)")
    slips = 1 + (lengths(texts) >= _TWICE.get(kind, np.inf)).astype(np.int64)
    anchors = (hash_strings(anchor) & 0xFFFF) * (lengths(anchor) > 0)
    return _bags(*string_bytes(texts)), identity & 0xFFFF | anchors << 16 | slips << 32


def _summed(weights: Weights, start: np.ndarray) -> np.ndarray:
    """At least what the groups of these fields add up to."""
    groups, total = [group_of(name) for name in weights], start.copy()
    for group, weight in zip(groups, weights.values(), strict=True):
        total += weight if groups.count(group) == 1 else np.maximum(weight, 0)
    return total


def _unlike(marks: np.ndarray, name: str, field: int, ends: np.ndarray) -> np.ndarray:
    """Which pairs are at the level "different" in this name, unless their first and last names are swapped."""
    (bags, details), (family, sizes) = (
        np.moveaxis(marks.reshape(-1, 2).take(ends * marks.shape[1] + place, axis=0), -1, 0)
        for place in (field, marks.shape[1] - 1)
    )
    same_initial = (details[0] ^ details[1]) >> 16 & 0xFFFF == 0
    unlike = are_unlike(bags, sizes >> 16 * _NAMES.index(name) & 0xFFFF, same_initial)
    return unlike & (family[0] & family[1] == 0) if name == "first_name" else unlike


@dataclass(frozen=True, eq=False)
class Ceiling:
    """Tells the pairs whose log odds, as `ByFields.similarities` gives them, may reach `least`.

    The model must be as it was learned, with no correction from labels.
    """

    model: Model
    repeating: Repeating
    least: float

    def marks(self, records: pa.Table) -> np.ndarray:
        """By record and field, the two integers.

        One more field holds the first name's `families`; then, from the lowest bit, the sizes of the first and the last
        name in 16 bits each, and whether the record has fields that the model lacks.
        """
        fields, names = Fields.of(records, self.model.layout), list(self.model.chances)
        marks = np.zeros((len(records), len(names) + 1, 2), np.int64)
        for name, values in fields.values.items():
            if name not in names:
                marks[values.row, -1, 1] = _UNMARKED
                continue
            own, (bags, details) = marks[:, names.index(name)], _described(kind_of(name), values)
            details |= self._heaviest(name, values.hashes) << 48
            own[values.row] = np.column_stack([bags, details])[values.code]
            own[np.diff(values.offsets) > 1, 1] = _UNMARKED
        if fields.prose is not None:
            place = names.index(LONG_TEXT) if LONG_TEXT in names else -1
            marks[np.diff(fields.prose.values) > 0, place, 1] = _UNMARKED
        for turn, name in enumerate(_NAMES):
            if name in fields.values:
                marks[:, -1, 1] |= (
                    sizes_of(fields.values[name], fields.values.get("middle_name")) << 16 * turn
                )
        if first := fields.values.get("first_name"):
            marks[first.row, -1, 0] = families(first.texts)[first.code]
        return marks

    def hopeful(self, marks: np.ndarray, sources: Sources, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Which pairs of these records may reach it."""
        unknown = marks[:, -1, 1] >> 32 != 0
        found, start = unknown[left] | unknown[right], self._starts(sources)
        for first in range(0, len(left), _PAIRS_AT_ONCE):
            a, b = (np.array(end[first : first + _PAIRS_AT_ONCE], np.int64) for end in (left, right))
            kept = self._reaching(marks, a, b, start[sources.code[a], sources.code[b]])
            found[first + kept] = True
        return found

    def _starts(self, sources: Sources) -> np.ndarray:
        """For every two sources, the log odds of a pair before its fields are seen."""
        count = len(sources.names)
        each, ends = Sources(np.arange(count), sources.names), np.indices((count, count)).reshape(2, -1)
        prior = self.model.prior(each, *ends)
        gain = rivals.eagerness(self.model, each, ends, prior, self.repeating).sum(axis=0)
        return (np.log(prior) + gain).reshape(count, count)

    def _reaching(
        self, marks: np.ndarray, left: np.ndarray, right: np.ndarray, start: np.ndarray
    ) -> np.ndarray:
        """The odds rise with every field's weight, and fall with every relation that is taken into account."""
        names = list(self.model.chances)
        fields, tables = [(n, n) for n in range(len(names))], list(self._tables.values())
        if crosswise := all(name in names for name in _NAMES):
            first, last = map(names.index, _NAMES)
            fields += [(first, last), (last, first)]
            tables += [np.where(np.arange(_MISSING + 1) & (_EQUAL | _NEAR), -1.0, -2.0)] * 2
        found = _most(
            marks,
            left,
            right,
            np.array(fields, np.int64).reshape(-1, 2),
            np.reshape(tables, (-1, _MISSING + 1)),
        )
        weights = dict(zip(names, found, strict=False))
        swapped = np.maximum(found[-2], found[-1]) == -1 if crosswise else np.zeros(len(left), bool)
        for name in _NAMES if crosswise else ():
            weights[name][swapped] = self._tables[name].max()
        # A plain sum is quick, and leaves few pairs for the rest.
        at = np.flatnonzero(_summed(weights, start) >= self.least)
        weights = {name: weight[at] for name, weight in weights.items()}
        for name in weights.keys() & _NAMES:
            unlike = _unlike(marks, name, names.index(name), np.stack([left[at], right[at]])) & ~swapped[at]
            weights[name][unlike] = self._rare[name][-1]
        still = np.flatnonzero(_summed(weights, start[at]) >= self.least)
        at, by_group = at[still], grouped({name: weight[still] for name, weight in weights.items()}, {})
        against = np.zeros(len(at))
        for name, relation in self.model.relations.items():
            if name != "branch":
                against = np.logaddexp(against, np.log(relation.prior) + relation.weight(by_group))
        return at[sum(by_group.values(), start[at]) - against >= self.least]

    def _weights(self, name: str, hashes: np.ndarray) -> np.ndarray:
        """By level, the field's weight in a pair where these are the commoner values."""
        count = len(LEVELS[kind_of(name)])
        level, value = np.repeat(np.arange(count), len(hashes)), np.tile(hashes, count)
        return self.model.weights({name: Agreement(level, value, value)})[name].reshape(count, -1)

    def _heaviest(self, name: str, hashes: np.ndarray) -> np.ndarray:
        """The most that each value can weigh, in `_STEPS`. It depends on how common the value is, and few are."""
        known = self.model.chances[name].values
        counts = np.ones(len(hashes)) if known is None else known.count(hashes)
        _, first, alike = np.unique(counts, return_index=True, return_inverse=True)
        weights = self._weights(name, hashes[first]).max(axis=0)
        return np.clip(np.ceil(weights * _STEPS), 0, 0x7FFF).astype(np.int64)[alike]

    @cached_property
    def _rare(self) -> Weights:
        """By field and level, the weight of a rare value. No common one has this hash."""
        return {name: self._weights(name, np.array([-1]))[:, 0] for name in self.model.chances}

    @cached_property
    def _tables(self) -> dict[str, np.ndarray]:
        """For each field and each set of bits, the most that it can weigh."""
        tables = {}
        for name, weights in self._rare.items():
            kind = kind_of(name)
            # A missing name may be found in the other name, or in the e-mail address.
            elsewhere = [level[0] in ("similar", "in the e-mail address") for level in LEVELS[kind]]
            known = [weights[_possible(kind, code)].max() for code in range(_MISSING)]
            tables[name] = np.array([*known, weights[elsewhere].max(initial=0)])
        return tables
