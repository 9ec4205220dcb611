"""The command line, in the tests' session. tests/cluster runs it as a process, and on Kafka."""

import csv
import json
import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import AnalysisException
from pyspark.sql import functions as F

import sparkstream_er as er
from sparkstream_er.cli import files, sources
from sparkstream_er.cli.arguments import parser
from sparkstream_er.cli.main import main
from sparkstream_er.cli.session import decoders
from sparkstream_er.cli.sources import Source, for_table, read

SHOP = 'ID,name,note\n007,red steel kettle,"1.5 l, ""quiet""\nand quick"\n7,blue desk lamp,\n'
MARKET = '{"sku": "007", "title": "Blue desk lamp"}\n{"sku": 8, "title": "green sofa"}\n'
ROWS = [["id", "name"], ["007", "café"], ["8", "a;b"]]


@pytest.fixture
def run(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words, code=0):
        found, printed = main(list(words)), capsys.readouterr()
        assert found == code, printed.err
        return list(csv.reader(printed.out.splitlines(keepends=True))), printed.err

    return run


def groups(rows):
    entities = {row[0] for row in rows[1:]}
    return sorted(sorted(f"{row[1]} {row[2]}" for row in rows if row[0] == entity) for entity in entities)


def test_help_needs_no_spark():
    check = "from sparkstream_er.cli.main import *; print(parser().format_help()); assert 'pyspark' not in sys.modules"
    assert (
        "exit codes"
        in subprocess.run([sys.executable, "-c", check], check=True, capture_output=True, text=True).stdout
    )


