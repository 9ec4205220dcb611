"""A standalone cluster on loopback, with a master and two workers of one core each."""

import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil
import pyspark

HOST, HOME = "127.0.0.1", Path(pyspark.__file__).parent


def _free_port() -> int:
    with socket.socket() as trial:
        trial.bind((HOST, 0))
        return trial.getsockname()[1]


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[tuple[str, list[psutil.Process]]]:
    """The master's address, and the workers. Their executors and the Python workers are their descendants."""
    env = os.environ | {
        "SPARK_HOME": str(HOME),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_DAEMON_MEMORY": "256m",
        "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false",
        "PYSPARK_PYTHON": sys.executable,
    }
    port, started = _free_port(), []

    def start(name: str, *arguments: object) -> psutil.Popen:
        command = [HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{name}", "--host", HOST]
        command += ["--webui-port", _free_port(), *arguments]
        started.append(psutil.Popen(list(map(str, command)), env=env, stdout=subprocess.PIPE, stderr=log))
        return started[-1]

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "cluster.log").open("w") as log:
        try:
            master, url = start("master.Master", "--port", port), f"spark://{HOST}:{port}"
            while not any(one.laddr.port == port for one in master.net_connections()):
                with contextlib.suppress(psutil.TimeoutExpired):
                    master.wait(0.5)
                    raise SystemExit(f"The master has ended. See {log.name}.")
            options = ("--cores", 1, "--memory", "4g", "--work-dir")
            yield url, [start("worker.Worker", *options, folder / f"worker{n}", url) for n in range(2)]
        finally:
            for process in [child for one in started for child in (*one.children(recursive=True), one)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
