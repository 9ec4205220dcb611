"""The names of people, in parts, and the names of organisations, without their legal form."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkstream_er.core.base.arrays import find, is_in, to_numpy
from sparkstream_er.core.base.hashing import combine, hash_strings
from sparkstream_er.core.fields.text import (
    TEXT,
    compact,
    either,
    has,
    latin,
    lengths,
    parts,
    respelt,
    spaced,
    sub,
)

_TITLES = r"\b(?:mr|mrs|ms|miss|mx|dr|prof|professor|rev|sir|dame|herr|frau|mme|phd|esq|md$|\d+(?:st|nd|rd|th))\b\.?"
_GENERATION = r"[ ,]+\b(?P<generation>jn?r|sn?r|junior|senior|ii|iii|iv)\b\.?"
_PARTICLES = r"\b(?:van|von|der|den|de|del|della|di|da|dos|du|la|le|al|el|bin|ibn|of|the) "
_LEGAL = (
    "inc|incorporated|corp|corporation|co|company|ltd|limited|llc|llp|lp|plc|pllc|gmbh|mbh|ag|kg|ug|sa|sas|sarl|srl"
    "|spa|sl|bv|nv|ab|oy|as|aps|pty|pte|pvt|private|ltda|kk|liability|public"
)
LEGAL_FORM = r"\b(?:inc|corp|corporation|ltd|limited|llc|llp|plc|gmbh|company|sarl|bv|pty|holdings|group)\b"
_TRADES = (
    r"&|'s\b|\b(?:the|and|cafe|restaurant|grill|bar|hotel|shop|store|market|school|cent(?:er|re)|church|clinic|bank"
    r"|hospital|club|services?|systems|solutions|motors|foods|labs|supply|supplies|partners|industries|trading)\b"
)
_SPELLINGS = {
    "saint": "st",
    "centre": "center",
    "ctr": "center",
    "intl": "international",
    "mfg": "manufacturing",
    "svcs": "services",
    "bros": "brothers",
    "natl": "national",
    "mgmt": "management",
    "dept": "department",
    "grp": "group",
    "mt": "mount",
}


class Person(NamedTuple):
    """Spaced words, each part empty where it is not known. A lone word counts as a first name."""

    first: pa.Array
    middle: pa.Array
    last: pa.Array
    generation: pa.Array


def person(texts: pa.Array, kind: str) -> Person:
    """A whole name, as "Ann B. Lee" or "Lee, Ann B.", or the part of one that the kind says."""
    if kind == "person":  # Chinese and Korean names start with the family's, which is one character.
        texts = sub(texts, (r"^\s*([\p{Han}\p{Hangul}])\s*([\p{Han}\p{Hangul}]{1,2})\s*$", r"\1, \2"))
    texts = sub(latin(texts), (r"['`]|\(.*?\)", ""), (_TITLES, " "))
    generation = sub(parts(texts, r"[\w.]" + _GENERATION)[0], ("^(j|s).*", r"\1r"))
    texts = sub(texts, (r"([\w.])" + _GENERATION, r"\1 "))
    nothing = pa.repeat(pa.scalar("", TEXT), len(texts))
    if kind == "middle_name":
        return Person(nothing, spaced(texts), nothing, generation)
    if kind == "last_name":
        return Person(nothing, nothing, spaced(sub(texts, (_PARTICLES, ""))), generation)
    last = nothing
    if kind == "person":
        texts = sub(texts, (r"^\W+|\W+$", ""), (r"([\w,] +)(?:" + _PARTICLES + ")+", r"\1"))
        inverted = parts(texts, r"^(?P<last>[^,]+),(?P<rest>.+)")
        plain = parts(texts, r"^(?P<rest>.+)[ ._](?P<last>[^ ._]+)$")
        comma = has(texts, ",")
        last = spaced(sub(either(comma, inverted[0], plain[1]), (_PARTICLES, "")))
        texts = either(comma, inverted[1], either(lengths(last) > 0, plain[0], texts))
    first, middle = parts(spaced(sub(texts, ("-", ""))), r"^(?P<first>\S+) ?(?P<middle>.*)")
    return Person(first, middle, last, generation)


def phrase(texts: pa.Array) -> pa.Array:
    """Lower-case ASCII as spaced words, in their usual spellings."""
    return respelt(spaced(sub(texts, (r"['`?]", ""))), _SPELLINGS)


def organisation(texts: pa.Array) -> pa.Array:
    """A phrase without "the", "and" or a legal form, unless that is all of it."""
    whole = phrase(sub(texts, (r"\b([a-z])[./]", r"\1")))
    bare = spaced(sub(whole, (r"\b(?:the|and)\b ?", ""), (rf"(?: (?:{_LEGAL}))+ ?$", "")))
    return either(lengths(bare) > 0, bare, whole)


def gender(texts: pa.Array) -> pa.Array:
    """ "m" or "f" for the usual spellings, nothing for "u", and any other value as it is."""
    return sub(compact(texts), ("^(male|man)$", "m"), ("^(female|woman|w)$", "f"), ("^u$", ""))


def gender_of_title(texts: pa.Array) -> pa.Array:
    """The gender that the title before a name shows, or nothing."""
    title = parts(latin(texts), r"^\W*(?P<title>mrs?|ms|miss|herr|frau|mme)[. ]")[0]
    return sub(title, ("^(mrs|ms|miss|frau|mme)$", "f"), ("^(mr|herr)$", "m"))


@cache
def _nicknames() -> tuple[np.ndarray, np.ndarray]:
    """The hashes of the full first names and then of their short forms; and of the pairs that can name one person."""
    from nicknames import NickNamer

    families = NickNamer().nickname_lookup
    pairs = [(name, short) for name, shorts in families.items() for short in shorts]
    first, second = (hash_strings(pa.array(side)) for side in zip(*pairs, strict=True))
    return np.append(first, second), np.append(combine(first, second), combine(second, first))


def are_first_names(words: pa.Array) -> np.ndarray:
    """Which words are known first names."""
    return is_in(hash_strings(words), _nicknames()[0])


def are_nicknames(first: pa.Array, second: pa.Array) -> np.ndarray:
    """Which pairs are a name and its short form, such as "robert" and "bob"."""
    return is_in(combine(hash_strings(first), hash_strings(second)), _nicknames()[1])


def families(words: pa.Array) -> np.ndarray:
    """Bits of which any two words that `are_nicknames` share one."""
    hashes, bits = _families()
    return np.append(bits, 0)[find(hash_strings(words), hashes)]


@cache
def _families() -> tuple[np.ndarray, np.ndarray]:
    """A full name and its short forms have the bit that its hash picks."""
    hashes = _nicknames()[0]
    bits = np.zeros(len(hashes), np.int64)
    np.bitwise_or.at(bits, find(hashes, hashes), np.tile(1 << (hashes[: len(hashes) // 2] & 63), 2))
    return hashes, bits


def look_personal(texts: pa.Array) -> bool:
    """Whether these lower-case names are written as people's are, whatever their language."""
    word = r"[a-z][a-z'-]+"
    bare = sub(texts, (_TITLES + "|" + _GENERATION + "|" + _PARTICLES + r"|\b[a-z]\b\.? ", ""))
    return has(bare, rf"^ *{word},? +{word} *$").mean() > 0.7 and has(texts, _TRADES).mean() < 0.05


def words_of(texts: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The position and the text of each word of spaced texts."""
    lists = pc.split_pattern(texts, " ")
    return to_numpy(pc.list_parent_indices(lists)), lists.flatten()
