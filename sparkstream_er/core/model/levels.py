"""How far two values of one kind agree, as a position in that kind's `constants.LEVELS`.

Each function takes distinct texts and pairs of positions among them. It gives, for each level between "equal" and
"different", which pairs reach it. Every level is the same whichever value comes first, but for the order of dates.
`ceiling` and `unlike_names` know what some levels take, and must follow when one is widened.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import OSA, JaroWinkler, Postfix, Prefix

from sparkstream_er.core.base.arrays import to_numpy
from sparkstream_er.core.fields import addresses, amounts, contacts, dates, names
from sparkstream_er.core.fields.text import figures, has, lengths, numbers, parts, same, sub

Masks = list[np.ndarray]
_EARTH_KM = 6371
_FEMININE = "(?:a|le|ine|ina|ette)$"


class Texts:
    """Pairs of texts, for rapidfuzz."""

    def __init__(self, texts: pa.Array, left: np.ndarray, right: np.ndarray) -> None:
        strings, sizes = to_numpy(texts), lengths(texts)
        self._sides = strings[left], strings[right]
        self.short, self.long = np.minimum(sizes[left], sizes[right]), np.maximum(sizes[left], sizes[right])
        self._texts, self._ends, self._measures = texts, (left, right), dict[Any, np.ndarray]()

    @property
    def equal(self) -> np.ndarray:
        return same(*map(self._texts.take, self._ends))

    def measure(self, scorer: Any) -> np.ndarray:
        if scorer not in self._measures:
            self._measures[scorer] = process.cpdist(*self._sides, scorer=scorer, dtype=np.float32).ravel()
        return self._measures[scorer]

    def typo(self, least: int = 4, twice: int = 9) -> np.ndarray:
        """One slip of the keys, where a text has `least` characters; or two, where both have `twice`."""
        return self.measure(OSA.distance) <= (self.long >= least).astype(int) + (self.short >= twice)

    def one_starts_other(self) -> np.ndarray:
        return self.measure(Prefix.similarity) == self.short


def last_name(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    pair = Texts(texts, left, right)
    starts = pair.one_starts_other()
    similar = (pair.short > 1) & (starts | (pair.measure(JaroWinkler.similarity) >= 0.86))
    similar |= (pair.short >= 5) & (pair.measure(OSA.distance) <= 2)
    return [pair.typo(), starts & (pair.short == 1), np.zeros(len(left), bool), similar]


def first_name(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    """Mary is no misspelling of Mark, and Maria is not even like Mario."""
    (typo, *rest, similar), known = last_name(texts, left, right), names.are_first_names(texts)
    nickname = names.are_nicknames(texts.take(left), texts.take(right))
    stem, masculine = sub(texts, (_FEMININE, "")), sub(texts, ("o$", ""))
    feminine, male = has(texts, "..." + _FEMININE), has(texts, "o$") | known
    sexes = np.zeros(len(left), bool)
    for she, he in ((left, right), (right, left)):
        sexes |= feminine[she] & male[he] & same(stem.take(she), masculine.take(he))
    return [
        typo & ~(known[left] & known[right]) & ~sexes,
        nickname & ~sexes,
        *rest,
        (similar | typo) & ~sexes,
    ]


def middle_name(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    return [np.any(first_name(texts, left, right), axis=0)]


def _swapped(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    year, month, day = dates.split(texts)
    return (year[left] == year[right]) & (month[left] == day[right]) & (day[left] == month[right])


def birth_date(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    edits, (year, month, day) = Texts(texts, left, right).measure(OSA.distance), dates.split(texts)
    days, years = dates.days(year, month, day), np.abs(year[left] - year[right])
    birthday = (month[left] == month[right]) & (day[left] == day[right])
    return [
        _swapped(texts, left, right) | (birthday & (years == 100)),
        (edits <= 1) | (birthday & (years == 1)),
        (edits <= 2) | (np.abs(days[left] - days[right]) <= 400),
    ]


def date(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    days = dates.days(*dates.split(texts))
    gap = days[right] - days[left]
    bands = [(way * gap > 0) & (way * gap <= most) for most in (1, 3, 7, 14, 31) for way in (1, -1)]
    return [_swapped(texts, left, right) & ~np.any(bands, axis=0), *bands]


def email(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    """Other digits, or another initial, make another person's address."""
    digits, initial = figures(texts), pc.utf8_slice_codeunits(texts, 0, 1)
    pair = Texts(texts, left, right)
    alike = same(digits.take(left), digits.take(right)) & same(initial.take(left), initial.take(right))
    return [alike & pair.typo(twice=18)]


