"""The flags of `resolve` and its job file as one job, checked before Spark starts."""

import os
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import sparkstream_er as er
from sparkstream_er.cli.addresses import KAFKA, servers_and_topic, table_kind
from sparkstream_er.cli.faults import Faults, plain
from sparkstream_er.cli.job_columns import check_columns, check_exists
from sparkstream_er.cli.job_file import JobFile, read_job_file
from sparkstream_er.cli.lists import decisions_in
from sparkstream_er.cli.options import OPTIONS, ROLES
from sparkstream_er.cli.output import check_output
from sparkstream_er.cli.session import reads_local_disk
from sparkstream_er.cli.sources import Source, columns_by_source, named_sources, sources_of
from sparkstream_er.core.base.options import choice, known_sources, listed
from sparkstream_er.core.blocking.keys import KINDS as KEYS
from sparkstream_er.core.fields.kinds import KINDS
from sparkstream_er.spark.entities.fusion_rules import RULES

_PASSED = (
    *("values", "deduplicate", "to", "keys", "threshold", "top_n", "max_block_size"),
    *("window", "lateness", "reference", "shards", "shards_per_group", "segments", "keep"),
)
_NEEDS = {
    **dict.fromkeys(
        ("every", "publish", "changes_to", "retention", "revise", "dry_run", "segments"), "table"
    ),
    **dict.fromkeys(("publish_option", "publish_every"), "publish"),
    "lateness": "window",
}


@dataclass(frozen=True)
class Job:
    """`arguments` has every option. `roles`, `options`, `fusion` and `start` are arguments of the library."""

    arguments: Namespace
    sources: list[Source]
    roles: dict[str, Any]
    options: dict[str, Any]
    fusion: dict[str, Any]
    start: dict[str, Any]


def job_of(flags: Namespace) -> Job:
    """One error names every fault."""
    faults = Faults(flags.config)
    file = JobFile() if flags.config is None else read_job_file(flags.config, faults)
    return _Reader(flags, file, faults).job()


def _is_given(value: Any) -> bool:
    return value is not None and value is not False and value != []


