"""Caption metrics on text, relation recall and significance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphcap.metrics.functions import (
        bleu,
        cider_d,
        completeness,
        faithfulness,
        graph_f1,
        graph_soft,
        meteor,
        register_metric,
        rouge_l,
        spice,
    )

__all__ = [
    "bleu",
    "cider_d",
    "completeness",
    "faithfulness",
    "graph_f1",
    "graph_soft",
    "meteor",
    "register_metric",
    "rouge_l",
    "spice",
]


def __getattr__(name: str) -> Any:
    """Loads on first use, since the CLI reads the titles before it needs NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'graphcap.metrics' has no attribute {name!r}")
    return getattr(import_module("graphcap.metrics.functions"), name)