def phone(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    ends = Texts(pc.utf8_slice_codeunits(texts, -9), left, right)
    return [ends.typo(contacts.LOCAL_DIGITS, 99)]


def national_id(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    return [Texts(texts, left, right).typo(6, 99)]


def label(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    wordy = ~has(texts, r"\d")
    return [Texts(texts, left, right).typo(5, 8) & wordy[left] & wordy[right]]


def postcode(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    pair = Texts(texts, left, right)
    return [pair.typo(4, 99), pair.measure(Prefix.similarity) >= np.maximum(pair.long - 3, 3)]


def _address_parts(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> tuple[Any, ...]:
    pattern = addresses.PART.join(
        [r"^(?P<number>\S*) (?P<street>\w*)", *(rf"(?P<p{n}>\w*)" for n in range(3))]
    )
    number, street, *details = parts(texts, pattern)

    def conflict(part: pa.Array) -> np.ndarray:
        given = lengths(part) > 0
        return given[left] & given[right] & ~same(part.take(left), part.take(right))

    return number, street, conflict(number), np.any([conflict(part) for part in details], axis=0)


def address(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    number, street, other_number, other_unit = _address_parts(texts, left, right)
    pair, numbered = Texts(street, left, right), lengths(number) > 0
    alike = pair.equal | (pair.short >= 4) & (
        pair.one_starts_other() | (pair.measure(Postfix.similarity) == pair.short)
    )
    alike |= pair.typo(4, 8) & ~(has(street, r"^\d")[left] & has(street, r"^\d")[right])
    house = alike & ~other_number & numbered[left] & numbered[right]
    return [house & ~other_unit, alike & ~other_number & ~other_unit, house, alike]


def coordinates(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    latitude, longitude = np.radians(amounts.split_points(texts))
    across = (
        np.cos(latitude[left])
        * np.cos(latitude[right])
        * np.sin((longitude[left] - longitude[right]) / 2) ** 2
    )
    haversine = np.sin((latitude[left] - latitude[right]) / 2) ** 2 + across
    distance = 2 * _EARTH_KM * np.arcsin(np.sqrt(haversine.clip(0, 1)))
    return [distance <= most for most in (0.1, 1, 5, 25, 150)]


def amount(texts: pa.Array, left: np.ndarray, right: np.ndarray) -> Masks:
    sizes = numbers(texts)
    gap, larger = np.abs(sizes[left] - sizes[right]), np.maximum(sizes[left], sizes[right])
    return [gap <= larger * share / 100 for share in (0.2, 0.5, 1, 2, 3.5, 5, 10)]


def are_equal(
    kind: str, texts: pa.Array, hashes: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """Which pairs are one value, written in the same way or not."""
    if kind == "phone":
        pair = Texts(texts, left, right)
        return pair.equal | (
            pair.measure(Postfix.similarity) == np.maximum(pair.short, contacts.LOCAL_DIGITS)
        )
    equal = hashes[left] == hashes[right]
    if kind == "address":
        at = np.flatnonzero(equal)
        equal[at] = ~_address_parts(texts, left[at], right[at])[3]
    return equal


BETWEEN: dict[str, Callable[[pa.Array, np.ndarray, np.ndarray], Masks]] = {
    "first_name": first_name,
    "middle_name": middle_name,
    "last_name": last_name,
    "birth_date": birth_date,
    "date": date,
    "email": email,
    "phone": phone,
    "national_id": national_id,
    "address": address,
    "postcode": postcode,
    "place": label,
    "category": label,
    "coordinates": coordinates,
    "amount": amount,
}