@pytest.mark.slow
def test_resolve_files_and_evaluate(run, tmp_path):
    (tmp_path / "shop [1].csv").write_text(SHOP + ",nameless,\n")
    (tmp_path / "market.jsonl").write_text(MARKET + '{"sku": 8, "title": "green couch"}')
    (tmp_path / "truth.csv").write_text(
        "left_source,left_id,right_source,right_id\nshop,7,market,007\nshop,007,market,8\n"
    )
    words = [
        "resolve",
        "shop=shop [1].csv",
        "market.jsonl",
        "--id=market=sku",
        "--matcher=0.5",
        "--values",
        "--output=out.csv",
    ]
    _, told = run(*words, code=3)
    assert "4 records in 3 entities" in told and re.search(
        r"Set aside: 1 \(no id\), such as .*nameless", told
    )
    assert re.search("Left out: 1 .* such as '8' in 'market'", told)
    rows, _ = run("show", "out.csv")
    assert groups(rows) == [["market 007", "shop 7"], ["market 8"], ["shop 007"]]
    assert '1.5 l, "quiet"\nand quick' in [row[rows[0].index("note")] for row in rows]
    assert "--overwrite" in run(*words, code=2)[1]
    assert run("evaluate", "out.csv", "truth.csv")[0][:2] == [["recall 0.500000"], ["precision 1.000000"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "\ufeffid , name\r\n007,café\r\n,\r\n  \r\n8,a;b".encode(), []),
        ("a.TSV", "id\tname\n007\tcafé\n8\ta;b\n".encode(), []),
        (
            "a.txt",
            'id;name\n007;café\n8;"a;b"\n'.encode("latin-1"),
            ["--format=csv", "--option=sep=;", "--option=encoding=ISO-8859-1"],
        ),
        (
            "a.json",
            json.dumps([dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]], indent=1).encode(),
            ["--option=multiLine=true"],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them(run, tmp_path, name, content, options):
    (tmp_path / name).write_bytes(content)
    assert run("show", name, *options)[0] == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"id,name\n1,x,y\n", "line 2, has 3 fields.*'1,x,y'"),
        ("a.csv", b'id,name\n1,"x\n2,y\n', "line 2, has a quote"),
        ("a.csv", b"id,name\n1,caf\xe9\n", "not seem to be UTF-8"),
        ("a.csv", b"key,name\n1,x\n", "Its columns are 'key', 'name'"),
        ("a.csv", b"id,name\n,x\n", "No record can be used"),
        ("a.csv", b"", "empty"),
        ("a.xlsx", b"PK", "not an Excel workbook"),
        ("a.xls", b"", "Save it as .xlsx"),
        ("_a.parquet", b"", "Rename _a.parquet"),
        ("a.parquet", b"not parquet", "a.parquet"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_gets_its_cause(run, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    rows, told = run("resolve", name, "--output=out.csv", code=2)
    assert re.search(message, told) and len(told) < 900
    assert rows == [] and [file.name for file in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl"])
def test_an_empty_file_is_named_where_no_column_is_needed(run, tmp_path, name):
    (tmp_path / name).touch()
    assert f"{name} has no columns. It is empty" in run("show", name, code=2)[1]


@pytest.mark.parametrize("name", ["export 10:30.csv", "_export 100% [é].csv"])
def test_a_file_may_have_any_name(run, tmp_path, name):
    (tmp_path / name).write_bytes('id;name\n007;café\n8;"a;b"\n'.encode("cp1252"))
    assert run("show", name, "--option=encoding=windows-1252")[0] == ROWS


def test_each_file_of_a_folder_is_read_by_its_own_header(run, tmp_path):
    for name, text in {
        "n=1/10:30 a+b%20.csv": "id,a.`b\n1,x\n",
        "n=2/b.csv": "A.`B;id\ny;2",
        "_c.csv": "",
    }.items():
        (tmp_path / "in [1]" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in [1]" / name).write_text(text)
    rows, told = run("show", "in [1]", "--format=csv")
    assert [rows[0], *sorted(rows[1:])] == [["id", "a.`b", "n"], ["1", "x", "1"], ["2", "y", "2"]]
    assert "Skipped in in [1]: '_c.csv'" in told


@pytest.mark.parametrize(
    ("inner", "kept", "skipped"),
    [("2024", "1", "2024/b.csv"), ("old.csv", "1", "old.csv/b.csv"), ("n=1", "2", "a.csv")],
)
def test_the_files_of_a_folder_are_read_or_named(run, tmp_path, inner, kept, skipped):
    (tmp_path / "in" / inner).mkdir(parents=True)
    (tmp_path / "in" / "a.csv").write_text("id\n1\n")
    (tmp_path / "in" / inner / "b.csv").write_text("id\n2\n")
    rows, told = run("show", "in")
    assert [row[0] for row in rows] == ["id", kept] and f"1 of its files, such as '{skipped}'" in told
    if inner == "2024":
        (tmp_path / "in" / "notes.txt").write_text("Hello")
        rows, told = run("show", "in", "--option=recursiveFileLookup=true", "--option=pathGlobFilter=*.csv")
        assert sorted(rows) == [["1"], ["2"], ["id"]] and not told


def test_a_folder_of_parquet_keeps_every_column_and_bytes_are_shown_in_hexadecimal(run, spark, tmp_path):
    (tmp_path / "in").mkdir()
    pq.write_table(pa.table({"ID": [b"\xff"], "a": ["x"]}), tmp_path / "in" / "1.parquet")
    pq.write_table(pa.table({"ID": [b"\xfe"], "b": ["y"]}), tmp_path / "in" / "2.parquet")
    assert sorted(run("show", "in")[0]) == [["ID", "a", "b"], ["fe", "", "y"], ["ff", "x", ""]]
    assert read(spark, Source("in", "in", None, {}), ["id"]).columns == ["id", "a", "b"]


def test_a_folder_of_parquet_may_have_a_narrower_type_in_a_later_file(run, tmp_path):
    (tmp_path / "in").mkdir()
    for id, kind in enumerate((pa.int64(), pa.int32())):
        pq.write_table(pa.table({"id": pa.array([id], kind)}), tmp_path / "in" / f"{id}.parquet")
    rows, told = run("show", "in")
    assert sorted(rows) == [["0"], ["1"], ["id"]] and "differ in a column's type" in told


@pytest.mark.parametrize("name", ["Content", "length"])
def test_a_subfolder_gives_a_column_of_any_name(run, tmp_path, name):
    (tmp_path / "in" / f"{name}=long").mkdir(parents=True)
    (tmp_path / "in" / f"{name}=long" / "a.csv").write_text("id\n1\n")
    assert run("show", "in")[0] == [["id", name], ["1", "long"]]


def test_a_file_of_broken_rows_is_not_called_empty(run, tmp_path):
    (tmp_path / "a.jsonl").write_text("id,name\n1,x\n")
    assert "No row of a.jsonl can be read" in run("show", "a.jsonl", "--option=mode=PERMISSIVE", code=2)[1]


def test_a_row_of_totals_gets_a_warning(run, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.csv").write_text("id,price\n1,5\nTotal,5\n")
    assert "a.csv has the row 'Total,5'" in run("show", "in", "--quiet")[1]


def test_options_say_how_a_topics_messages_are_written(run):
    given = [
        "Debezium=TRUE",
        "t:schema=shop.desc:shop.Customer",
        "key_schema=int",
        "t:startingOffsets=latest",
    ]
    arguments = parser().parse_args(
        ["resolve", "kafka://HOST:PORT/t", "a.csv", *(f"--option={o}" for o in given)]
    )
    topic, file = sources.sources_of(sources.named_sources(arguments.sources), arguments)
    assert not file.options and sources._kafka_arguments(topic.options) == {
        "debezium": True,
        "schema": ("shop.desc", "shop.Customer"),
        "key_schema": "int",
        "options": {"startingOffsets": "latest"},
    }
    assert decoders(arguments.option) == ["protobuf"] and decoders([("key_schema", "k.avsc")]) == ["avro"]
    assert decoders([("t:registry", "address")]) == ["avro", "protobuf"]
    with pytest.raises(ValueError, match="debezium=yes must be true or false"):
        sources._kafka_arguments({"debezium": "yes"})
    assert "applies only to a topic" in run("show", "a.csv", "--option=debezium=true", code=2)[1]


def test_a_pipe_is_refused(run, tmp_path):
    os.mkfifo(tmp_path / "a.csv")
    for name in ("a.csv", "/dev/stdin"):
        assert "Save it as a file" in run("show", name, code=2)[1]


def test_a_large_json_file_is_shared_out_by_lines(run, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_HELD_BYTES", 10)
    (tmp_path / "a.jsonl").write_text(
        '{"id": "007", "name": "café"}{"id": 8, "Name": "a;b"}\n', encoding="utf-8"
    )
    assert run("show", "a.jsonl")[0] == ROWS


def test_an_option_of_sparks_reader_still_works_and_loses_no_row(run, tmp_path):
    (tmp_path / "a.tsv").write_text("id\tname\n007\tx\n")
    rows, told = run("show", "a.tsv", "--option=inferSchema=true")
    assert rows == [["id", "name"], ["7", "x"]] and "Spark's own reader" in told
    (tmp_path / "b.tsv").write_text('id\tname\n1\t"Lark lamp\n2\tDesk\n')
    assert "has 2 rows" in run("show", "b.tsv", "--option=inferSchema=true", code=2)[1]


def test_output_for_spreadsheets_runs_no_formula_and_can_be_evaluated(run, tmp_path):
    (tmp_path / "a.csv").write_text("entity_id,source,id\n=1+1,s,@ada\n=1+1,s,-5\n")
    (tmp_path / "truth.csv").write_text("left_source,left_id,right_source,right_id\ns,@ada,s,-5\n")
    run("show", "a.csv", "--output=out.csv")
    assert (tmp_path / "out.csv").read_text() == "entity_id,source,id\n'=1+1,s,'@ada\n'=1+1,s,-5\n"
    run("show", "a.csv", "--output=out.xlsx")
    assert run("show", "out.xlsx", "--exact")[0][1:] == [["=1+1", "s", "@ada"], ["=1+1", "s", "-5"]]
    assert run("evaluate", "out.csv", "truth.csv")[0][0] == ["recall 1.000000"]


@pytest.mark.slow
def test_fields_threshold_and_warnings(run, tmp_path):
    (tmp_path / "a.csv").write_text(
        "id,name,a=b,notes\n1,Ilse Brandt,617 555 0118,x\n2,I. Brandt,+16175550118,y\n3,,,z\n"
    )
    words = ["resolve", "a.csv", "--field=a=b=phone", "--field=notes=ignore"]
    rows, said = run(*words)
    assert groups(rows) == [["a 1", "a 2"], ["a 3"]] and "\nWarning: No usable blocking key" in said
    assert len(groups(run(*words, "--threshold=0.9999")[0])) == 3


@pytest.mark.slow
def test_rules_decisions_and_a_kept_result(run, tmp_path):
    (tmp_path / "a.csv").write_text(
        "id,name,card+no,shop,born\n01,ada,7,x,\n2,bo,7,y,\n3,cy,8,z,1950\n4,cy,9,z,1980\n5,di,,,\né,ed,,,\n,fy,,,"
    )
    (tmp_path / "d.csv").write_bytes(
        "left_source;left_id;right_source;right_id;label\na;5;a;é;TRUE".encode("cp1252")
    )
    rules = ["--same-if-equal=card+no", "--same-if-equal=name+shop", "--different-if-unequal=born"]
    decisions = ["--decisions=d.csv", "--option=decisions:encoding=windows-1252"]
    rows, _ = run("resolve", "a.csv", *rules, *decisions, "--keep=kept", code=3)
    assert groups(rows) == [["a 01", "a 2"], ["a 3"], ["a 4"], ["a 5", "a é"]]
    printed = run("report", "kept")[0]
    assert ["Entities: 4"] in printed and ["Unusable rows: 1"] in printed


@pytest.mark.slow
def test_tables_of_the_catalogue_and_of_delta_are_input_and_output(run, spark, tmp_path):
    (tmp_path / "a.csv").write_text("id,name\n007,café\n8,a;b\n")
    spark.sql("CREATE TABLE people (old int) USING json")
    try:
        assert "Pass --overwrite" in run("show", "a.csv", "--output=catalog:people", code=2)[1]
        assert "forgets people" in run("show", "a.csv", "--output=catalog:people", "--overwrite")[1]
        assert [name for name in spark.table("people").inputFiles() if not name.endswith(".json")] == []
        assert read(spark, Source("p", "catalog:people", None, {}), ["ID"], stream=True).columns == [
            "ID",
            "name",
        ]
        run("show", "catalog:default.people", "--output=delta:lake")
    finally:
        spark.sql("DROP TABLE people")
    assert "no table 'people'" in run("show", "catalog:people", code=2)[1]
    assert "Pass --overwrite" in run("show", "a.csv", "--output=delta:lake", code=2)[1]
    run("show", "delta:lake", "--output=delta:lake", "--overwrite")
    assert sorted(run("show", "delta:lake")[0]) == sorted(ROWS)
    assert "write delta:lake" in run("show", "lake")[1]
    named = sources.named_sources(["delta:s3://b/crm/", "catalog:a.b.shop", "x=delta:lake"])
    assert [name for name, _ in named] == ["crm", "shop", "x"]


@pytest.mark.slow
def test_a_job_file_follows_a_delta_table_after_its_history_and_publishes(run, spark, tmp_path):
    from deltalake import DeltaTable, write_deltalake

    feed = str(tmp_path / "job" / "feed")
    rows = pa.table({"NO": ["2", "3"], "name": ["Ada Lovelace", "Bo Lind"]})
    write_deltalake(feed, rows, configuration={"delta.enableChangeDataFeed": "true"})
    (tmp_path / "job" / "old.csv").write_text("no,name\n1,ada lovelace\n")
    (tmp_path / "job" / "job.yaml").write_text(
        "sources: {crm: [old.csv, 'delta:feed']}\nid: no\nmatcher: 0.5\ntable: state\n"
        "fuse: min\npublish: entities=delta:lake\n"
    )

    def published():
        rows = er.read_delta(spark, "job/lake", stream=False).collect()
        return sorted((row.name, len(row.records)) for row in rows)

    told = run("resolve", "--config=job/job.yaml")[1]
    assert "Reading the history" in told and published() == [("Ada Lovelace", 2), ("Bo Lind", 1)]
    DeltaTable(feed).delete("name = 'Ada Lovelace'")
    told = run("resolve", "--config=job/job.yaml", "--stage=entities", "--output=out.csv")[1]
    assert "Reading the history" not in told and published() == [("Bo Lind", 1), ("ada lovelace", 1)]
    assert sorted(row[-1] for row in run("show", "out.csv")[0][1:]) == ["Bo Lind", "ada lovelace"]


@pytest.mark.slow
def test_a_worker_that_spark_has_no_more_use_for_prints_nothing_but_a_tasks_own_error_is_raised():
    script = """
import pytest
from sparkstream_er.cli.arguments import parser
from sparkstream_er.cli.session import session_for
rows = session_for(parser().parse_args(["show", "t"]), False).range(0, 3_000_000, 1, 1)
assert len(rows.mapInArrow(lambda batches: batches, "id long").take(1)) == 1
def fail(batches):
    raise BrokenPipeError("the task's own")
with pytest.raises(Exception, match="the task's own"):
    rows.mapInArrow(fail, "id long").count()
"""
    environment = {name: value for name, value in os.environ.items() if name != "PYSPARK_SUBMIT_ARGS"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr


def test_bad_options(run, tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    for words, message in [
        (["resolve", "missing.csv"], "no file or folder 'missing.csv'"),
        (["resolve", "a.csv", "b/a.csv"], "Two sources are called 'a'"),
        (["resolve", "a.csv", "--every=1 second"], "Add --table"),
        (["resolve", "a.csv", "--window=soon"], "not a duration"),
        (["resolve", "a.csv", "--option=b:sep=;"], "names no source"),
        (["resolve", "a.csv", "--matcher=good"], "Matcher.save"),
        (["resolve", "a.csv", "--field=tel"], "COLUMN=KIND"),
        (["resolve", "a.csv", "--output=no/such.csv"], "folder that exists"),
        (["resolve", "a.csv", "--table=t"], "a topic or a folder"),
        (["resolve", "a.csv", "--dry-run"], "Add --table"),
        (["resolve", "a.csv", "--revise"], "Add --table"),
        (["resolve", "a.csv", "--table=t", "--keep=k"], "leave --keep out"),
        (["resolve", "a.csv", "--decisions=none.csv"], "no local file 'none.csv'"),
        (["show", ".", "--changes"], "no live table"),
    ]:
        assert message in run(*words, code=2)[1]


@pytest.mark.slow
def test_a_table_takes_in_what_is_new_at_each_run_and_sets_bad_rows_aside(run, spark, tmp_path):
    (tmp_path / "crm").mkdir()
    (tmp_path / "crm" / "1.csv").write_text("id,name\n01,ada lovelace\n02,too,many\n")
    words = ["resolve", "crm", "--table=table", "--values", "--matcher=0.5"]
    told = run(*words, code=3)[1]
    assert "1 set aside (invalid)" in told
    assert "Batch 0: 2 records" in told and "1.csv, line 3, has 3 fields" in told
    # It is decades older than the first, and saved in another way.
    (tmp_path / "crm" / "2 10:30.csv").write_text("Customers\nNAME; id\nAda Lovelace; 1\n")
    os.utime(tmp_path / "crm" / "2 10:30.csv", (86_400, 86_400))
    told = run(*words, "--output=out.jsonl")[1]
    assert re.search("Batch 1: 1 record in .* s; 0 new entities, 0 merges, 0 splits", told)
    assert [json.loads(line)["id"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == [
        "01",
        "1",
    ]
    rows = run("show", "table")[0]
    assert groups(rows) == [["crm 01", "crm 1"]] and rows[0][:4] == ["entity_id", "source", "id", "name"]
    assert [row[2:7] for row in run("show", "table", "--changes", "--since=0")[0][1:]] == [
        ["1", "Ada Lovelace", "", "1", "added"]
    ]
    assert "02,too,many" in run("show", "table", "--rejected")[0][1][4]
    assert "top_n was 20 and is now 5" in run(*words, "--top-n=5", code=2)[1]

    run("decide", "table", "crm=01", "crm=1", "--different")
    assert "Batch 2: requested changes; 0 new entities, 0 merges, 1 split" in run(*words)[1]
    run("decide", "table", "crm=01", "crm=1", "--undo")
    assert "Batch 3: requested changes; 0 new entities, 1 merge, 0 splits" in run(*words)[1]
    stricter = [*words[:-1], "--matcher=1000"]
    assert "--revise" in run(*stricter, code=2)[1]
    rows, told = run(*stricter, "--dry-run")
    assert (
        sorted((row[0], row[-1]) for row in rows[1:]) == [("split", "01"), ("split", "1")]
        and "splits: 1" in told
    )
    assert "Batch 4: requested changes; 0 new entities, 0 merges, 1 split" in run(*stricter, "--revise")[1]

    told = run(*stricter, "--revise=reload")[1]
    assert re.findall(r"Batch \d+: \w+", told) == ["Batch 5: requested"]

    run("erase", "table", "crm=01", code=5)
    told = run(*stricter)[1]
    assert "set aside" not in told and re.findall(r"\d+ records?", told) == ["0 records"]
    assert run("erasures", "table")[0][1][:3] == ["crm", "01", "erased"]
    assert ["Unusable rows: 1"] in run("report", "table")[0]

    def read_for_table():
        (source,) = for_table(spark, [Source("crm", "crm/2 10:30.csv", None, {})], "table")
        return read(spark, source, ["id"]).collect()[0].asDict()

    assert read_for_table() == {"name": "Ada Lovelace", "id": "1"}
    (tmp_path / "table" / "reader-2").unlink()  # As the first release left its tables.
    assert read_for_table() == {"name": "Ada Lovelace", "id": " 1"}


@pytest.mark.parametrize(
    ("name", "kept"),
    [("a.csv", "a string"), ("a.jsonl", "a struct<b: array<string>>"), ("a.parquet", "a int")],
)
def test_a_followed_folder_keeps_the_columns_of_files_that_were_removed(spark, tmp_path, name, kept):
    if name == "a.parquet":
        pq.write_table(pa.table({"id": ["1"]}), tmp_path / name)
    else:
        (tmp_path / name).write_text("id\n1" if name == "a.csv" else '{"id": 1}')
    schema = spark.createDataFrame([], f"id string, {kept}").schema
    source = Source("in", str(tmp_path), None, {}, tuple(schema.jsonValue()["fields"]))
    assert set(read(spark, source, ["id"], stream=True).drop("_corrupt_record").schema) == set(schema)


@pytest.mark.parametrize(("is_marked", "id"), [(False, " 1"), (True, "1")])
def test_a_stored_table_keeps_the_spaces_before_values_unless_it_is_marked(spark, tmp_path, is_marked, id):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "stream-1.zip", tmp_path)
    if is_marked:
        (tmp_path / "table" / "reader-2").touch()
    (tmp_path / "a.csv").write_text("name,id\nAda, 1\n")
    (source,) = for_table(spark, [Source("a", str(tmp_path / "a.csv"), None, {})], str(tmp_path / "table"))
    assert read(spark, source, ["id"]).first().id == id


def test_a_command_leaves_sparks_own_errors_and_logging_as_they_were(run, spark):
    run("resolve", "missing.csv", code=2)
    with pytest.raises(AnalysisException, match="absent"):
        spark.range(1).select(F.col("absent"))
    assert logging.getLogger("py4j").isEnabledFor(logging.ERROR)
