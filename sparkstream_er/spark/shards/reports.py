"""What a stateful operator tells about each batch, and how that reaches the query's progress."""

import json

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkstream_er.core.base.schema import MISSING, STATUSES
from sparkstream_er.core.graph.shard import Outcome
from sparkstream_er.core.segments.turn import Turn
from sparkstream_er.core.shards.excerpts import Advanced

# The name of the query's observed metrics.
METRICS = "sparkstream_er"


def report_of(
    outcome: Outcome | Advanced | Turn, records_in: int, state_bytes: int, first: bool = True
) -> str:
    """One shard's report. All shards see the same records, so only the `first` counts them."""
    clock = outcome.window.clock
    aside = np.bincount(outcome.set_aside.status, minlength=len(STATUSES))
    shared = {
        "records_in": records_in,
        "records_in_window": outcome.window.size,
        **{name: int(aside[code]) for code, name in enumerate(STATUSES) if code > 1},
        "clock": None if clock.time == MISSING else clock.time // 1000,
        "clock_held_by": clock.held_by,
    }
    return json.dumps({"state_bytes": state_bytes, **(shared if first else {})})


def observed(output: DataFrame) -> DataFrame:
    """The same rows, with their column `report` summed up in the query's metrics."""

    def reported(name: str) -> Column:
        return F.get_json_object("report", f"$.{name}")

    sums = ("records_in", "records_in_window", "state_bytes", *STATUSES[2:])
    return output.observe(
        METRICS,
        *[F.sum(reported(name).cast("long")).alias(name) for name in sums],
        F.max(reported("clock").cast("long")).alias("clock_ms"),
        F.max(reported("clock_held_by")).alias("clock_held_by"),
    )
