"""Job files, and how they combine with flags. Nothing here starts Spark."""

import os
import re
from pathlib import Path

import pytest

import sparkstream_er as er
from sparkstream_er.cli import resolve, session
from sparkstream_er.cli.arguments import parser
from sparkstream_er.cli.job import job_of
from sparkstream_er.cli.main import main
from sparkstream_er.cli.options import OPTIONS

SOURCES = "sources:\n  a: a.csv\n  b: b.csv\n"
PARSER = parser()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, on_one_machine):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(resolve, "session_for", lambda *_: pytest.fail("Spark was started"))
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("id,name,tel,no,007,1e3,on,12:30,null,a=b\n")
    Path("d.csv").write_text("left_source,left_id,right_source,right_id,label\na,1,b,2,true\n")


def job(text, *flags):
    Path("job.yaml").write_text(text, encoding="utf-8")
    return job_of(PARSER.parse_args(["resolve", "--config=job.yaml", *flags]))


def faults(text, *flags):
    with pytest.raises(ValueError) as found:
        job(text, *flags)
    return str(found.value).splitlines()


# For each option, its flags and the same in a file.
SAME = {
    "output": ("--output=o.csv", "o.csv"),
    "overwrite": ("--overwrite", "true"),
    "exact": ("--exact", "True"),
    "values": ("--values", "true"),
    "stage": ("--stage=entities", "entities"),
    "keep": ("--keep=k", "k"),
    "id": ("--id=no --id=007", "[no, 007]"),
    "event_time": ("--event-time=on", "on"),
    "attributes": ("--attributes=1e3 --attributes=12:30", "[1e3, 12:30]"),
    "deleted": ("--deleted=null", "'null'"),
    "sequence": ("--sequence=007", "007"),
    "within": ("--within=no", "no"),
    "deduplicate": ("--deduplicate", "true"),
    "to": ("--to=b", "b"),
    "keys": ("--keys=words", "words"),
    "field": ("--field=no=phone --field=a=b=ignore", "{no: phone, a=b: ignore}"),
    "threshold": ("--threshold=0.9", "9e-1"),
    "top_n": ("--top-n=5", "5"),
    "max_block_size": ("--max-block-size=2000", "2_000"),
    "matcher": ("--matcher=0.5", "0.5"),
    "statistics": ("--statistics=s", "s"),
    "window": ("--window=2days", "2days"),
    "lateness": ("--lateness=1day", "1day", "--window=2days"),
    "reference": ("--reference=a", "[a]"),
    "shards": ("--shards=3", "3"),
    "shards_per_group": ("--shards-per-group=1", "1"),
    "segments": ("--segments", "true", "--table=t"),
    "same_if_equal": ("--same-if-equal=007 --same-if-equal=no+on", "[007, no+on]"),
    "different_if_unequal": ("--different-if-unequal=no", "no"),
    "decisions": ("--decisions=d.csv", "d.csv"),
    "fuse": ("--fuse=vote --fuse=no=b,a --fuse=on=a", "{'*': vote, no: [b, a], on: a}", "--table=t"),
    "fuse_columns": ("--fuse-columns=phone=tel,no", "{phone: [tel, no]}", "--table=t"),
    "table": ("--table=2024", "2024"),
    "every": ("--every=1second", "1second", "--table=t"),
    "publish": ("--publish=entities=delta:x", "[{to: delta:x, stage: entities}]", "--table=t"),
    "publish_option": ("--publish-option=Key=007", "{Key: 007}", "--table=t", "--publish=delta:x"),
    "publish_every": ("--publish-every=1minute", "1minute", "--table=t", "--publish=delta:x"),
    "changes_to": ("--changes-to=kafka://HOST:1/t", "kafka://HOST:1/t", "--table=t"),
    "retention": ("--retention=1day", "1day", "--table=t"),
    "format": ("--format=csv", "csv"),
    "option": ("--option=quote= --option=a:multiLine=true", "{quote: '', a:multiLine: true}"),
    "master": ("--master=local[1]", "local[1]"),
    "conf": ("--conf=spark.x=010", "{spark.x: 010}"),
}


@pytest.mark.parametrize("name", [name for name, option in OPTIONS.items() if option.kind.read])
def test_a_key_means_what_its_flag_means(name):
    def meaning(found):
        roles = {"sources", "config", *found.roles}
        given = {name: value for name, value in vars(found.arguments).items() if name not in roles}
        return repr([given, found.sources, found.roles, found.options, found.fusion, list(found.start)])

    flags, text, *needed = SAME[name]
    by_flags = job_of(parser().parse_args(["resolve", *flags.split(), *needed, "a.csv", "b.csv"]))
    by_file = job(f"{SOURCES}{OPTIONS[name].key}: {text}", *needed)
    assert meaning(by_file) == meaning(by_flags)
    assert meaning(by_file) != meaning(job(SOURCES, *needed))


