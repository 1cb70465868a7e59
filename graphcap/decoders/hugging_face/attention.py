"""Attention in which all of a graph's captions share its keys, by transformers' own interface."""

from collections.abc import Callable
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from graphcap.graph.indexing import Padding
from graphcap.runtime.devices import is_asynchronous

IMPLEMENTATION = "graphcap"
standard_attention = AttentionInterface()["sdpa"]


def _attention(module: nn.Module, *args: Any, attend: Callable | None = None, **kwargs: Any) -> Any:
    """The function that the model was given as `attend`, or else transformers' own."""
    return (attend or standard_attention)(module, *args, **kwargs)


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, AttentionMaskInterface()["sdpa"])


def attend_by_graph(
    table: Padding, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, options: dict[str, Any]
) -> Tensor:
    """[tokens, heads, channels] in and out.

    Args:
        table: Each token's graph and its place among the graph's queries.
        key: [graphs, heads, keys, channels], as is `value`.
        mask: [graphs, 1, queries, keys].
        options: As the model gave them to its attention function.
    """
    result = F.scaled_dot_product_attention(
        table.pad(query).transpose(1, 2),
        key,
        value,
        mask,
        dropout_p=options.get("dropout", 0.0),
        scale=options.get("scaling"),
        enable_gqa=query.size(1) != key.size(1),
    )
    return table.unpad(result.transpose(1, 2))


def remaining_graphs(graph: Tensor, graphs: int) -> tuple[Tensor, Tensor] | None:
    """The graphs that still have rows and each row's place among them, once half have none."""
    if is_asynchronous(graph.device):
        return None
    kept, place = graph.unique_consecutive(return_inverse=True)
    return (kept, place) if 2 * len(kept) <= graphs else None
