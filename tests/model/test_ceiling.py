"""The bound on the odds loses no pair, and spares most."""

import random

import numpy as np
import pyarrow as pa
import pytest
from resolving import people, resolve, table

from sparkstream_er.core.base.arrays import string_bytes
from sparkstream_er.core.base.repeating import Repeating
from sparkstream_er.core.fields.names import families
from sparkstream_er.core.fields.text import TEXT, lengths
from sparkstream_er.core.model.ceiling import Ceiling, _bags
from sparkstream_er.core.model.default import ByFields
from sparkstream_er.core.model.levels import BETWEEN
from sparkstream_er.core.model.model import Sources
from sparkstream_er.core.model.unlike_names import are_unlike


def full(rng, row):
    first, last = row["name"].split()
    return {name: row[name] for name in ("dob", "address", "town", "phone", "email")} | {
        "first_name": first,
        "last_name": last,
        "postcode": str(rng.randrange(10_000, 10_400)),
        "ssn": str(rng.randrange(10**8, 10**9)),
        "gender": rng.choice("mf"),
        "company": f"{last} {rng.choice(['Tools', 'Foods'])} Ltd",
        "notes": " ".join(rng.choices(["red", "old", "van", "dog", "key", "map", "bus", "tea", "oak"], k=20)),
    }


def slip(rng, text):
    at = rng.randrange(len(text))
    new = rng.choice("0123456789" if text[at].isdigit() else "aeinrst")
    swapped = text[:at] + text[at : at + 2][::-1] + text[at + 2 :]
    return rng.choice([text[:at] + new + text[at + 1 :], text[:at] + text[at + 1 :], swapped]) or text


def altered(rng, row):
    """Each of the ways in which two values can be alike without being equal."""
    (year, month, day), (number, street, kind) = row["dob"].split("-"), row["address"].split()
    special = {
        "first_name": [
            row["first_name"][0],
            "Bob",
            "Bill",
            "Liz",
            f"Jo {row['first_name']}",
            row["last_name"],
        ],
        "last_name": [row["last_name"][:4], f"{row['last_name']}-Stone", row["first_name"]],
        "dob": [
            f"{year}-{day}-{month}",
            f"{int(year) + 1}-{month}-{day}",
            f"{int(year) - 100}-{month}-{day}",
        ],
        "address": [
            f"{street} {kind}",
            f"7 {street} {kind}",
            f"{number} {street[:4]}",
            f"Flat 2, {row['address']}",
        ],
        "phone": [row["phone"][4:], f"+1 {row['phone']}", [row["phone"], "555-201-7788"]],
        "postcode": [row["postcode"][:3] + "77"],
    }
    found = {}
    for name, value in row.items():
        ways = [None, slip(rng, value), slip(rng, slip(rng, value)), rng.choice(special.get(name, [value]))]
        found[name] = rng.choice([value, value, *ways])
    if rng.random() < 0.15:
        found["first_name"], found["last_name"] = found["last_name"], found["first_name"]
    return found


@pytest.mark.parametrize(
    ("learned", "repeating"),
    [
        ("first_name last_name dob address town postcode phone email ssn gender notes", True),
        ("first_name last_name email", False),
        ("last_name dob", True),
        ("company address phone", False),
    ],
)
def test_no_pair_has_odds_above_its_bound(learned, repeating):
    rng = random.Random(learned)
    rows = [full(rng, row) for row in people(60, duplicates=0)[0]]

    def made(rows, copies, columns):
        some = lambda row: {name: row[name] for name in columns()}
        return {name: [some(altered(rng, row)) for row in rows for _ in range(copies)] for name in "ab"}

    model = resolve(made(rows, 1, learned.split), deduplicate=repeating).model
    # Now and then a record has a column that the model has never seen.
    records = table(made(rows[:10], 8, lambda: learned.split() + ["phone"] * (rng.random() < 0.1)))
    left, right = np.triu_indices(len(records), 1)
    odds = ByFields(model, Repeating(repeating), 0.5).similarities(records, left, right)
    marks, sources = Ceiling(model, Repeating(repeating), 0).marks(records), Sources.of(records)
    for least in np.arange(-12, odds.max(), 0.25):
        at = (odds >= least) & (odds < least + 0.25)
        assert (
            Ceiling(model, Repeating(repeating), least - 1e-5)
            .hopeful(marks, sources, left[at], right[at])
            .all()
        )


@pytest.mark.parametrize("kind", ["first_name", "last_name"])
def test_names_that_are_called_unlike_are_at_no_closer_level(kind):
    rng = random.Random(0)
    words = ["".join(rng.choices("abelnor", k=rng.randrange(1, 13))) for _ in range(250)]
    words += [slip(rng, slip(rng, word)) for word in words[:100]]
    texts = pa.array([*words, "robert", "bob", "margaret", "peggy", "elizabeth", "betty"], TEXT)
    ends = np.stack(np.triu_indices(len(texts), 1))
    initial = np.array([word[0] for word in texts.to_pylist()])[ends]
    unlike = are_unlike(_bags(*string_bytes(texts))[ends], lengths(texts)[ends], initial[0] == initial[1])
    if kind == "first_name":
        unlike &= np.bitwise_and(*families(texts)[ends]) == 0
    assert not (unlike & np.any(BETWEEN[kind](texts, *ends), axis=0)).any()
    assert unlike.mean() > 0.6


def test_most_candidates_need_no_comparing():
    found = resolve(people(600)[0])
    ceiling = ByFields(found.model, Repeating(True), 0.5).ceiling()
    hopeful = ceiling.hopeful(
        ceiling.marks(found.records), Sources.of(found.records), found.left, found.right
    )
    assert hopeful[found.scores >= 0.5].all()
    assert hopeful.mean() < 0.5
