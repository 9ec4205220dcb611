"""The options of `resolve`, each defined once: its flag, its key in a job file, its type and its check."""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sparkstream_er.cli.faults import like
from sparkstream_er.cli.yaml_values import Value
from sparkstream_er.core.base.options import duration, number, whole_number

ALL_COLUMNS = "*"
BY_SOURCE = "as SOURCE=COLUMN for one source; repeatable"
DECISIONS = "an answered file from review, or a .csv or .xlsx file with the pair columns and label"


@dataclass(frozen=True)
class Kind:
    """A flag and a key give the same value.

    Attributes:
        flag: For `add_argument`.
        read: The value of a key. Without it, the option is only a flag.
        parse: One entry, from the text of a flag that can be repeated.
        adds: Whether its entries are names and values, so that flags add to those of the file.
    """

    flag: dict[str, Any]
    read: Callable[[Value], Any] | None
    parse: Callable[[str], Any] | None = None
    adds: bool = False


@dataclass(frozen=True)
class Option:
    """`check` takes the option's name, as the user wrote it, and its value."""

    name: str
    kind: Kind
    metavar: str | None
    help: str
    check: Callable[[str, Any], object] | None = None
    choices: tuple[str, ...] | None = None
    is_path: bool = False
    plural: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def key(self) -> str:
        return self.name + "s" * self.plural

    def add_to(self, parser: Any) -> None:
        shown = {name: value for name in ("metavar", "choices") if (value := getattr(self, name))}
        parser.add_argument(self.flag, **self.kind.flag, **shown, help=self.help)


def setting(text: str) -> tuple[str, str]:
    """The type of a flag that takes NAME=VALUE."""
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} must be NAME=VALUE")
    return name, value


def _mapping(read: Callable[[Value], Any]) -> Callable[[Value], list[tuple[str, Any]]]:
    return lambda value: [
        (name, found) for name, item in value.entries() if (found := read(item)) is not None
    ]


def _field(text: str) -> tuple[str, str]:
    column, equals, kind = text.rpartition("=")
    if not equals:
        raise ValueError(f"--field {text} must be COLUMN=KIND, as in tel=phone or notes=ignore.")
    return column, kind


def _name_or_list(value: Value) -> Any:
    return (value.texts() or None) if value.is_list else value.text("a name or a list of names")


def _rules(value: Value) -> list[Any]:
    return [rule for item in value.items() if (rule := _name_or_list(item))]


def _fusion_flag(text: str) -> tuple[str, Any]:
    column, equals, rule = text.rpartition("=")
    return column if equals else ALL_COLUMNS, rule.split(",") if "," in rule else rule


def _fusion(value: Value) -> list[tuple[str, Any]]:
    if value.is_mapping:
        return _mapping(_name_or_list)(value)
    return [(like(value.key, ALL_COLUMNS), rule)] if (rule := _name_or_list(value)) else []


def _fused_columns(text: str) -> tuple[str, list[str]]:
    name, _, columns = text.partition("=")
    if not name or not columns:
        raise ValueError(f"--fuse-columns {text} must be NAME=COLUMN,COLUMN, as in phone=tel,mobile.")
    return name, columns.split(",")


def _target_flag(text: str) -> dict[str, Any]:
    if staged := re.fullmatch(r"(\w+)=(.*)", text, re.DOTALL):
        return {"to": like(text, staged[2]), "stage": like(text, staged[1])}
    return {"to": text}


def _target(value: Value) -> dict[str, Any] | None:
    if not value.is_mapping:
        text = value.text("a target, or a mapping with the key to")
        return None if text is None else _target_flag(text)
    reads = dict.fromkeys(("to", "stage", "table", "every"), Value.text) | {
        "options": _mapping(Value.any_text)
    }
    given: dict[str, Any] = {key: reads[key](item) for key, item in value.entries(reads)}
    if "to" not in given:
        value.refuse("has a target without the key to. Add one, such as to: delta:lake/customers.")
    return given if given.get("to") and None not in given.values() else None