@pytest.mark.parametrize("name", [name for name, option in OPTIONS.items() if option.kind.read])
def test_no_key_takes_a_value_of_another_shape(name):
    for text in ["", "~", "{x: {y: {z: 1}}}", "[[[x]]]", "!x y", "&x [*x]", "${UNSET_ONE}"]:
        found = faults(f"{SOURCES}{OPTIONS[name].key}: {text}", *SAME[name][2:])
        assert all(line.startswith(("job.yaml:4: ", "The job has")) for line in found)


def test_every_fault_is_reported_at_once_with_its_line(capsys):
    lines = {
        "sources:": None,
        "  a: a.csv": None,
        "  b:": None,
        "    from: b.csv": None,
        "    id: key": "b.csv has no column 'key'",
        "    encoding: UTF-16": "'encoding' is not a key of b",
        "treshold: 0.9": "Did you mean 'threshold'?",
        "threshold: 90": "out of range",
        "top_n: 010": "a whole number",
        "values: yes": "true or false, but is 'yes'",
        "fields:": None,
        "  tel: telephone": "'telephone' is not known",
        "  fax: phone": "No source has the column 'fax'",
        "  no: text": None,
        "  'no': ignore": "given twice, first on line 14",
        "same_if_equal:": None,
        "  - [name, mail]": "the column 'mail'",
        "fuse:": "Add stage: entities",
        "  name: newest": "no fusion rule",
        "  tel: [a, c]": "names the source 'c'",
        "every: 10": "not a duration",
        "to: c": "names the source 'c'",
        "revise: true": "Pass --revise",
        "decisions: none.csv": "no local file",
        "output: out.txt": "must end in",
        "keys: [words, sounds]": "'sounds' is not known",
        "<<: {shards: 2}": "does not merge",
    }
    Path("job.yaml").write_text("\n".join(lines))
    assert main(["resolve", "--config", "job.yaml"]) == 2
    head, *told = capsys.readouterr().err.splitlines()
    expected = [(number, text) for number, text in enumerate(lines.values(), 1) if text]
    expected.insert([text for _, text in expected].index("not a duration") + 1, (21, "Add the key table"))
    assert head == f"sparkstream-er: The job has {len(expected)} faults:"
    for line, (number, text) in zip(told, expected, strict=True):
        assert line.startswith(f"job.yaml:{number}: ") and text in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "job.yaml is empty"),
        ("sources:\n\ta: a.csv", "job.yaml:2: This is not YAML"),
        (SOURCES + "fuse:\n  *: vote", "job.yaml:5: This is not YAML.*put quotes"),
        (SOURCES + "---\nvalues: true", "job.yaml:4: .*single document"),
        ("a: \0", "is not text"),
        ("- a.csv", "job.yaml:1: the job must be a mapping"),
        ("values: true", "No source is named"),
        ("sources: {}", "job.yaml:1: sources is empty"),
        ("sources: [a.csv]", "job.yaml:1: sources must be a mapping"),
        ("sources:\n  a: {id: x}", "job.yaml:2: a lacks the key from"),
        ("sources:\n  a: c.csv", "job.yaml:2: There is no file or folder 'c.csv'"),
        ("sources:\n  a: delta:lake", "job.yaml:2: There is no file or folder 'lake'"),
        ("sources:\n  a: 'catalog:'", "job.yaml:2: catalog: names no table"),
        ("sources:\n  a: kafka://HOST:1", "job.yaml:2: .*must have the form"),
        (SOURCES + "? [x]\n: 1", "job.yaml:4: A key in the job must be a name"),
        (SOURCES + "options: {c:sep: x}", "job.yaml:4: .*names no source"),
        (SOURCES + "table: t\npublish: lake/x", "job.yaml:5: The target .* must be delta:PATH"),
        (SOURCES + "table: t\npublish: jdbc:postgresql://HOST/db", "job.yaml:5: .*needs its table"),
        (SOURCES + "table: t\npublish:\n- stage: entities", "job.yaml:6: .*without the key to"),
        (SOURCES + "table: t\npublish:\n- to: delta:x\n  stage: all", "job.yaml:[67]: .*'all'"),
    ],
)
def test_a_fault_has_its_place_and_its_cause(text, message):
    assert re.search(message, "\n".join(faults(text)))


def test_flags_replace_keys_and_add_to_mappings():
    Path("new.csv").write_text("id,name,tel,no,on\n")
    text = """
sources:
  a: {from: a.csv, id: no, format: csv, options: {sep: ",", comment: "#"}}
  b: b.csv
id: tel
threshold: 0.9
same_if_equal: [name]
fields: {tel: phone, name: person}
"""
    flags = ["a=new.csv", "--id=on", "--threshold=0.7", "--same-if-equal=tel", "--field=name=ignore"]
    found = job(text, *flags, "--option=a:comment=%")
    assert [(one.name, one.location, one.format) for one in found.sources] == [
        ("a", "new.csv", "csv"),
        ("b", "b.csv", None),
    ]
    assert found.sources[0].options == {"sep": ",", "comment": "%"} and not found.sources[1].options
    assert found.roles == {"id": {"a": ["no"], "b": ["on"]}}
    assert job(text, "--id=a=on").roles == {"id": {"a": ["on"], "b": ["tel"]}}
    assert found.options["threshold"] == 0.7 and found.arguments.same_if_equal == ["tel"]
    assert found.options["fields"] == {"tel": "phone", "name": None}
    assert "write NAME=new.csv" in faults(text, "new.csv")[0]
    assert [one.name for one in job("threshold: 0.9", "new.csv").sources] == ["new"]