class _Reader:
    def __init__(self, flags: Namespace, file: JobFile, faults: Faults) -> None:
        self.flags, self.file, self.faults = flags, file, faults
        self.given = Namespace(**vars(flags))
        for name, option in OPTIONS.items():
            value, below = getattr(flags, name), file.values.get(name)
            if not _is_given(value):
                setattr(self.given, name, value if below is None else below)
                continue
            if option.check:
                with faults.at(None):
                    option.check(option.flag, value)
            if option.kind.parse:
                texts, value = value, []
                for text in texts:
                    with faults.at(None):
                        value.append(option.kind.parse(text))
            setattr(self.given, name, [*(below or ()), *value] if option.kind.adds else value)

    def spelt(self, name: str) -> str:
        """The option's flag, or its key with the line: whichever gave it."""
        by_flag = _is_given(getattr(self.flags, name))
        return OPTIONS[name].flag if by_flag else self.file.keys.get(name, OPTIONS[name].flag)

    def has(self, name: str) -> bool:
        """Also if its value is at fault, so that one fault does not bring others."""
        return _is_given(getattr(self.given, name)) or name in self.file.keys.keys() - self.file.values.keys()

    def job(self) -> Job:
        given = self.given
        if given.dry_run:  # The file's output is for the result, which the list of changes must not replace.
            given.output, given.overwrite = self.flags.output, self.flags.overwrite
        self.check_together()
        with self.faults.at(given.output):
            # To --check, a job that has run is still sound.
            output = Namespace(output=given.output, overwrite=given.overwrite or given.check)
            check_output(output, name=self.spelt("output"))
        options = {name: getattr(given, name) for name in _PASSED if getattr(given, name) is not None}
        options |= {"decisions": self.decisions(), "matcher": self.matcher(), "fields": self.fields()}
        names, sources = self.sources()
        roles = {role: columns for role in ROLES if (columns := self.role(role, names))}
        self.check_names(names)
        fusion = {"rules": self.fusion_rules(names), "columns": dict(given.fuse_columns or ()) or None}
        start = self.start()
        if given.config is not None:
            check_columns(sources, names, roles, given, self.faults)
        self.faults.require_none()
        sources = [Source(**plain(vars(source))) for source in sources]
        return Job(Namespace(**plain(vars(given))), sources, *map(plain, (roles, options, fusion, start)))

    def refuse(self, name: str, message: str) -> None:
        self.faults.add(self.spelt(name), f"{self.spelt(name)} {message}")

    def check_together(self) -> None:
        def other(name: str, beside: str) -> str:
            return OPTIONS[name].flag if self.spelt(beside).startswith("--") else f"the key {name}"

        for name, needed in _NEEDS.items():
            if self.has(name) and not self.has(needed):
                what = {"table": "a live table", "publish": "publishing", "window": "a window"}[needed]
                self.refuse(name, f"applies to {what}. Add {other(needed, name)}.")
        if self.has("keep") and self.has("table"):
            self.refuse(
                "keep",
                f"is for a single run. A live table is kept already, so leave {self.spelt('keep')} out.",
            )
        if self.has("to") and self.has("deduplicate"):
            self.refuse("to", f"compares no source within itself. Leave {self.spelt('deduplicate')} out.")
        is_unsure = self.has("stage") and self.given.stage is None
        if not (self.has("table") or self.has("keep") or self.given.stage == "entities" or is_unsure):
            for name in filter(self.has, ("fuse", "fuse_columns")):
                fix = "--stage entities" if self.spelt(name).startswith("--") else "stage: entities"
                self.refuse(name, f"makes fused rows, which this run would not give. Add {fix}.")

    def decisions(self) -> Any:
        """It takes the options that start with `decisions:` for its own."""
        given = self.given
        if not self.has("decisions"):
            return None
        own = [entry for entry in given.option if entry[0].startswith("decisions:")]
        given.option = [entry for entry in given.option if entry not in own]
        with self.faults.at(given.decisions):
            options = [(name.partition(":")[2], value) for name, value in own]
            return given.decisions and decisions_in(given.decisions, options)

    def matcher(self) -> Any:
        text = self.given.matcher
        with self.faults.at(text):
            if text is None or os.path.isfile(text):
                return text and er.Matcher.load(text)
            try:
                least = float(text)
            except ValueError:
                name = self.spelt("matcher")
                raise ValueError(f"{name} {text} must be a file from Matcher.save, or a number.") from None
            if self.has("threshold"):
                self.refuse(
                    "threshold", "applies to a score, but the matcher is a threshold already. Drop one."
                )
            return least

    def fields(self) -> dict[str, str | None] | None:
        fields = dict(self.given.field or ())
        for column, kind in fields.items():
            with self.faults.at(kind):
                if kind != "organization":
                    choice(column, kind, (*KINDS, "ignore"))
        return {column: None if kind == "ignore" else kind for column, kind in fields.items()} or None

    def sources(self) -> tuple[list[str], list[Source]]:
        """Their names, also of those that are at fault, and the others."""
        file, given, flagged = self.file, self.given, []
        with self.faults.at(None):
            flagged = named_sources(self.flags.sources)
        if not self.flags.sources and "sources" not in file.keys:
            self.faults.add(
                None,
                "No source is named. Give a file, a folder, a table or a topic, or a job file that has sources.",
            )
        for name, location in flagged if file.locations else ():
            if name not in file.locations:
                self.faults.add(
                    None,
                    f"{location} is not one of the job file's sources. To read it in place of one, write "
                    f"NAME={location}, with one of the names {listed(file.locations)}.",
                )
        # The file's order stays, whichever of its sources the flags replace.
        named = [
            (name, location)
            for name, locations in file.locations.items()
            for location in [where for own, where in flagged if own == name] or locations
        ]
        named = named if file.locations else flagged
        names = list(file.locations) or list(dict(flagged))
        own = [
            (f"{name}:{key}", value)
            for name in dict(named)
            for key, value in file.own.get(name, {}).get("option", ())
        ]
        given.option = self.of_known_sources([*own, *given.option], names, list(dict(named)))
        is_local = reads_local_disk(given)
        for _, location in named:
            with self.faults.at(location):
                if location.startswith(KAFKA):
                    servers_and_topic(location)
                elif table_kind(location) or is_local:
                    check_exists(location, is_local)
        formats = {name: options.get("format") for name, options in file.own.items()}
        return names, [
            replace(source, format=formats.get(source.name) or source.format)
            for source in sources_of(named, given)
        ]

    def of_known_sources(
        self, options: list[tuple[str, str]], names: list[str], read: list[str]
    ) -> list[Any]:
        for key, _ in options:
            if names and key.rpartition(":")[0] not in ("", *names):
                self.faults.add(key, f"The option {key} names no source. Use one of {listed(names)}.")
        return [entry for entry in options if entry[0].rpartition(":")[0] in ("", *read)]

    def role(self, role: str, names: Sequence[str]) -> dict[str, list[str]]:
        below = {name: own[role] for name, own in self.file.own.items() if role in own}
        below |= {"": self.file.values[role]} if role in self.file.values else {}
        return columns_by_source(getattr(self.flags, role), names, role, below)

    def check_names(self, sources: Sequence[str]) -> None:
        given = self.given
        for name, values in {
            "to": [given.to] if given.to else [],
            "reference": given.reference or (),
        }.items():
            for value in values:
                with self.faults.at(value):
                    known_sources(self.spelt(name), [value], sources or None)
        for kind in given.keys or ():
            with self.faults.at(kind):
                choice(self.spelt("keys"), kind, KEYS)

    def fusion_rules(self, sources: Sequence[str]) -> dict[str, Any] | None:
        rules = dict(self.given.fuse or ())
        for column, rule in rules.items():
            for name in rule if isinstance(rule, list) else [rule]:
                with self.faults.at(name):
                    if isinstance(rule, list):
                        known_sources(f"The fusion rule of {column!r}", [name], sources or None)
                    elif name not in (*RULES, *sources):
                        raise ValueError(
                            f"{name!r} is no fusion rule. Use one of {listed(RULES)}, or name sources."
                        )
            if isinstance(rule, str) and rule not in RULES:
                rules[column] = [rule]
        return rules or None

    def start(self) -> dict[str, Any]:
        given = self.given
        start: dict[str, Any] = {"revise": given.revise or False}
        if given.retention is not None:
            start["retention"] = given.retention
        if given.changes_to is not None:
            with self.faults.at(given.changes_to):
                shared = plain({name: value for name, value in given.option if name.startswith("kafka.")})
                start["on_change"] = er.changes_to_kafka(*servers_and_topic(given.changes_to), options=shared)
        for target in given.publish or ():
            with self.faults.at(target["to"]):
                start.setdefault("publish", []).append(_target(plain(target), given))
        return start


def _target(target: dict[str, Any], given: Namespace) -> Any:
    kind, colon, where = target["to"].partition(":")
    table = target.get("table")
    if not where or kind not in ("delta", "iceberg", "jdbc"):
        # The rest of an address may hold a password.
        raise ValueError(
            f"The target {kind + colon!r} must be delta:PATH, iceberg:CATALOG.NAMESPACE.TABLE or jdbc:URL#TABLE."
        )
    if kind == "jdbc":
        where = target["to"]
        if table is None and "#" not in where:
            raise ValueError("A jdbc: target needs its table. End it with #TABLE, as in #public.customers.")
        if table is None:
            where, _, table = where.rpartition("#")
    options = plain(dict([*given.publish_option, *target.get("options", ())]))
    every = target.get("every", plain(given.publish_every))
    return er.publish(
        kind, where, stage=target.get("stage"), table=table, every=every, options=options or None
    )