_REPEATED = {"action": "append"}
TEXT = Kind({}, Value.text)
NUMBER = Kind({"type": float}, Value.number)
WHOLE = Kind({"type": int}, Value.whole_number)
SWITCH = Kind({"action": "store_true"}, Value.switch)
UNSET_SWITCH = Kind({"action": "store_true", "default": None}, Value.switch)
NAMES = Kind(_REPEATED, Value.texts)
SETTINGS = Kind(_REPEATED | {"type": setting, "default": []}, _mapping(Value.any_text), adds=True)
FIELDS = Kind(_REPEATED, _mapping(Value.text), _field, adds=True)
RULES = Kind(_REPEATED, _rules)
FUSION = Kind(_REPEATED, _fusion, _fusion_flag, adds=True)
FUSED_COLUMNS = Kind(_REPEATED, _mapping(lambda value: value.texts() or None), _fused_columns, adds=True)
TARGETS = Kind(_REPEATED, lambda value: list(filter(None, map(_target, value.items()))), _target_flag)
# What is true of one run, and so has no place in a file.
RUN_SWITCH = Kind(SWITCH.flag, None)


def _threshold(name: str, value: float) -> None:
    if number(name, value, least=0, most=1) == 0:
        raise ValueError(f"{name}=0 would match every candidate. Use a probability above 0, such as 0.9.")


_duration = partial(Option, kind=TEXT, metavar="DURATION", check=duration)
_count = partial(Option, kind=WHOLE, metavar="N", check=whole_number)
_path = partial(Option, kind=TEXT, is_path=True)

READING = (
    Option(
        "format",
        TEXT,
        None,
        "of the input files (default: by their extension)",
        choices=("csv", "json", "parquet", "xlsx"),
    ),
    Option(
        "option",
        SETTINGS,
        "NAME=VALUE",
        "an option of the reader, such as encoding=UTF-16 or debezium=true; SOURCE:NAME=VALUE for one source",
        plural=True,
    ),
    Option("master", TEXT, None, "Spark's master (default: local[*])"),
    Option("conf", SETTINGS, "NAME=VALUE", "a Spark setting"),
    Option("quiet", RUN_SWITCH, None, "report no progress"),
    Option("verbose", RUN_SWITCH, None, "show Spark's warnings, and the traceback of an error"),
)


def output(
    kinds: str = "a .csv, .xlsx or .jsonl file, a .parquet folder, delta:PATH or catalog:NAME",
) -> tuple[Option, ...]:
    """The options of a command that gives rows."""
    return (
        _path("output", metavar="FILE", help=f"{kinds} (default: CSV on standard output)"),
        Option("overwrite", SWITCH, None, "replace the output if it exists"),
        Option("exact", SWITCH, None, "in CSV, put no apostrophe before a value that would run as a formula"),
    )


ROLES = {
    "id": "identifies a record in its source (default: id)",
    "event_time": "when the record was made, in ISO form",
    "attributes": "to compare (default: all the others)",
    "deleted": "true for a delete",
    "sequence": "higher in the newer version of a record",
    "within": "must agree for two records to be compared",
}
_RULE = "COLUMN[+COLUMN]"

