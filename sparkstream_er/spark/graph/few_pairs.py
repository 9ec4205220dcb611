"""When the names in some pairs are few enough to be broadcast to the records."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkstream_er.core.base.schema import PAIR_COLUMNS

# The records of up to this many pairs, with names of this size, are found by a broadcast, through the driver.
FEW_PAIRS, FEW_BYTES = 100_000, 16 << 20
# The names of no more pairs than this are not worth a job to measure.
UNMEASURED_PAIRS = 5_000


def name_bytes() -> Column:
    """An aggregate of pairs: the size of their sources and ids."""
    return F.expr(f"coalesce(sum(octet_length(concat({', '.join(PAIR_COLUMNS)}))), 0)")


def are_few(pairs: DataFrame, count: int, nbytes: int | None = None) -> bool:
    """Whether to broadcast the names in these `count` pairs. `nbytes` is their `name_bytes`, if that is known."""
    # A negative threshold is how a user turns broadcasts off.
    threshold = pairs.sparkSession.conf.get("spark.sql.autoBroadcastJoinThreshold", None) or ""
    if count > FEW_PAIRS or threshold.strip().startswith("-"):
        return False
    if nbytes is None:
        nbytes = 0 if count <= UNMEASURED_PAIRS else pairs.agg(name_bytes()).collect()[0][0]
    return nbytes <= FEW_BYTES


def broadcast_if(few: bool, frame: DataFrame) -> DataFrame:
    """A frame of names from pairs, to be joined with the records. See `are_few`.

    Spark cannot tell its size beforehand, and would shuffle all the records.
    """
    return F.broadcast(frame) if few else frame