def test_a_files_paths_start_from_its_folder_and_those_of_flags_do_not(tmp_path):
    (tmp_path / "jobs" / "lake").mkdir(parents=True)
    Path("jobs/job.yaml").write_text(f"""
sources:
  a:
    from: [../a.csv, kafka://HOST:1/a]
    options: {{schema: a.desc:shop.A, key_schema: int}}
  b: {tmp_path}/b.csv
  c: delta:lake
  d: catalog:main.d
  e: hdfs://HOST/e
table: state
statistics: delta
publish: [entities=delta:out, delta:s3://bucket/out]
""")
    found = job_of(parser().parse_args(["resolve", "--config=jobs/job.yaml", "--output=o.csv"]))
    assert [one.location for one in found.sources] == [
        *("jobs/../a.csv", "kafka://HOST:1/a", f"{tmp_path}/b.csv"),
        *("delta:jobs/lake", "catalog:main.d", "hdfs://HOST/e"),
    ]
    assert found.sources[1].options == {"schema": "jobs/a.desc:shop.A", "key_schema": "int"}
    given = found.arguments
    assert (given.table, given.statistics, given.output) == ("jobs/state", "jobs/delta", "o.csv")
    assert [target["to"] for target in given.publish] == ["delta:jobs/out", "delta:s3://bucket/out"]


def test_a_target_has_the_shared_options_unless_it_has_its_own(monkeypatch):
    monkeypatch.setenv("WORD", "made up")
    text = """table: t
publish_every: 1 minute
publish_options: {user: er, ssl: true}
publish:
  - crosswalk=jdbc:postgresql://HOST/db?a=b#public.old_ids
  - to: jdbc:postgresql://HOST/db
    table: customers
    every: 2 minutes
    options: {user: other, password: "${WORD}"}
"""
    first, second = job(SOURCES + text, "--publish-option=ssl=false").start["publish"]
    shared = {"user": "er", "ssl": "false"}
    url, own = "jdbc:postgresql://HOST/db", shared | {"user": "other", "password": "made up"}
    assert first == er.publish(
        "jdbc", f"{url}?a=b", stage="crosswalk", table="public.old_ids", every="1 minute", options=shared
    )
    assert second == er.publish("jdbc", url, table="customers", every="2 minutes", options=own)
    assert job(SOURCES + text, "--publish=delta:x").start["publish"][0].target == "x"


def test_a_path_is_not_looked_for_here_if_spark_may_read_it_elsewhere(monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", os.devnull)
    found = job("sources: {a: /data/a.csv, b: b.csv}\nid: other")
    assert not session.reads_local_disk(found.arguments) and len(found.sources) == 2


def test_secrets_come_from_the_environment_as_they_are_and_are_in_no_fault(monkeypatch):
    secret = "s3: #${cret}\n["
    monkeypatch.setenv("WORD", secret)
    found = job(SOURCES + "conf:\n  one: <${WORD}>\n  two: $${WORD} $5")
    assert found.arguments.conf == [("one", f"<{secret}>"), ("two", "${WORD} $5")]
    monkeypatch.setenv("WORD", "hunter2")
    keys = ("top_n", "window", "changes_to", "to", "format", "publish", "matcher", "decisions", "output")
    told = faults(SOURCES + "table: t\n" + "".join(f"{key}: ${{WORD}}\n" for key in keys))
    assert len(told) == len(keys) + 1 and "hunter2" not in "".join(told)
    assert "hunter2" not in faults(SOURCES + "conf: {password: 'hunter2")[0]


def test_check_ends_before_spark_even_if_the_output_exists(capsys):
    Path("job.yaml").write_text(SOURCES + "output: d.csv")
    assert main(["resolve", "--config=job.yaml", "--check"]) == 0
    assert main(["resolve", "--config=job.yaml"]) == 2
    assert "job.yaml:4: output d.csv exists" in capsys.readouterr().err


@pytest.mark.parametrize("output", ["a.csv", "result.parquet", "delta:lake/result", "catalog:sales.result"])
def test_a_dry_run_does_not_write_to_the_files_output(output):
    text = SOURCES + f"table: t\noutput: {output}\noverwrite: true\n"
    assert job(text).arguments.output == output
    assert job(text, "--dry-run").arguments.output is None
    assert job(text, "--dry-run", "--output=changes.csv").arguments.output == "changes.csv"
    assert "--overwrite" in faults(text, "--dry-run", "--output=b.csv")[0]
