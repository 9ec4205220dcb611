"""A live table on an S3-compatible server, through Hadoop's s3a."""

import contextlib
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import naive
import psutil
import pytest
import workload
from driving import NOW, profiles, settings_for
from feeding import Feed
from naive import Event
from processes import HOST, Process, free_ports, wait_for
from pyarrow import fs
from sealing import Sealing, in_order
from servers import QUICK, jars, submit

import sparkstream_er as er
from sparkstream_er.core.blocking.keys import Recipe, from_profiles
from sparkstream_er.core.segments import resident, shelf
from sparkstream_er.core.segments.turn import Moment, take_turn
from sparkstream_er.spark.publishing.target import Position
from sparkstream_er.spark.shards.segment_folders import folder_of

pytestmark = pytest.mark.cluster
KEY, REGION = "dummy", "us-east-1"


@pytest.fixture
def endpoint(tmp_path, monkeypatch):
    """No client may look for credentials, a region or a proxy anywhere else."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)
    (port,) = free_ports(1)
    server = Process([sys.executable, "-m", "moto.server", "-H", HOST, "-p", port], tmp_path / "s3.log")
    try:
        server.wait_until_listening(port)
        yield f"http://{HOST}:{port}"
    finally:
        server.kill()


def test_a_second_writer_is_refused_and_a_stalled_one_is_fenced(endpoint, tmp_path):
    s3 = fs.S3FileSystem(
        access_key=KEY, secret_key=KEY, region=REGION, endpoint_override=endpoint, allow_bucket_creation=True
    )
    s3.create_dir("bucket")
    s3a = {
        "endpoint": endpoint,
        "endpoint.region": REGION,
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        # The server answers "100 Continue" twice, which the client for whole files takes for an error.
        "optimized.copy.from.local.enabled": "false",
        "access.key": KEY,
        "secret.key": KEY,
    }
    conf = QUICK | {f"spark.hadoop.fs.s3a.{name}": value for name, value in s3a.items()}
    conf |= {"spark.driver.extraClassPath": ":".join(map(str, jars("s3"))), "spark.sql.shuffle.partitions": 1}
    feed = Feed(None, tmp_path / "in")

    def send(number):
        feed.send([Event(source, str(number), f"word{number}", 1) for source in "ab"])

    def manifests():
        found = s3.get_file_info(fs.FileSelector("bucket/table/manifests"))
        return {entry.base_name: s3.open_input_stream(entry.path).read() for entry in found}

    send(0)
    with contextlib.ExitStack() as stack:
        writers = []
        for role in ("first", "second"):
            (tmp_path / role).mkdir()
            arguments = [Path(__file__).with_name("on_s3.py"), role, "s3a://bucket/table"]
            writers.append(submit(tmp_path / role, "local[1]", arguments, conf))
            stack.callback(writers[-1].kill)
        wait_for((tmp_path / "refused").exists, "the refusal", *writers)
        (tmp_path / "stall").touch()
        send(1)
        stopped = lambda: [p for p in writers[0].named("on_s3.py") if p.status() == psutil.STATUS_STOPPED]
        (stalled,) = wait_for(stopped, "the stall", *writers)
        (tmp_path / "stall").unlink()
        send(2)
        (tmp_path / "stalled").touch()
        wait_for((tmp_path / "taken").exists, "the takeover", *writers)
        committed = manifests()
        stalled.resume()
        writers[0].finish()
        assert committed.items() < manifests().items() and max(committed) == max(manifests())
        send(3)
        (tmp_path / "resumed").touch()
        writers[1].finish()
    first, second = (workload.result(tmp_path / role) for role in ("first", "second"))
    assert "one writer at a time" in first["error"] and f"process {stalled.pid} " in second["error"]
    assert second["table"] == ["0", "1", "2", "3"]
    assert second["log"] == [[number, "added", str(number)] for number in range(4)]


def test_a_delta_target_and_source_in_a_bucket(endpoint, spark):
    s3 = fs.S3FileSystem(
        access_key=KEY, secret_key=KEY, region=REGION, endpoint_override=endpoint, allow_bucket_creation=True
    )
    s3.create_dir("lake")
    s3.open_output_stream("lake/theirs/part.parquet").close()
    options = {"aws_endpoint_url": endpoint, "aws_allow_http": "true", "aws_region": REGION}
    options |= {"aws_access_key_id": KEY, "aws_secret_access_key": KEY}

    def target(name):
        one = er.publish("delta", f"s3://lake/{name}", options=options)
        return one.target_class()(one, spark, "owner", ["id"])

    with pytest.raises(ValueError, match="left as it is"):
        target("theirs").position()
    ours = target("their")
    assert ours.position() is None
    ours.replace(spark.range(3), Position(0, 1))
    assert ours.position() == (0, 1)
    ours.update(spark.sql("SELECT 1L id, true gone"), Position(1, 1))
    rows = er.read_delta(spark, "s3://lake/their", stream=False, options=options).collect()
    assert sorted(row.id for row in rows) == [0, 2]


def test_segments_in_a_bucket_give_the_rows_and_the_files_of_local_ones(endpoint, tmp_path, monkeypatch):
    s3 = fs.S3FileSystem(
        access_key=KEY, secret_key=KEY, region=REGION, endpoint_override=endpoint, allow_bucket_creation=True
    )
    s3.create_dir("state")
    for name, value in dict(ENDPOINT_URL=endpoint, ACCESS_KEY_ID=KEY, SECRET_ACCESS_KEY=KEY).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path / "executor"))
    monkeypatch.setattr(shelf, "IN_STATE_BYTES", 0)
    local, states = Sealing(settings_for(shards=2, segments=True), tmp_path), [None, None]
    moment, in_bucket = Moment(NOW, "", "stream"), partial(folder_of, "s3a://state/é #%41?/segments")
    (abandoned := tmp_path / "executor/sparkstream_er/stopped").mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    for part in naive.batches(1, naive.feed(1, 120, changes=True), 5, 5):
        batch = from_profiles(profiles(part), Recipe())
        for number, expected in enumerate(local.send(batch)):
            turn = take_turn(local.shards[number], states[number], batch, moment, in_bucket)
            assert in_order(turn.updated) == in_order(expected.updated)
            states[number] = turn.state
        assert not abandoned.exists()
        resident.unmap(lambda _: True)
        shutil.rmtree(tmp_path / "executor")
    stored = s3.get_file_info(fs.FileSelector("state", recursive=True))
    assert sorted(entry.path for entry in stored if entry.is_file) == sorted(
        f"state/é #%41?/{path.relative_to(tmp_path)}" for path in local.files()
    )