# By the title and the description of their part of the help.
GROUPS: dict[tuple[str, str | None], tuple[Option, ...]] = {
    ("job file", "A flag replaces the file's key of the same name."): (
        Option("config", Kind({}, None), "FILE", "a YAML file with the sources and any of the options"),
        Option("check", RUN_SWITCH, None, "check the job and end, without starting Spark"),
    ),
    ("output", None): (
        *output(),
        Option("values", SWITCH, None, "add the input's columns to the result"),
        Option(
            "stage",
            TEXT,
            None,
            "what the output has: a row for each record (clusters, the default), or a fused row for each entity",
            choices=("clusters", "entities"),
        ),
        _path("keep", metavar="FOLDER", help="also keep the result here, for why, review, report and lookup"),
    ),
    ("columns", f"Each can be given {BY_SOURCE}."): tuple(
        Option(name, NAMES, "COLUMN", meaning) for name, meaning in ROLES.items()
    ),
    ("matching", "These are the options of the function resolve."): (
        Option("deduplicate", UNSET_SWITCH, None, "also compare within each of several sources"),
        Option("to", TEXT, "NAME", "link every other record to at most one record of this source"),
        Option("keys", NAMES, None, "fields (default), words, attribute_words, qgrams, minhash or keywords"),
        Option("field", FIELDS, "COLUMN=KIND", "a column's kind, such as phone; or ignore", plural=True),
        Option("threshold", NUMBER, "P", "the least score of a match (default: 0.5)", _threshold),
        _count("top_n", help="candidates for each record (default: 20)"),
        _count("max_block_size", help="ignore keys that more records share (default: 1000)"),
        Option("matcher", TEXT, "FILE|NUMBER", "a saved matcher, or a threshold on the weight"),
        _path("statistics", metavar="FOLDER", help="key_statistics, saved as Parquet"),
        _duration("window", help="how far apart in time matches may be, such as '20 minutes'"),
        _duration("lateness", help="how late a record may arrive (default: the window)"),
        Option("reference", NAMES, "NAME", "a source that never leaves the window"),
        _count("shards", help="parallel tasks"),
        _count("shards_per_group", help="how many of them hold each group of --within"),
        Option("segments", SWITCH, None, "keep a large window in files that the shards share"),
    ),
    ("corrections", "Decisions come first, then rules, then the matcher."): (
        Option("same_if_equal", RULES, _RULE, "records that agree in this are always one entity; repeatable"),
        Option("different_if_unequal", RULES, _RULE, "an entity never has two values of this; repeatable"),
        _path("decisions", metavar="FILE", help=DECISIONS),
    ),
    ("fusion", "A column without a rule has the array of an entity's values."): (
        Option(
            "fuse",
            FUSION,
            "[COLUMN=]RULE",
            "how to get one value, for this column or for all: most_recent, vote, longest, min, max, average, "
            "median, sum, or sources by trust as in crm,billing; repeatable",
        ),
        Option(
            "fuse_columns",
            FUSED_COLUMNS,
            "NAME=COLUMN,COLUMN",
            "fuse input columns of different names into one; repeatable",
        ),
    ),
    ("live table", "Topics, folders and Delta tables are followed; single files are read once."): (
        _path(
            "table",
            metavar="FOLDER",
            help="keep the result here, and take in only what is new since the last run",
        ),
        _duration("every", help="keep running, with a batch this often, until Ctrl-C or SIGTERM"),
        Option(
            "publish",
            TARGETS,
            "[STAGE=]TARGET",
            "keep delta:PATH, iceberg:CATALOG.NAMESPACE.TABLE or jdbc:URL#TABLE equal to a stage: clusters "
            "(default), entities, pairs, records or crosswalk; repeatable",
        ),
        Option(
            "publish_option",
            SETTINGS,
            "NAME=VALUE",
            "an option of every target, such as user=er",
            plural=True,
        ),
        _duration("publish_every", help="publish at most this often (default: with each batch)"),
        Option("changes_to", TEXT, "kafka://HOST:PORT/TOPIC", "send the table's changes to this topic"),
        _duration("retention", help="of the change log (default: 7 days)"),
        Option(
            "revise",
            Kind({"nargs": "?", "const": True, "choices": ("recalibrate", "reload")}, None),
            None,
            "apply changed settings to what the table holds; recalibrate also learns afresh, "
            "and reload also finds the candidates again",
        ),
        Option("dry_run", RUN_SWITCH, None, "give the merges and splits of --revise, and change nothing"),
    ),
    ("reading and Spark", None): READING,
}
OPTIONS = {option.name: option for group in GROUPS.values() for option in group}
