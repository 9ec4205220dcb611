"""The choice between the ways to cluster, which static data and live tables share."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from sparkstream_er.core.entities import dividing
from sparkstream_er.core.entities.clustering import cluster_labels
from sparkstream_er.core.entities.constraints import Constraints
from sparkstream_er.core.entities.vetoes import vetoed_labels
from sparkstream_er.core.live.step import Tasks
from sparkstream_er.core.matching.scorer import MATCH
from sparkstream_er.core.model.default import Advice


def reads_values(method: str, advice: Advice | None) -> bool:
    """Whether clustering compares records, and not only their links."""
    return method == "average" and advice is not None and advice.model is not None


def entity_labels(
    method: str,
    advice: Advice | None,
    links: tuple[np.ndarray, np.ndarray, np.ndarray],
    source: np.ndarray,
    repeating: np.ndarray,
    records: Callable[[], pa.Table],
    constraints: Constraints | None = None,
    tasks: Tasks | None = None,
) -> np.ndarray:
    """See `cluster_labels`. `links` are the pairs' two ends and weights. `records` is called if `reads_values`."""
    if constraints is not None:
        allowed = constraints.allow(*links[:2])
        links = links[0][allowed], links[1][allowed], links[2][allowed]
        first = entity_labels(method, advice, links, source, repeating, records, tasks=tasks)
        return constraints.enforce(first, links, source, ~repeating & (method != "connected"))
    if tasks is not None and len(links[0]) > dividing.DRIVER_LINKS:
        label = partial(entity_labels, method, advice)
        values = records() if reads_values(method, advice) else pa.table({})
        return dividing.labels_in_tasks(label, links, source, repeating, values, tasks)
    if advice and advice.model and reads_values(method, advice) and len(links[0]):
        return vetoed_labels(advice.model, min(advice.threshold, MATCH), records(), *links, ~repeating)
    return cluster_labels(len(source), *links, source, repeating, method=method, crowds=advice is not None)
