"""What the stateful operator gives for a shard's batch, and how it stores its state."""

import base64
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import pandas as pd

from sparkstream_er.core.graph.rows import Rows
from sparkstream_er.core.graph.shard import Shard
from sparkstream_er.spark.base.routing import key_for

OUTPUT = "slot int, version long, final boolean, chunk binary, report string, name string, note string, task string"
STATE = "state string"
_SECOND = 10**6


def read_state(state: Any) -> bytes | None:
    """A key's value."""
    return base64.b64decode(state.get[0]) if state.exists else None


def write_state(state: Any, value: bytes) -> None:
    """Text crosses between the JVM and Python twice as fast as binary does."""
    state.update((base64.b64encode(value).decode("ascii"),))


def frame(version: int, count: int = 1, **columns: Any) -> pd.DataFrame:
    """Rows of `OUTPUT`, blank but for these columns."""
    blank = dict(
        slot=[0] * count,
        version=version,
        final=False,
        chunk=None,
        report=None,
        name=None,
        note=None,
        task=None,
    )
    return pd.DataFrame(blank | columns)


def has_finals(shard: Shard, mode: str) -> bool:
    """Whether the operator must give the rows of append mode too."""
    return mode == "append" and shard.settings.window is not None


def frames(
    shard: Shard, mode: str, version: int, updated: Iterable[Rows], final: Iterable[Rows]
) -> Iterator[pd.DataFrame]:
    """A row for each chunk, and the probe that `operator.in_either_mode` needs."""
    if mode == "append" and shard.number == 0 and version % 2:
        yield frame(version, slot=[None], chunk=[b""])
    tick = version * _SECOND if has_finals(shard, mode) else None
    chunks = chain(((False, rows) for rows in updated), ((True, rows) for rows in final))
    for place, (is_final, rows) in enumerate(chunks):
        slot = key_for(shard.number + shard.settings.shards * place, tick)
        yield frame(version, slot=[slot], final=is_final, chunk=[rows.encode()])
