import re
from pathlib import Path

import pytest
import quick
import workload
from processes import HOST, ROOT
from servers import Standalone, submit

pytestmark = pytest.mark.cluster
# A task gets a second attempt as soon as another of its stage has finished. Spark wants another host for that.
SPECULATION = {
    "spark.speculation": "true",
    "spark.speculation.interval": "10ms",
    "spark.speculation.multiplier": 0,
    "spark.speculation.quantile": 0.1,
    "spark.speculation.minTaskRuntime": "1ms",
    "spark.speculation.efficiency.enabled": "false",
}


def test_speculation_and_lost_executors_change_nothing(tmp_path):
    path = f"{ROOT}:{quick.TESTS}"
    conf = (
        quick.WORKERS
        | quick.PLANS
        | SPECULATION
        | {"spark.executorEnv.PYTHONPATH": path, "spark.log.level": "INFO"}
    )
    conf |= {"spark.scheduler.minRegisteredResourcesRatio": 1, "spark.cores.max": 2}
    with Standalone(tmp_path / "cluster", hosts=(HOST, "127.0.0.2")) as cluster:
        arguments = [Path(__file__).with_name("losing.py")]
        log = submit(tmp_path, cluster.url, arguments, conf, PYTHONPATH=path).finish()
    seen = workload.result(tmp_path)
    assert seen["after"] == seen["before"] and len(seen["before"]) == 600
    assert seen["live"] == seen["sealed"] == seen["static"] and len(seen["live"]) == 603
    assert list(tmp_path.glob("sealed/checkpoint/segments/*/shared/*"))
    assert re.search(r"Starting task \d+\.1 ", log.partition("Starting new streaming query")[2])
