"""A running query takes its window from the workers' copies, and any other from the checkpoint."""

import os
import shutil
from pathlib import Path

import naive
import pytest
from feeding import Feed, frame, profiles_of
from pyspark.errors import StreamingQueryException

import sparkstream_er as er

EVENTS = naive.feed(5, 1500, vocabulary=1500)
LOAD, SMALL = EVENTS[:-40], [EVENTS[-40:][number::4] for number in range(4)]


class Job:
    """With several `actions` it computes each batch again, as a `foreachBatch` that does not cache would."""

    def __init__(self, spark, folder):
        self.spark, self.folder, self.feed, self.rows = spark, folder, Feed(spark, folder / "in"), []

    def graph(self, data):
        return er.incremental_metablocking(er.create_blocks(profiles_of(data)), weight="overlap", top_n=3)

    def start(self, actions=1):
        def take(batch, _):
            self.rows += [batch.collect() for _ in range(actions)][-1]

        writer = self.graph(self.feed.stream()).writeStream.outputMode("update").foreachBatch(take)
        self.query = writer.option("checkpointLocation", str(self.folder / "checkpoint")).start()

    def send(self, *batches):
        self.feed.send(*batches)
        self.query.processAllAvailable()

    def remove_copies(self):
        local = self.spark.range(0, 1, 1, 1).rdd.map(lambda _: os.environ["SPARK_LOCAL_DIRS"]).first()
        found = list(Path(local).glob(f"sparkstream_er/{self.query.id}-*"))
        for folder in found:
            shutil.rmtree(folder)
        return len(found)

    def check(self):
        self.query.stop()
        static = self.graph(frame(self.spark, EVENTS))
        streamed = er.latest(self.spark.createDataFrame(self.rows, static.schema))
        assert naive.lists_of(streamed.collect()) == naive.lists_of(static.collect())


@pytest.fixture
def job(spark, tmp_path):
    job = Job(spark, tmp_path)
    yield job
    job.query.stop()


@pytest.mark.slow
def test_small_batches_use_the_copies_and_a_restart_needs_none(job):
    job.start(actions=2)
    job.send(LOAD, *SMALL[:2])
    assert job.remove_copies() == 2
    with pytest.raises(StreamingQueryException, match="Nothing is lost"):
        job.send(SMALL[2])
    job.start()
    job.send(SMALL[3])
    job.check()


@pytest.mark.slow
def test_a_shuffle_between_the_check_and_the_operator_is_never_trusted(job, spark):
    job.start()
    job.send(LOAD)
    job.query.stop()
    spark.conf.set("spark.sql.shuffle.partitions", 3)
    try:
        job.start()
        job.send(*SMALL[:2])
        assert job.remove_copies() == 2
        job.send(*SMALL[2:])
    finally:
        spark.conf.set("spark.sql.shuffle.partitions", 2)
    job.check()
