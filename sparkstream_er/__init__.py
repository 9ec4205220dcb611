"""Entity resolution on Spark Structured Streaming."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that importing the core never imports Spark.
_MODULES = {
    "Blocks": "blocks",
    "LiveTable": "live",
    "Matcher": "matching",
    "Monitor": "monitor",
    "attribute": "profiles",
    "blast_pairs": "edge_pruning",
    "cep_prune": "edge_pruning",
    "changes_to_kafka": "kafka",
    "cluster": "clusters",
    "cnp_prune": "pruning",
    "create_blocks": "blocks",
    "create_profiles": "profiles",
    "evaluate": "evaluation",
    "explain": "explanation",
    "filter_blocks": "blocks",
    "fit_matcher": "matching",
    "fit_weight": "supervised",
    "fuse": "fusion",
    "fusion_quality": "fusion",
    "incremental_metablocking": "graph",
    "key_statistics": "statistics",
    "latest": "versions",
    "many_to_one": "links",
    "match": "matching",
    "one_to_one": "links",
    "plot_block_sizes": "plots",
    "plot_recall": "plots",
    "plot_weights": "plots",
    "progressive_pairs": "progressive",
    "purge": "blocks",
    "query": "query",
    "read_kafka": "kafka",
    "read_table": "reading",
    "rejected": "versions",
    "replay": "sender",
    "resolve": "resolution",
    "select_attributes": "attributes",
    "send_to_kafka": "kafka",
    "sorted_neighborhood": "sorting",
    "sorting_cost": "sorting",
    "to_pairs": "pairs",
    "wep_prune": "edge_pruning",
    "wnp_prune": "pruning",
}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.spark.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
