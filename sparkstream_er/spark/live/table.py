"""Live tables: results that a stream keeps current, though a new record can undo an earlier one."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.streaming import StreamingQuery

from sparkstream_er.core.base.frame_settings import FrameSettings
from sparkstream_er.core.base.options import listed
from sparkstream_er.core.base.schema import GRAPH_COLUMNS
from sparkstream_er.core.graph.settings import IN_A_FOLDER
from sparkstream_er.core.live.step import Step
from sparkstream_er.core.revision.dry_run import DryRun
from sparkstream_er.core.store.requests import Request
from sparkstream_er.spark.base.metadata import is_frame, require_columns, settings_of
from sparkstream_er.spark.live import revising, writer
from sparkstream_er.spark.live.pipeline import Pipeline
from sparkstream_er.spark.publishing.publication import Publication


@dataclass(frozen=True, eq=False, repr=False)
class LiveTable:
    """A result that a streaming query keeps current. Nothing runs until `start`.

    Pass it to `one_to_one`, `match`, `cluster` or `fuse` to add a step to the same query.
    """

    _pipeline: Pipeline

    def __repr__(self) -> str:
        return f"LiveTable({' -> '.join(step.name for step in self._pipeline.steps)})"

    def start(
        self,
        path: str | os.PathLike[str],
        *,
        trigger: Mapping[str, Any] | None = None,
        on_change: Callable[[DataFrame, int], Any] | None = None,
        retention: str | timedelta = "7 days",
        revise: bool | str = False,
        publish: Publication | Sequence[Publication] | None = None,
    ) -> StreamingQuery:
        """Run the query, or resume it. `read_table` reads the result, also while it runs.

        Args:
            path: A folder for the checkpoint and the data.
            trigger: The arguments of Spark's `trigger`, such as `{"processingTime": "10 seconds"}`.
            on_change: Called with each batch's change log and its id, at least once, after it is committed.
            retention: How long the change log, and a deleted record's values, are kept.
            revise: True applies changed settings to what the table holds, as one batch, before the query goes on.
                "recalibrate" also runs the steps again if nothing has changed, so that the matcher learns afresh;
                "reload" also makes the graph again.
            publish: The result of `publish`, or a list of them: Delta, Iceberg or database tables to keep equal to
                stages of this table.
        """
        return writer.start(self._pipeline, path, trigger, on_change, retention, revise, publish)

    def dry_run(self, path: str | os.PathLike[str], *, revise: bool | str = True) -> DryRun:
        """Show the merges and splits that `start` would make with this `revise`. The table's query may be running."""
        return revising.dry_run(self._pipeline, path, revise)


def is_live(value: Any) -> bool:
    """Whether this is a live table or a stream."""
    return isinstance(value, LiveTable) or (is_frame(value) and value.isStreaming)


def settings_in(value: Any) -> FrameSettings:
    """The settings of a DataFrame or a live table. Anything else has none."""
    if isinstance(value, LiveTable):
        return value._pipeline.settings
    return settings_of(value) if is_frame(value) else FrameSettings()


def live_step(
    value: Any,
    step: Step,
    *,
    profiles: DataFrame | None = None,
    settings: FrameSettings | None = None,
    seed: DataFrame | None = None,
    requests: Sequence[Request] = (),
) -> LiveTable:
    """A streaming graph or a live table, with one more step. The caller has checked the step's own options.

    Args:
        profiles: The records, if the step needs their values.
        settings: Those of the step's result, if it changes them.
        seed: See `Pipeline.seeds`.
        requests: See `Pipeline.requests`.
    """
    if not isinstance(value, LiveTable):
        require_columns(value, GRAPH_COLUMNS, "a streaming graph, from incremental_metablocking")
        value = LiveTable(Pipeline(value, settings_of(value)))
    _require_fit(value, step, profiles)
    before = value._pipeline
    return LiveTable(
        replace(
            before,
            steps=(*before.steps, step),
            settings=settings or before.settings,
            profiles=before.profiles if profiles is None else profiles,
            seeds=before.seeds if seed is None else {**before.seeds, len(before.steps): seed},
            requests=(*before.requests, *requests),
        )
    )


def _require_fit(table: LiveTable, step: Step, profiles: DataFrame | None) -> None:
    earlier, known, name = table._pipeline.steps, table._pipeline.profiles, step.name
    if step.takes != (earlier[-1].gives if earlier else "pairs"):
        raise ValueError(
            f"{name} takes pairs, but {table!r} gives entities. Call it before cluster."
            if step.takes == "pairs"
            else f"{name} takes the result of cluster, but was given {table!r}. Call cluster first."
        )
    if (table._pipeline.settings.graph or {}).get("segments") == IN_A_FOLDER:
        raise ValueError(
            f"{name} makes a live table, but the graph has a folder for its segments, which is for writeStream. "
            "Pass segments=True, so that they are copied, revised and erased with the table."
        )
    if step.needs_both_lists and earlier:
        raise ValueError(f"reciprocal=True needs a graph's lists, but {table!r} gives pairs. Pass the graph.")
    if profiles is not None and table._pipeline.graph.isStreaming and not profiles.isStreaming:
        raise ValueError(
            f"{name} was given a stream with static profiles. Pass the profiles that it came from."
        )
    if profiles is not None and known is not None and profiles is not known:
        raise ValueError(
            f"{name} was given other profiles than {listed(other.name for other in earlier)}. "
            "Pass the same DataFrame to every step."
        )
